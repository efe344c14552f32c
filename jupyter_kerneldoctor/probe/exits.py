"""This module has a library's call of exit() dump the Python stack, and wait a moment to be
inspected. The exit handlers are functions of libc's, so they need neither the GIL nor a living
interpreter."""

from __future__ import annotations

import ctypes
import mmap

from .protocol import EXIT_MARK, EXIT_WAIT_SECONDS, STACK_SIGNAL

_MADV_WIPEONFORK = 18


class ExitHold:
    def __init__(self) -> None:
        self._wait = (ctypes.c_long * 2)()
        libc = ctypes.CDLL(None)
        # Only glibc says what the second argument of an exit handler is.
        if not hasattr(libc, "gnu_get_libc_version"):
            return
        libc.mmap.restype = ctypes.c_ssize_t
        access, kind = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        page = libc.mmap(*map(ctypes.c_long, (0, mmap.PAGESIZE, access, kind, -1, 0)))
        # Any forked child finds zeros there, and does not wait.
        if libc.madvise(*map(ctypes.c_long, (page, mmap.PAGESIZE, _MADV_WIPEONFORK))):
            return
        self._wait = type(self._wait).from_address(page)
        self._wait[0] = EXIT_WAIT_SECONDS
        marks = [("sighold", bit + 1) for bit in range(64) if EXIT_MARK >> bit & 1]
        # They run last to first.
        for name, argument in [("nanosleep", page), ("raise", STACK_SIGNAL), *marks]:
            libc["__cxa_atexit"](libc[name], ctypes.c_long(argument), None)

    def stop(self) -> None:
        self._wait[0] = 0
