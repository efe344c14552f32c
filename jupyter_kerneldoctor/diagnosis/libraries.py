"""Tells a library, by its import name, from a path, a package's name or a fatal message."""

import functools
import re
from typing import Any

from .toml_files import read_data

_IN_PATH = re.compile(r"(?:site|dist)-packages[\\/]+([A-Za-z]\w{0,40})")
_REPORTED = re.compile(
    r"(?:Fault(?:ing)? [Mm]odule (?:[Nn]ame|path):|# C  \[|panicked at |\[bt\] ).{1,300}"
)
_TRACEBACK_FRAME = re.compile(r'File ".{1,300}')
_REPORT_CHARACTERS = 20_000
_MOST_LINES = 4
_KERNEL = {"IPython", "ipykernel", "ipykernel_launcher", "spyder_kernels", "tornado", "zmq"}


@functools.cache
def _known() -> dict[str, Any]:
    return read_data("libraries.toml")


@functools.cache
def _packages() -> dict[str, str]:
    known = _known().items()
    return {name: each.get("package", name.replace("_", "-").lower()) for name, each in known}


@functools.cache
def _marks() -> dict[str, str]:
    return {
        mark.lower(): name
        for name, each in _known().items()
        if each.get("marks") != []
        for mark in (name, *each.get("marks", ()))
    }


@functools.cache
def _any_mark() -> re.Pattern[str]:
    marks = "|".join(map(re.escape, sorted(_marks(), key=len, reverse=True)))
    return re.compile(rf"(?<![a-z0-9])(?:lib_?)?({marks})(?:(?<=\W)|(?![a-z]))")


def package_of(library: str) -> str | None:
    """Return None for a library that we do not list: output alone must not get it installed."""
    return _packages().get(library.partition(".")[0])


def conda_name(package: str) -> str:
    """Return conda's name for a package that is not installed."""
    library = _known().get(library_of(package.replace("_", "-")), {})
    return str(library.get("conda", package))


def is_known_package(package: str) -> bool:
    return package in _packages().values()


def library_of(package: str) -> str:
    """Builds such as tensorflow-cpu count as their library."""
    by_package = {each: name for name, each in reversed(_packages().items())}
    plain = re.sub(r"-(?:cpu|gpu|headless|macos|intel|base|lts-cpu|runtime-\w+)$", "", package)
    return by_package.get(plain, plain.replace("-", "_"))


def library_in_path(text: str) -> str | None:
    """The kernel's own packages are on every stack, and so say nothing."""
    found = _IN_PATH.findall(text)
    return found[-1] if found and found[-1] not in _KERNEL else None


def library_in_report(text: str, is_traceback: bool) -> str | None:
    """Read the library from a crash reporter's last line, or a traceback's innermost frame."""
    where = _TRACEBACK_FRAME if is_traceback else _REPORTED
    lines = reversed(where.findall(text[-_REPORT_CHARACTERS:])[-_MOST_LINES:])
    # numpy is often the one that notices another's fault.
    return min(filter(None, map(library_in_message, lines)), key="numpy".__eq__, default=None)


def library_in_message(line: str) -> str | None:
    if library := library_in_path(line):
        return library
    # An environment is often named after a library, and its path is then in every message.
    line = re.sub(r"envs?[\\/][^\\/]{1,80}", "", line.lower())
    match = _any_mark().search(line)
    return _marks()[match[1]] if match and _marks()[match[1]] not in _KERNEL else None
