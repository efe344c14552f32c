"""This module stops a process at a moment when its threads hold no brief lock."""

import contextlib
import os
import signal
import time
from collections.abc import Callable

from ...probe.protocol import PAUSE_SIGNAL
from . import gil
from .procfs import read_text
from .threads import signal_thread, status_of
from .waits import ProcessWaits

_TRIES = 3
_STOPPING_SECONDS, _TURN_SECONDS = 0.5, 0.1
_ENOUGH_NANOSECONDS = 200_000


def stop_at_rest(pid: int, crashed: int) -> list[int]:
    """A thread that is stopped between two waits may hold the allocator's lock or the GIL's mutex.
    Even one that only waits for the GIL takes that every 5 ms. So such a thread gets a few short
    turns. Return those that are still at work then."""

    def at_work() -> list[int]:
        waits = ProcessWaits(pid).waits
        return [each.thread for each in waits if each.is_at_work and each.thread != crashed]

    _stop(pid)
    for _ in range(_TRIES):
        if not (threads := at_work()):
            return []
        keep_waiting(pid, crashed)
        _give_turn(pid, threads)
    return at_work()


def keep_waiting(pid: int, crashed: int) -> None:
    """Call this before the process is continued. The crashed thread's own wait may have run out, or
    a pending signal may end it."""
    if gil.is_armed(pid):
        signal_thread(pid, crashed, PAUSE_SIGNAL)


def send(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def _give_turn(pid: int, threads: list[int]) -> None:
    goals = {each: _time_run(pid, each) + _ENOUGH_NANOSECONDS for each in threads}

    def awaits_turn(thread: int) -> bool:
        return "State:\tR" in status_of(pid, thread).text and _time_run(pid, thread) < goals[thread]

    send(pid, signal.SIGCONT)
    wait_while(lambda: any(map(awaits_turn, threads)), _TURN_SECONDS)
    _stop(pid)


def _stop(pid: int) -> None:
    send(pid, signal.SIGSTOP)
    wait_while(lambda: gil.is_working(pid), _STOPPING_SECONDS)


def _time_run(pid: int, thread: int) -> int:
    return int(read_text(f"/proc/{pid}/task/{thread}/schedstat").partition(" ")[0] or 0)


def wait_while(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while condition() and time.monotonic() < deadline:
        time.sleep(0.001)
