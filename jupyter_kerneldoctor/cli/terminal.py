"""Holds what every command needs to talk to a person or a pipe."""

import argparse
import json
import os
import sys

from ..diagnosis.parsing.terminal_text import one_line

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33"}


class CommandError(Exception):
    """This ends the command with one line on stderr."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def styled(text: str, style: str = "bold") -> str:
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m"


def print_error(message: str) -> None:
    print(f"jupyter kerneldoctor: {one_line(message)}", file=sys.stderr)


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, shaped like the REST API")


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))
