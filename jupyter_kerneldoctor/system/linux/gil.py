"""This module takes the GIL from the threads of a kernel that is ending (see probe.parking)."""

import time
from collections.abc import Iterable

from ...probe.protocol import PARK_MAIN_SIGNAL, PARK_SIGNAL, PARKING_SIGNALS
from .threads import signal_thread, status_of, thread_ids
from .waits import ProcessWaits

_LOOKING_SECONDS, _BETWEEN_LOOKS_SECONDS = 0.25, 0.002


def is_armed(pid: int) -> bool:
    """Return whether the parking signals are handled. If not, they would end the kernel."""

    status = status_of(pid, pid)
    return all(status.has("SigCgt", number) for number in PARKING_SIGNALS)


def park(pid: int, threads: Iterable[int]) -> list[int]:
    """Signal threads to release the GIL, and return those that were signalled."""

    waiting = waiters(pid)
    told = [each for each in threads if each not in waiting] if is_armed(pid) else []
    for thread in told:
        signal_thread(pid, thread, PARK_SIGNAL)
    return told


def waiters(pid: int) -> list[int]:
    """Return the threads that wait for the GIL. One that stays in a signal handler there can block
    whoever releases the GIL, inside glibc. A waiter wakes every few milliseconds, so a thread that
    is running is checked again."""
    found, seen_asleep = set[int](), set[int]()
    deadline = time.monotonic() + _LOOKING_SECONDS
    while True:
        process = ProcessWaits(pid)
        found.update(wait.thread for wait in process.waits if process.awaits_gil(wait))
        seen_asleep.update(wait.thread for wait in process.waits if wait.state != "R")
        if all(wait.thread in seen_asleep for wait in process.waits) or time.monotonic() > deadline:
            return sorted(found)
        time.sleep(_BETWEEN_LOOKS_SECONDS)


def is_jammed(pid: int) -> bool:
    """Return whether a thread cannot even ask for the GIL or release it."""
    process = ProcessWaits(pid)
    return any(map(process.awaits_gils_mutex, process.waits))


def end_pause(pid: int, threads: Iterable[int]) -> None:
    """Wake paused threads with a signal that has no other effect on them."""

    for thread in threads:
        signal_thread(pid, thread, PARK_MAIN_SIGNAL)


def park_main_thread_safely(pid: int) -> None:
    """Have the main thread release the GIL between two bytecodes, where Python's state is whole."""

    signal_thread(pid, pid, PARK_MAIN_SIGNAL)


def is_working(pid: int) -> bool:
    states = (status_of(pid, thread).text for thread in thread_ids(pid))
    return any("State:\tR" in text or "State:\tD" in text for text in states)
