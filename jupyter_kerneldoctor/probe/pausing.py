"""This module stops the kernel's Python threads between two bytecodes, where their objects are
whole. It uses only CPython's own calls, so it works on every system."""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import functools
from time import monotonic, sleep
from typing import Callable, Collection, Iterator

from .stacks import current_frames

_LOOK_SECONDS, _PARK_SECONDS, _DAY_SECONDS = 0.02, 3, 86400
# By item, since the attributes of `pythonapi` are shared with the user's code.
_add_pending_call = ctypes.pythonapi["Py_AddPendingCall"]
_raise_in_thread = ctypes.pythonapi["PyThreadState_SetAsyncExc"]


class Pause:
    def __init__(self, is_held: Callable[[], bool] = bool) -> None:
        """Call this on the main thread. `is_held` says if its caller waits after a crash."""
        self._is_held = is_held
        self.main_thread = _thread.get_ident()
        self._is_on, self._parked_until = False, 0.0
        self._pending_call: object = None
        self._first = _thread.allocate_lock()
        # Only the GIL's holder can be the first to come. That is noted before any bytecode runs,
        # since the GIL can change hands there.
        arrivals = iter(functools.partial(self._first.acquire, False), None)
        self.park: Callable[[], None] = map(self._park, arrivals).__next__

    def _park(self, is_first: bool) -> None:
        """Give up the GIL, for long enough that the probe can take it and begin a pause. A thread
        that was waiting for it must leave at once, or glibc would block the next to release it."""
        if is_first:
            self._parked_until = monotonic() + _PARK_SECONDS
            self._wait()
            self._first.release()
        elif self._is_held():  # The signal has ended its sleep.
            self._wait()

    def unpark(self) -> None:
        self._parked_until = 0

    @contextlib.contextmanager
    def of_main_thread(self) -> Iterator[None]:
        was_on = self._is_on
        self._begin()
        try:
            yield
        finally:
            self._is_on = was_on

    def for_good(self, spared: Collection[int]) -> None:
        """Without us, the threads of a dying kernel would have ended by now."""
        if self.main_thread not in spared:
            self._begin()  # This way leaves the cell's frames as they are.
        for thread in current_frames().keys() - {self.main_thread, *spared}:
            stop_for_good(thread)

    def _begin(self) -> None:
        self._is_on = True
        with contextlib.suppress(MemoryError):  # A policy may forbid executable memory.
            self._pending_call = self._pending_call or ctypes.CFUNCTYPE(ctypes.c_int)(self._wait)
            _add_pending_call(self._pending_call, None)

    def _wait(self) -> int:
        was_interrupted = False
        while self._is_on or monotonic() < self._parked_until:
            try:
                sleep(_LOOK_SECONDS)
            except KeyboardInterrupt:  # ctypes would swallow it.
                was_interrupted = True
        if was_interrupted:
            _thread.start_new_thread(_interrupt_soon, ())
        return 0


def _interrupt_soon() -> None:
    sleep(_LOOK_SECONDS)
    _thread.interrupt_main()


class _Stop(BaseException):
    """A thread has to make an exception before any of its handlers can run."""

    def __init__(self) -> None:
        while True:
            sleep(_DAY_SECONDS)


def stop_for_good(thread: int) -> None:
    _raise_in_thread(ctypes.c_ulong(thread), ctypes.py_object(_Stop))
