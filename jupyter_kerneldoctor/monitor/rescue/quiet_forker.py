"""This module has a kernel make a quiet fork (see probe.quiet_fork). Its calls block."""

import contextlib
import os
import signal
import time
from collections.abc import Callable
from typing import Protocol

from ...incidents import rescue_reasons
from ...incidents.store.saves import RescueError
from ...probe.protocol import ASK_FOR_QUIET_FORK, ASK_TO_REAP, FORK_SIGNAL, ForkSlots
from ...system.linux import gil
from ...system.linux.procfs import read_stat
from ...system.linux.threads import id_inside, signal_thread, status_of, thread_ids
from ...system.memory.usage import children
from .fork import Fork
from .save_link import Passed
from .target import ask_for_link

_ATTEMPTS = 8
_POLITE_SECONDS, _INSISTING_SECONDS, _PATIENT_SECONDS = 0.015, 0.25, 2
_LOOK_SECONDS, _READY_SECONDS, _STARTING_SECONDS = 0.001, 0.02, 20
_ENDING_SECONDS, _IDLE_LOOKS = 10, 3


class ForkingProbe(Protocol):
    def permit_fork(self, is_permitted: bool) -> bool: ...
    def fork_slots(self) -> ForkSlots: ...
    def ask_probe(self, request: bytes, passed: Passed) -> bool: ...
    def ask_fork(self, request: bytes, passed: Passed) -> bool: ...


class QuietForker:
    def __init__(self, pid: int, probe: ForkingProbe) -> None:
        self._pid, self._probe = pid, probe
        self.is_forking = True  # The kernel has to run meanwhile.
        self.child = 0
        self._is_called_off = False
        self._ending: set[int] = set()

    def fork(self) -> Fork:
        """Try again if the child hangs, on a lock that some thread had at that moment."""
        for _ in range(_ATTEMPTS):
            self._await_child()
            fork = ask_for_link(Fork, self._pid, self._probe.ask_fork, b"!", self.child)
            if self._becomes_ready(fork):
                return fork
            fork.close()
            self._kill()
            self._await_end()
        raise RescueError(rescue_reasons.FORK_HANGS)

    def call_off(self) -> None:
        """Any thread may call this."""
        self._is_called_off = True
        self._probe.permit_fork(False)
        self._kill()

    def reap(self) -> None:
        """After `call_off`, wait for the fork's end, and have the kernel forget it."""
        self.child, self.is_forking = 0, False
        self._await_end()
        self._probe.ask_probe(ASK_TO_REAP, ())

    def _await_child(self) -> None:
        """Between two bytecodes Python's state is whole, so the probe's thread is asked first."""
        if self._is_called_off or not self._probe.permit_fork(True):
            raise RescueError(rescue_reasons.NO_ANSWER)
        self.is_forking, began = True, time.monotonic()

        def has_forked() -> bool:
            slots, waited = self._probe.fork_slots(), time.monotonic() - began
            if slots.is_permitted and slots.has_handler and waited > _POLITE_SECONDS:
                self._signal(only_running=waited < _INSISTING_SECONDS)
            return slots.child != 0 or self._is_called_off

        self._probe.ask_probe(ASK_FOR_QUIET_FORK, ())
        if not _wait_for(has_forked, _PATIENT_SECONDS):
            is_under_way = not self._probe.fork_slots().is_permitted
            self._probe.permit_fork(False)
            _wait_for(has_forked, _STARTING_SECONDS if is_under_way else _READY_SECONDS)
        inside = self._probe.fork_slots().child
        self.child = next((e for e in children(self._pid) if id_inside(e, e) == inside), 0)
        self.is_forking = False
        if self._is_called_off or not self.child:
            self._kill()
            raise RescueError(
                rescue_reasons.FORK_REFUSED if inside < 0 else rescue_reasons.NO_ANSWER
            )

    def _signal(self, only_running: bool) -> None:
        """The handler does nothing on a thread without the GIL, but a signal can cut a wait short.
        So of the threads that sleep, only the main one gets it, and only as the last resort."""
        for thread in thread_ids(self._pid):
            status = status_of(self._pid, thread)
            may_hold_gil = "State:\tR" in status.text or not (only_running or thread != self._pid)
            is_taken = any(status.has(each, FORK_SIGNAL) for each in ("SigPnd", "SigBlk"))
            if may_hold_gil and status.has("SigCgt", FORK_SIGNAL) and not is_taken:
                signal_thread(self._pid, thread, FORK_SIGNAL)

    def _becomes_ready(self, fork: Fork) -> bool:
        deadline, idle_looks = time.monotonic() + _STARTING_SECONDS, 0
        while not fork.is_ready(_READY_SECONDS):
            idle_looks = 0 if gil.is_working(self.child) else idle_looks + 1
            if idle_looks == _IDLE_LOOKS or time.monotonic() > deadline:
                return False
        return True

    def _kill(self) -> None:
        """The fork's own forks share its memory, so that is freed only once they all have ended."""
        if child := self.child:
            family = [child]
            for member in family:
                family += children(member)
            self._ending.update(family)
            for kill in (os.killpg, os.kill):
                with contextlib.suppress(OSError):
                    kill(child, signal.SIGKILL)

    def _await_end(self) -> None:
        _wait_for(lambda: all(map(_has_ended, list(self._ending))), _ENDING_SECONDS)


def _has_ended(pid: int) -> bool:
    stat = read_stat(pid)
    return stat is None or (stat.state == "Z" and len(thread_ids(pid)) < 2)


def _wait_for(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(_LOOK_SECONDS)
    return True
