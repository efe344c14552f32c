"""Reads the exit status that goes with a log: typed beside it, or stated in it."""

import re
from collections.abc import Sequence

from ...model import Exit
from ..parsing.exit_status import read_exit
from .errors import LogError

_NTSTATUSES = range(0x40000000, 2**32 - 256)

_NUMBER = r"(-?0x[0-9a-f]{1,8}|-?\d{1,10})(?!\w|\.\d)"
_OF_THE_KERNEL = re.compile(
    r"(?:kernel process died|kernel process exited|kernel (?:has )?(?:died|exited) with|"
    rf"process finished with) (?:exit ?)?(?:code|status):? {_NUMBER}",
    re.IGNORECASE,
)
_OF_SOMETHING = re.compile(
    r"\b(?:exit[ _]?(?:code|status)|exited with(?: non-zero)?(?: code| status)?)"
    rf"[ :=(]{{1,16}}{_NUMBER}",
    re.IGNORECASE,
)
_OF_A_CHILD = re.compile(r"worker|subprocess|child|command '|CalledProcessError", re.IGNORECASE)
_CLOSING_LINES = 12


def parse_exit(value: str | int | None) -> Exit:
    """Read a typed status, and raise LogError for a bad one."""
    try:
        return read_exit(value)
    except ValueError as error:
        raise LogError(str(error)) from None


def stated_exit(lines: Sequence[str], os: str | None) -> Exit:
    """Return the status that one death's lines give for the kernel, if they give one."""
    for line in reversed(lines):
        if match := _OF_THE_KERNEL.search(line):
            return _stated(match[1], os)
    # Compilers and workers have statuses too, so only a crash in the closing lines counts.
    for line in reversed(lines[-_CLOSING_LINES:]):
        if (match := _OF_SOMETHING.search(line)) and not _OF_A_CHILD.search(line):
            exit = _stated(match[1], os)
            # The top of the range is small negative codes, such as -1: ordinary failures.
            if exit.signal or (exit.code or 0) in _NTSTATUSES:
                return exit
    return Exit()


def _stated(number: str, os: str | None) -> Exit:
    try:
        return read_exit(number, os)
    except ValueError:
        return Exit()
