"""`jupyter kerneldoctor run` watches a kernel's command, with no server."""

import argparse
import contextlib
import os
import shutil
import signal
import sys

from ..probe.protocol import ADDRESS_VARIABLE
from ..standalone.command import may_be_ipykernel
from ..standalone.inside.split import WATCHED_VARIABLE, split
from .terminal import CommandError, print_error


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "argv", nargs=argparse.REMAINDER, metavar="-- ARGV", help="the kernel's own command"
    )


def run(arguments: argparse.Namespace) -> int:
    argv: list[str] = arguments.argv[arguments.argv[:1] == ["--"] :]
    if not argv:
        raise CommandError("give the kernel's command, as in `run -- python -m ipykernel`.", 2)
    if not shutil.which(argv[0]):
        status = 126 if os.sep in argv[0] and os.path.exists(argv[0]) else 127
        raise CommandError(f"{argv[0]!r} is not a program that can be run.", status)
    is_watched = os.environ.pop(WATCHED_VARIABLE, None) or ADDRESS_VARIABLE in os.environ
    if sys.platform == "win32":
        from ..standalone.windows_watcher import run_unwatched, watch

        (run_unwatched if is_watched else watch)(argv)
    if not is_watched:
        try:
            split(sys.executable, argv, may_be_ipykernel(argv))
        except OSError as error:
            with contextlib.suppress(OSError):
                print_error(f"the kernel is not watched: {error}")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        raise CommandError(f"{argv[0]!r} cannot be run: {error.strerror}.", 126) from None
