"""This module lets the server take the GIL from a thread that has crashed or is stuck, for the
probe's use."""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import functools
import signal

from .protocol import (
    LONGEST_PARK_SECONDS,
    PARK_MAIN_SIGNAL,
    PARK_SIGNAL,
    PARKING_SIGNALS,
    PAUSE_SIGNAL,
)
from .signals import get_actions, handler_action, pause_action, set_actions


class Parking:
    def __init__(self) -> None:
        self._barrier = _thread.allocate_lock()
        self._barrier.acquire()

    def arm(self) -> None:
        """Install the handlers that make a thread release the GIL. A callback takes the GIL unless
        it has it, and the wait for a lock lets go of it."""
        if not any(each.handler for each in get_actions(PARKING_SIGNALS).values()):
            with contextlib.suppress(MemoryError):  # A policy may forbid executable memory.
                wait = functools.partial(self._barrier.acquire, True, LONGEST_PARK_SECONDS)
                self._park = ctypes.CFUNCTYPE(None)(wait)
                set_actions({PARK_SIGNAL: handler_action(self._park), PAUSE_SIGNAL: pause_action()})
                signal.signal(PARK_MAIN_SIGNAL, lambda *_: wait())

    def unpark(self) -> None:
        """Release one thread, which must have been parked. Any others wait out their time."""
        if self._barrier.locked():
            self._barrier.release()
