"""This module reads the memory footprint that macOS kills by. The server uses it too."""

from __future__ import annotations

import ctypes
from typing import Any

# struct rusage_info_v0 of <sys/resource.h>, as words of 64 bits: a UUID, and ten counts.
_WORDS, _PHYS_FOOTPRINT_AT, _RUSAGE_INFO_V0 = 12, 9, 0


def footprint(pid: int, libc: Any) -> int:
    """Return the footprint that Activity Monitor shows, or 0 if the process has gone."""
    usage = (ctypes.c_uint64 * _WORDS)()
    has_failed = libc.proc_pid_rusage(pid, _RUSAGE_INFO_V0, usage)
    return 0 if has_failed else int(usage[_PHYS_FOOTPRINT_AT])
