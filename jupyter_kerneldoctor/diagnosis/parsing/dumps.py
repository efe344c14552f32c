"""Reads faulthandler's dumps, fresh from a kernel or pasted among other text."""

import codecs
import re
from dataclasses import dataclass
from itertools import islice

from ...model import PythonFrame

FATAL = "Fatal Python error: "
_WINDOWS_FATAL = "Windows fatal exception: "
_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
}
DUMPED_SIGNALS = frozenset(_SIGNALS.values())

# faulthandler prints no more than these, counting the dots after a name that it cut.
_MAX_FRAMES = 100
_MAX_NAME = 503

# Nothing is anchored to a line's start: a log may prefix each line, or lose its line breaks.
_HEADING = re.compile(r"Current thread 0x|Stack \(most recent call first\):")
_OTHER_THREAD = "Thread 0x"
_FRAME = re.compile(r'File "((?:(?!File ").)*?)", line (\d{1,9}|\?\?\?) in ((?:(?! File ").)*)')
# Backslashes are not doubled, so the folders \x64 and \x86 of a Windows path look like escapes.
_ESCAPE = re.compile(
    r"\\(?:x(?![2-6]|7[0-9a-e]|86)[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})"
)


@dataclass(frozen=True)
class Dump:
    """`signal` is None for a stack dumped on request, for an error of the interpreter's own, and
    for a Windows exception: that is dumped even when handled, and the exit code says more."""

    signal: str | None
    frames: tuple[PythonFrame, ...]


def last_dump(text: str) -> Dump:
    """Return the latest crash in `text`, or else the latest stack, with only its thread's
    frames."""
    text = text[max(text.rfind(FATAL), text.rfind(_WINDOWS_FATAL), 0) :]
    signal = next((name for why, name in _SIGNALS.items() if text.startswith(FATAL + why)), None)
    start = max((heading.end() for heading in _HEADING.finditer(text)), default=None)
    if start is None:
        return Dump(signal, ())
    matches = _FRAME.finditer(text[start:].partition(_OTHER_THREAD)[0])
    return Dump(signal, tuple(_frame(*match.groups()) for match in islice(matches, _MAX_FRAMES)))


def _frame(file: str, line: str, function: str) -> PythonFrame:
    return PythonFrame(_name(file), int(line) if line.isdigit() else None, _name(function.rstrip()))


def _name(text: str) -> str:
    return _ESCAPE.sub(lambda match: codecs.decode(match[0], "unicode_escape"), text)[:_MAX_NAME]
