"""`jupyter kerneldoctor explain` diagnoses a saved or pasted log."""

import argparse
import sys

from ..diagnosis.catalogue import Catalogue
from ..diagnosis.logs.errors import EmptyLogError, LogError
from ..diagnosis.logs.explaining import Explanation, explain_stream, explain_text
from ..diagnosis.logs.status import parse_exit
from ..diagnosis.operator_files import load_catalogue
from ..diagnosis.parsing.terminal_text import one_line
from ..incidents.report.text import format_diagnosis
from ..model import Exit
from ..serial import to_json
from .terminal import CommandError, add_json_flag, print_error, print_json, styled


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", metavar="FILE", help="the log; standard input if it is - or left out"
    )
    parser.add_argument(
        "--exit",
        metavar="STATUS",
        help="how the latest kernel ended, if you know: SIGSEGV, 137, -9, 0xC0000005...",
    )
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    try:
        exit = parse_exit(arguments.exit)
        explanation = _explain(arguments.file, exit, load_catalogue(print_error))
    except LogError as error:
        raise CommandError(str(error)) from None
    if arguments.json:
        print_json(to_json(explanation))
        return 0
    print(format_diagnosis(explanation.diagnosis, styled))
    if explanation.others:
        print(f"\n{styled('Earlier deaths in this log, newest first')}")
    for other in explanation.others:
        print(f"  - {one_line(f'{other.summary} ({other.confidence}; {other.cause})')}")
    return 0


def _explain(file: str | None, exit: Exit, catalogue: Catalogue) -> Explanation:
    try:
        if file not in (None, "-"):
            with open(str(file), "rb") as stream:
                return explain_stream(stream, exit, catalogue)
        return _explain_input(exit, catalogue, status_is_enough=file is None and exit != Exit())
    except OSError as error:
        source = "standard input" if file in (None, "-") else file
        raise CommandError(f"cannot read {source}: {error.strerror or error}") from None


def _explain_input(exit: Exit, catalogue: Catalogue, status_is_enough: bool) -> Explanation:
    if sys.stdin is None or (sys.stdin.isatty() and status_is_enough):
        return explain_text("", exit, catalogue)
    if sys.stdin.isatty():
        end = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
        print(f"Paste the log, then press {end} on a new line.", file=sys.stderr)
    try:
        return explain_stream(sys.stdin.buffer, exit, catalogue)
    except EmptyLogError:
        if exit == Exit():
            raise
        return explain_text("", exit, catalogue)
