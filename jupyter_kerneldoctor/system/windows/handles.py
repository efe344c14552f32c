"""This module gives another process a copy of an open file."""

import _winapi
import msvcrt
import sys
from collections.abc import Sequence

assert sys.platform == "win32"


def copy_into(pid: int, descriptors: Sequence[int]) -> list[int]:
    """Return the handles by which that process knows the files."""
    ours, theirs = (
        _winapi.GetCurrentProcess(),
        _winapi.OpenProcess(_winapi.PROCESS_DUP_HANDLE, False, pid),
    )
    try:
        handles = map(msvcrt.get_osfhandle, descriptors)
        same = _winapi.DUPLICATE_SAME_ACCESS
        return [_winapi.DuplicateHandle(ours, each, theirs, 0, False, same) for each in handles]
    finally:
        _winapi.CloseHandle(theirs)
