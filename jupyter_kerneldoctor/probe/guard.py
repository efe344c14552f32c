"""A `Guard` runs work that may crash or hang on a thread of its own, and gives that thread up if it
does. Meanwhile it keeps a dying kernel waiting, for as long as the guard itself can run."""

from __future__ import annotations

import _thread
from time import monotonic
from typing import Any, Callable

from .pausing import stop_for_good

_LOOK_SECONDS, _STARTING_SECONDS = 0.1, 2
_UNTIMED_SECONDS = 60  # for one write to a slow disk
_STACK_BYTES = 32 << 20  # for deeply nested objects


class Guard:
    def __init__(self, hold: Any) -> None:
        """`hold` is a `PosixHold` or a `WindowsHold`."""
        self._hold = hold
        self._deadline = self._kept_at = 0.0
        self._can_start_threads = True

    def alarm(self, seconds: int) -> None:
        """Say that the work is advancing, and will again within this time. 0 allows a long time."""
        now = monotonic()
        self._deadline = now + (seconds or _UNTIMED_SECONDS)
        if now - self._kept_at > _LOOK_SECONDS:
            self._kept_at = now
            self._hold.keep_waiting()

    def run(
        self, work: Callable[[], None], seconds: int, on_look: Callable[[], None] = lambda: None
    ) -> str | None:
        """Return "crash" or "hang" if the work had to be given up."""
        claim, unfinished = _thread.allocate_lock(), _thread.allocate_lock()
        errors: list[BaseException] = []

        def run_once() -> None:
            if claim.acquire(False):
                try:
                    self._hold.absorb_crashes_of(_thread.get_ident())
                    self.alarm(seconds)
                    work()
                except BaseException as error:
                    errors.append(error)
                self._hold.absorb_crashes_of(0)
                unfinished.release()

        unfinished.acquire()
        self.alarm(seconds + _STARTING_SECONDS)
        thread, began = self._start(run_once), monotonic()
        while not unfinished.acquire(True, _LOOK_SECONDS if thread else 0):
            # No thread can start with no memory, or after a crash while Windows loaded a DLL.
            if not claim.locked() and (not thread or monotonic() - began > _STARTING_SECONDS):
                self._can_start_threads = False
                run_once()
            elif self._hold.has_crashed(thread):
                return "crash"
            elif monotonic() > self._deadline:
                stop_for_good(thread)
                return "hang"
            self._hold.keep_waiting()
            on_look()
        if errors:
            raise errors[0]
        return None

    def _start(self, work: Callable[[], None]) -> int:
        usual = _thread.stack_size(_STACK_BYTES)
        try:
            return _thread.start_new_thread(work, ()) if self._can_start_threads else 0
        except RuntimeError:
            return 0
        finally:
            _thread.stack_size(usual)
