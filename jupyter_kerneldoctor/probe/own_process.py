"""The kernel reads these facts about its own process at each cell, in a few microseconds."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import sys
from time import time

from .footprint import footprint

_OWN_MEMORY = re.compile(rb"Rss(?:Anon|Shmem):\s*(\d+)")


class _ProcFile:
    def __init__(self, path: str) -> None:
        self._descriptor = -1
        with contextlib.suppress(OSError):
            self._descriptor = os.open(path, os.O_RDONLY)
        # With the GIL kept: handing it to ipykernel's threads would slow every brief cell.
        self._pread = ctypes.PyDLL(None).pread
        self._buffer = ctypes.create_string_buffer(4096)
        self._size_and_offset = (ctypes.c_size_t(len(self._buffer)), ctypes.c_long(0))

    def read(self) -> bytes:
        size = self._pread(self._descriptor, self._buffer, *self._size_and_offset)
        return ctypes.string_at(self._buffer, max(size, 0))


class OwnProcess:
    def __init__(self) -> None:
        self._statm, self._status = _ProcFile("/proc/self/statm"), _ProcFile("/proc/self/status")
        self._load = _ProcFile("/proc/loadavg")
        self._libc = ctypes.PyDLL(None)
        self._known: tuple[bytes | None, int] = (None, 0)

    def memory(self) -> int:
        """Return the private and shared memory in use, without page cache."""
        if sys.platform == "darwin":
            return footprint(os.getpid(), self._libc)
        summary = self._statm.read()
        if summary != self._known[0]:  # The file with the details is several times slower.
            self._known = summary, sum(map(int, _OWN_MEMORY.findall(self._status.read()))) << 10
        return self._known[1]

    def newest_thread(self) -> int:
        """Return the last id that the system gave out. Threads that start later have higher
        ones."""
        return int(self._load.read().rpartition(b" ")[2] or 0)

    def now(self) -> float:
        return time()
