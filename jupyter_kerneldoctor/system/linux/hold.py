"""This module recognises, freezes and releases a kernel that waits in its crash handler (see
probe.faults)."""

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from ...probe.protocol import (
    EXIT_MARK,
    EXIT_WAIT_SECONDS,
    FATAL_SIGNALS,
    LONGEST_PARK_SECONDS,
    MARK_BITS,
    PARK_SIGNAL,
    PAUSE_SIGNAL,
    STACK_SIGNAL,
    hold_mark,
)
from . import gil
from .pause import send_when_closed
from .stopping import keep_waiting, send, stop_at_rest, wait_while
from .threads import signal_thread, status_of, thread_ids

_STACK_SECONDS = 0.5
_LOOK_SECONDS, _ANSWER_SECONDS, _IDLE_LOOKS = 0.04, 0.03, 4


@dataclass(frozen=True)
class HeldProcess:
    pid: int
    signal: signal.Signals
    thread: int | None
    is_exiting: bool = False  # Then `signal` only ends its wait.


def find_held(pid: int, dumped_signal: str | None) -> HeldProcess | None:
    """`dumped_signal` is what this kernel's own faulthandler reported, if it did."""

    status = status_of(pid, pid)
    # The handler is one-shot, so it is gone once it has been entered.
    spent = [number for number in FATAL_SIGNALS if not status.has("SigCgt", number)]
    if not spent or not status.is_alive:
        return None
    marks = {hold_mark(number): number for number in spent}
    for thread in thread_ids(pid):
        if number := marks.get(status_of(pid, thread).signals("SigBlk") & MARK_BITS):
            return HeldProcess(pid, number, thread)
    # A thread that blocks every other signal shows no mark.
    return next((HeldProcess(pid, n, None) for n in spent if n.name == dumped_signal), None)


def find_exiting(pid: int) -> HeldProcess | None:
    """Return the thread that waits in the probe's exit handler (see probe.exits)."""

    marks = {each: status_of(pid, each).signals("SigBlk") & MARK_BITS for each in thread_ids(pid)}
    thread = next((each for each, mark in marks.items() if mark == EXIT_MARK), None)
    deadline = time.monotonic() + EXIT_WAIT_SECONDS
    while thread and time.monotonic() < deadline:
        status = status_of(pid, thread)
        if "State:\tS" in status.text and not status.has("SigBlk", STACK_SIGNAL):
            return HeldProcess(pid, STACK_SIGNAL, thread, is_exiting=True)
        time.sleep(0.001)  # It is still writing its dump.
    return None


