"""This module forks while other threads wait for the GIL. They do not exist in the child, which
would wait for them for ever: `os.fork` sees to that, but it also runs the user's code."""

from __future__ import annotations

import ctypes
import struct
import sys
from time import monotonic, sleep
from typing import Callable

from . import isolation

_LEAST_TURN_SECONDS, _YIELD_SECONDS = 0.05, 0.005
# CPython's GIL: its interval, its holder and that it is held; a counter; a condition and its mutex.
_HELD_GIL, _CONDITION_AT, _CONDITION_SIZE = struct.Struct("LPi"), struct.calcsize("LPiL"), 48
_SEARCHED_BYTES = 16384


class Forker:
    def __init__(self) -> None:
        self._turn_seconds = _LEAST_TURN_SECONDS

    def fork(self, child: Callable[[], None], is_quiet: bool = False) -> int:
        """No thread may ask for the GIL during the fork, so the switch interval must outlast it.
        If it did not, it will at the server's next request."""

        def live() -> None:
            _forget_waiters()
            child()

        interval = sys.getswitchinterval()
        sys.setswitchinterval(max(interval, self._turn_seconds))
        try:
            sleep(_YIELD_SECONDS)  # Threads that wait already would keep to the old interval.
            began = monotonic()
            pid = isolation.fork(live, is_quiet)
            self._turn_seconds = max(_LEAST_TURN_SECONDS, 3 * (monotonic() - began))
            return pid
        finally:
            sys.setswitchinterval(interval)


def _forget_waiters() -> None:
    """Reset the GIL's waiters before the child first releases it, if its layout is recognised."""
    process, address, locks = ctypes.PyDLL(None), ctypes.c_void_p, find_gil_locks()
    if locks:
        process.pthread_cond_init(address(locks), None)
        process.pthread_mutex_init(address(locks + _CONDITION_SIZE), None)


def find_gil_locks() -> int:
    """Return the address of the GIL's conditions and mutexes, or 0."""
    process, address = ctypes.PyDLL(None), ctypes.c_void_p
    process.PyThreadState_Get.restype = process.memmem.restype = address
    if sys.version_info >= (3, 12):
        process.PyInterpreterState_Main.restype = address
        state = address(process.PyInterpreterState_Main())
    else:
        state = ctypes.cast(process._PyRuntime, address)
    held = _HELD_GIL.pack(round(sys.getswitchinterval() * 1e6), process.PyThreadState_Get(), 1)
    gil = process.memmem(state, ctypes.c_size_t(_SEARCHED_BYTES), held, ctypes.c_size_t(len(held)))
    return int(gil + _CONDITION_AT) if gil else 0
