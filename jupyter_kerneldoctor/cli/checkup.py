"""`jupyter kerneldoctor checkup` looks for trouble in a kernel's environment."""

import argparse
import os
import sys

from ..checkup.results import Check, KernelCheckup
from ..checkup.runner import CheckupRunner
from ..diagnosis.operator_files import load_catalogue
from ..diagnosis.parsing.terminal_text import one_line, printable
from ..serial import to_json
from ..units import counted
from .checkup_choice import kernels_to_check
from .terminal import CommandError, add_json_flag, print_error, print_json, styled

MAX_TIMEOUT = 3600

_LABELS = {
    "ok": ("ok", "green"),
    "skipped": ("skipped", "dim"),
    "warning": ("warning", "yellow"),
    "fault": ("FAULT", "red"),
}
_INDENT = " " * 11


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "kernel",
        nargs="?",
        metavar="KERNEL",
        help="a kernelspec, the id of an incident, or the path of a Python (default: all "
        "kernelspecs, and the Python of the latest death)",
    )
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=120.0,
        metavar="SECONDS",
        help="the time allowed for the kernel's start, and for each import (default: 120)",
    )
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    try:
        cwd = os.getcwd()
    except OSError:
        raise CommandError("the current folder no longer exists", 2) from None
    choices = kernels_to_check(arguments.kernel, cwd)
    found = (lambda check: None) if arguments.json else _show
    catalogue, results = load_catalogue(print_error), []
    try:
        for choice in choices:
            if not arguments.json:
                _say(styled(one_line(f"{choice.name} ({choice.place})")))
            runner = CheckupRunner(choice.cwd, arguments.timeout, catalogue, _progress, found)
            results.append(runner.check_kernel(choice.name, choice.source))
            if not arguments.json:
                _say("")
    finally:
        _progress("")
    healthy = not any(result.count("fault") for result in results)
    if arguments.json:
        print_json({"ok": healthy, "kernels": to_json(results)})
    else:
        print(_verdict(results))
    return 0 if healthy else 1


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) <= MAX_TIMEOUT:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number above 0 and at most {MAX_TIMEOUT}")


def _progress(step: str) -> None:
    """Show one line that each step overwrites. A pipe sees the results arrive instead."""
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        text = f"  {one_line(step)[:60]}..." if step else ""
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def _say(line: str) -> None:
    _progress("")
    print(line, flush=True)


def _show(check: Check) -> None:
    if check.same_as:
        return
    label, colour = _LABELS[check.status]
    _say(f"  {styled(label.ljust(8), colour)} {one_line(check.summary)}")
    for line in check.evidence:
        _say(_INDENT + one_line(line))
    for fix in check.fixes:
        _say(f"{_INDENT}- {one_line(fix.text)}")
        for line in printable(fix.command or "").splitlines():
            _say(f"{_INDENT}    {line}")
        if fix.risk:
            _say(f"{_INDENT}  Risk: {one_line(fix.risk)}")


def _verdict(results: list[KernelCheckup]) -> str:
    faults = counted(sum(result.count("fault") for result in results) or "no", "fault")
    warnings = counted(sum(result.count("warning") for result in results) or "no", "warning")
    return f"Found {faults} and {warnings} in {counted(len(results), 'kernel')}."
