"""`jupyter kerneldoctor report` prints a redacted bug report."""

import argparse
import sys
from pathlib import Path

from ..incidents.report.markdown import bug_report
from .lookup import add_id_argument, find_incident
from .terminal import CommandError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_id_and_output(parser)
    parser.add_argument(
        "--keep-strings",
        action="store_true",
        help="show the code's strings, comments and magics' arguments, which may hold secrets",
    )


def add_id_and_output(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="write to FILE, not to stdout")


def run(arguments: argparse.Namespace) -> int:
    write_output(bug_report(find_incident(arguments.id), arguments.keep_strings), arguments.output)
    return 0


def write_output(text: str, file: str | None) -> None:
    """Write UTF-8 whatever the locale, because Python and issue trackers read nothing else."""
    if file is None:
        sys.stdout.buffer.write(text.encode())
        return
    try:
        Path(file).write_bytes(text.encode())
    except OSError as error:
        raise CommandError(f"cannot write {file}: {error.strerror}") from None
