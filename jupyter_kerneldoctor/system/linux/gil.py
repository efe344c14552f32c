"""Takes the GIL from the threads of a kernel that is ending (see probe.parking)."""

import time
from collections.abc import Iterable

from ...probe.protocol import PARK_MAIN_SIGNAL, PARK_SIGNAL, PARKING_SIGNALS
from .threads import signal_thread, status_of, thread_ids
from .waits import ProcessWaits

_LOOKING_SECONDS, _BETWEEN_LOOKS_SECONDS = 0.25, 0.002


def is_armed(pid: int) -> bool:
    """Unhandled, these signals would end the kernel with the wrong status."""

    status = status_of(pid, pid)
    return all(status.has("SigCgt", number) for number in PARKING_SIGNALS)


def park(pid: int, threads: Iterable[int]) -> list[int]:
    """Returns those that were told to. The probe's own thread blocks the signal."""

    waiting = waiters(pid)
    told = [each for each in threads if each not in waiting] if is_armed(pid) else []
    for thread in told:
        signal_thread(pid, thread, PARK_SIGNAL)
    return told


def waiters(pid: int) -> list[int]:
    """One that stays in a handler there can block whoever lets go of the GIL, inside glibc.

    A waiter wakes every few milliseconds, so a thread that runs is looked at again.
    """
    found, seen_asleep = set[int](), set[int]()
    deadline = time.monotonic() + _LOOKING_SECONDS
    while True:
        process = ProcessWaits(pid)
        found.update(wait.thread for wait in process.waits if process.awaits_gil(wait))
        seen_asleep.update(wait.thread for wait in process.waits if wait.state != "R")
        if all(wait.thread in seen_asleep for wait in process.waits) or time.monotonic() > deadline:
            return sorted(found)
        time.sleep(_BETWEEN_LOOKS_SECONDS)


def end_pause(pid: int, threads: Iterable[int]) -> None:
    """Any signal cuts it short, and this one means nothing more to them."""

    for thread in threads:
        signal_thread(pid, thread, PARK_MAIN_SIGNAL)


def park_main_thread_safely(pid: int) -> None:
    """Between two bytecodes, where Python's own state is whole."""

    signal_thread(pid, pid, PARK_MAIN_SIGNAL)


def is_working(pid: int) -> bool:
    states = (status_of(pid, thread).text for thread in thread_ids(pid))
    return any("State:\tR" in text or "State:\tD" in text for text in states)
