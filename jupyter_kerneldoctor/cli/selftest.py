"""`jupyter kerneldoctor selftest` shows what works on this machine, by crashing kernels."""

import argparse
import os
import platform

from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpec
from traitlets import TraitError

from ..checkup.selftest import CRASHES, Ability, NoKernel, selftest
from ..config import config_from_files, read_settings
from ..diagnosis.parsing.terminal_text import one_line
from ..serial import to_json
from ..version import __version__
from .checkup_choice import kernels_to_check
from .terminal import CommandError, add_json_flag, print_error, print_json, styled


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "kernel",
        nargs="?",
        default=NATIVE_KERNEL_NAME,
        metavar="KERNEL",
        help=f"a kernelspec, or the path of a Python (default: {NATIVE_KERNEL_NAME})",
    )
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    (choice,) = kernels_to_check(arguments.kernel, os.curdir)
    system, results = f"{platform.platform()}, Python {platform.python_version()}", {}
    if not arguments.json:
        print(one_line(f"Kernel Doctor {__version__} on {system}"))
        print(one_line(f"Crashing {len(CRASHES)} throw-away kernels of {choice.name}."), flush=True)
    try:
        with selftest(
            _spec_at(choice.source), read_settings([config_from_files()], print_error)
        ) as test:
            for crash in CRASHES:
                results[crash.name] = test.try_crash(crash)
                if not arguments.json:
                    _show(crash.name, results[crash.name])
    except NoKernel as reason:
        raise CommandError(str(reason), 2) from None
    failed = dict.fromkeys(e.name for found in results.values() for e in found if not e.works)
    if arguments.json:
        crashes = [{"crash": name, "abilities": to_json(found)} for name, found in results.items()]
        print_json({"ok": not failed, "system": system, "crashes": crashes})
    else:
        print(
            f"\nThese do not always work: {', '.join(failed)}." if failed else "\nAll of it works."
        )
    return 1 if failed else 0


def _spec_at(source: str | KernelSpec) -> KernelSpec:
    try:
        spec = KernelSpec.from_resource_dir(source) if isinstance(source, str) else source
    except (OSError, ValueError, TraitError) as error:
        raise CommandError(f"its kernel.json cannot be read: {error}", 2) from None
    if spec.language.lower() != "python":
        raise CommandError("only a Python kernel can be tested", 2)
    return spec


def _show(crash: str, abilities: list[Ability]) -> None:
    print(f"\n{styled(f'After {crash}')}")
    for each in abilities:
        verdict = styled("works", "green") if each.works else styled("does not work.", "red")
        print(f"  {each.name:10} {verdict} {one_line(each.reason or '')}".rstrip(), flush=True)