class Freeze:
    """A freeze stops a crashed kernel, whose other threads would be dead by now without us."""

    def __init__(self, held: HeldProcess, seconds: float) -> None:
        self._held = held
        self._lock = threading.Lock()
        self._pipes: list[int] = []
        self._gil_waiters: list[int] = []
        self._paused_at_work: list[int] = []
        self._timer = threading.Timer(seconds, self.end)
        self._timer.daemon = True
        self.has_ended = False

    def __enter__(self) -> "Freeze":
        try:
            self._timer.start()
            # Where nothing would thaw it after this server's death, it is inspected as it runs.
            with self._lock, contextlib.suppress(OSError):
                # An exit goes on by itself, and any thread might answer its signal with a dump.
                if not self._held.is_exiting:
                    self._pipes += send_when_closed(self._held.pid, self._held.signal)
                self._pipes += send_when_closed(self._held.pid, signal.SIGCONT)
                send(self._held.pid, signal.SIGSTOP)
        except BaseException:
            self.end()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def end(self) -> None:
        with self._lock:
            if not self.has_ended:
                self.has_ended = True
                self._timer.cancel()
                release(self._held)
            while self._pipes:
                os.close(self._pipes.pop())

    def have_stack_dumped(self, thread: int) -> None:
        """Have faulthandler dump a thread's stack as it continues. The other threads run
        meanwhile."""

        def is_unanswered() -> bool:
            status = status_of(self._held.pid, thread)
            return status.has("SigPnd", STACK_SIGNAL) or status.has("SigBlk", STACK_SIGNAL)

        with self._lock:
            if self.has_ended or is_unanswered():
                return
            signal_thread(self._held.pid, thread, STACK_SIGNAL)
            if crashed := self._held.thread:
                keep_waiting(self._held.pid, crashed)
            send(self._held.pid, signal.SIGCONT)
        wait_while(is_unanswered, _STACK_SECONDS)

    def let_only_the_probe_run(self) -> bool:
        """Have the crashed thread release the GIL, and pause all others but the probe's. If a
        paused thread holds a lock that the probe needs, no answer comes."""

        pid, crashed = self._held.pid, self._held.thread
        with self._lock:
            if self.has_ended or not (crashed and gil.is_armed(pid)):
                return False
            self._paused_at_work = stop_at_rest(pid, crashed)
            self._gil_waiters = gil.waiters(pid)
            for thread in sorted(thread_ids(pid), key=crashed.__eq__):
                signal_thread(pid, thread, PARK_SIGNAL if thread == crashed else PAUSE_SIGNAL)
            send(pid, signal.SIGCONT)
        return True

    def park_exiting_thread(self) -> bool:
        """Have the exiting thread release the GIL. The others run on, as during any exit."""
        pid, exiting = self._held.pid, self._held.thread
        with self._lock:
            if self.has_ended or not (exiting and gil.park(pid, [exiting])):
                return False
            send(pid, signal.SIGCONT)
        return True

    def wait_for_probe(
        self, has_answered: Callable[[float], bool], seconds: float = math.inf
    ) -> bool:
        """Wait while the probe is working. If it stalls, try to free the GIL from paused
        threads."""
        pid, held, waiters = self._held.pid, self._held, self._gil_waiters
        others = [thread for thread in thread_ids(pid) if thread != held.thread]
        steps: list[Callable[[], object]] = []
        if not held.is_exiting:
            steps += [lambda: gil.park_main_thread_safely(pid)] if pid in others else []
            steps += [lambda: gil.park(pid, [each for each in others if each not in waiters])]
            steps += [lambda: gil.end_pause(pid, waiters)] if waiters else []
        steps += [lambda: None] * _IDLE_LOOKS
        deadline = time.monotonic() + seconds
        while not has_answered(_LOOK_SECONDS):
            with self._lock:
                is_stalled = not gil.is_working(pid)
                if self.has_ended or (is_stalled and not steps) or time.monotonic() > deadline:
                    return False
                if is_stalled and not has_answered(_ANSWER_SECONDS) and not self._end_jam():
                    steps.pop(0)()
        return True

    def _end_jam(self) -> bool:
        """A thread that was paused with the GIL's mutex must go on. Parking would deadlock it."""
        if not (self._paused_at_work and gil.is_jammed(self._held.pid)):
            return False
        gil.end_pause(self._held.pid, self._paused_at_work)
        self._paused_at_work = []
        return True


def release(held: HeldProcess) -> None:
    """Send the same signal again. It is no longer handled, so the process ends with its status."""
    if held.is_exiting and held.thread:
        signal_thread(held.pid, held.thread, held.signal)
    else:
        send(held.pid, held.signal)
    send(held.pid, signal.SIGCONT)


def end_if_parked_for_good(held: HeldProcess) -> None:
    """Kill the kernel if its exiting thread cannot get the GIL back from a stuck thread."""

    deadline = time.monotonic() + LONGEST_PARK_SECONDS + 1
    while held.thread and status_of(held.pid, held.thread).has("SigBlk", PARK_SIGNAL):
        if time.monotonic() > deadline:
            return send(held.pid, signal.SIGKILL)
        time.sleep(_LOOK_SECONDS)
