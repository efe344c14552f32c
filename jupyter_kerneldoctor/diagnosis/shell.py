"""Quotes words so that they are safe to paste into the shell of the kernel's platform."""

import re
import shlex
from collections.abc import Iterable

_WINDOWS_PATH = re.compile(r"[A-Za-z]:[\\/]|\\\\")
_QUOTED = re.compile('"([^"]*)"')
_WINDOWS_PLAIN = re.compile(r"[\w.:\\/+-]+")
# cmd or PowerShell acts on each of these even between double quotes.
_WINDOWS_ACTIVE = re.compile('["%!$`\u201c-\u201e\r\n]')


def quote(word: str, os: str | None) -> str:
    """Quote one argument. With no `os`, what looks like a Windows path is quoted for Windows.

    Windows gets double quotes, which cmd and PowerShell share. The few characters that cannot be
    made safe for both become `?`, so that such a command fails instead of doing something else.
    """
    if os != "windows" and not (os is None and _WINDOWS_PATH.match(word)):
        return shlex.quote(word)
    if _WINDOWS_PLAIN.fullmatch(word):
        return word
    word = _WINDOWS_ACTIVE.sub("?", word)
    # A backslash before the closing quote would escape it.
    return '"' + word + "\\" * (len(word) - len(word.rstrip("\\"))) + '"'


def runnable(command: str) -> str:
    """PowerShell takes a quoted program for a string, and the `&` that it wants is an error in cmd.
    It passes quotes on to cmd only around a space."""
    if not command.startswith('"'):
        return command
    return "cmd /c call " + _QUOTED.sub(_with_space_if_active, command)


def _with_space_if_active(quoted: re.Match[str]) -> str:
    needs_one = " " not in quoted[1] and re.search("[<>&|]", quoted[1])
    return f'"{quoted[1]} "' if needs_one else quoted[0]


def command_of(words: Iterable[str], os: str | None) -> str:
    return runnable(" ".join(quote(word, os) for word in words))
