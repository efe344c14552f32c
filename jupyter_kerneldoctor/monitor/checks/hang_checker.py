"""This module decides when a living kernel has hung, and when the hang is over."""

import asyncio
import functools
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Literal

from ... import units
from ...incidents.manager import IncidentHandle
from ...model import Finding, Hang
from ..activity.deadlock import DeadlockChecker
from ..activity.sampling import ActivitySample, StackRequests
from ..concurrency.loop import MonitorLoop
from ..concurrency.thread_pool import ThreadPools
from ..evidence.hangs import draft_hang
from ..filing.incident_filer import IncidentFiler
from ..state.events import Sees
from ..state.kernel_state import KernelState
from ..state.snapshot import Snapshot

_INTERRUPT_SECONDS = 5
_LOOKS_BEFORE_FILING = 20
_MOST_FOR_A_CELL = 3
_STARTING, _IDLE = 0, -1  # in place of a cell's number
_SETTLING_SECONDS = 0.3


@dataclass(frozen=True)
class _Filed:
    cell: int
    is_deadlock: bool
    time: float
    handle: "Future[IncidentHandle | None]"


class HangChecker:
    def __init__(
        self,
        seconds: float,
        loop: MonitorLoop,
        pools: ThreadPools,
        state: KernelState,
        snapshot: Callable[[], Snapshot],
        filer: IncidentFiler,
        stack_requests: StackRequests,
        sample_activity: "Callable[[], Future[tuple[Snapshot, ActivitySample]]]",
        request_kernel_info: Callable[[], None],
        on_filed: Callable[[], None],
    ) -> None:
        self._seconds, self._loop, self._pools = seconds, loop, pools
        self._state, self._snapshot, self._filer = state, snapshot, filer
        self._stack_requests, self._sample_activity = stack_requests, sample_activity
        self._request_kernel_info, self._on_filed = request_kernel_info, on_filed
        self._filed: _Filed | None = None
        self._filings = (_STARTING, 0)  # a cell's number, and how many it has had
        self._start_timer: asyncio.TimerHandle | None = None
        self._deadlock: tuple[int, DeadlockChecker] | None = None
        self._looked_at, self._is_looking = 0.0, False
        self._interrupted: tuple[int, float] | None = None  # which cell, and when it first was

    def on_launched(self) -> None:
        if self._seconds and Sees.START in self._state.sees and not self._state.ready_at:
            self._start_timer = self._loop.later(self._seconds / 2, self._check_start)

    def on_progress(self) -> None:
        """Note that the kernel is ready, or that a cell has begun or ended."""
        if self._start_timer:
            self._start_timer.cancel()
            self._start_timer = None
        if self._deadlock and not self._is_at(self._deadlock[0]):
            self._deadlock = None
        if self._filed and not self._is_at(self._filed.cell):
            self._settle("ended" if self._state.asked_to_end else "cleared")

    def on_interrupted(self) -> None:
        """Note an interrupt. The server and the provisioner may both report the same one."""
        if not (self._seconds and (run := self._state.cells.current)):
            return
        if not self._interrupted or self._interrupted[0] != run.number:
            self._interrupted = run.number, time.monotonic()
        is_repeat = time.monotonic() - self._interrupted[1] > 1
        text = f"The cell was still running {_INTERRUPT_SECONDS} s after an interrupt."
        finding = Finding("interrupt-ignored", text)
        later = self._loop.later
        later(_INTERRUPT_SECONDS, lambda: self._look(run.number, finding, is_repeat))

    def on_handler_raised(self) -> None:
        """File a kernel that looks idle, and has dropped a cell. It clears when one runs."""
        text = "The kernel's own code raised an error in place of running a cell."
        finding, last = Finding("handler-raised", text), self._state.cells.last

        def look() -> None:
            if self._state.cells.last is last:
                self._look(_IDLE, finding)

        self._loop.later(_SETTLING_SECONDS, look)

    def on_sample(self) -> None:
        state, run, now = self._state, self._state.cells.current, time.monotonic()
        pause = self._seconds / _LOOKS_BEFORE_FILING
        if not (self._seconds and run and state.has_probe and state.pid) or self._is_looking:
            return
        if now - self._looked_at < pause or time.time() - run.start < pause:
            return
        if not self._deadlock or self._deadlock[0] != run.number:
            checker = DeadlockChecker(self._snapshot(), state.pid, self._stack_requests)
            self._deadlock = run.number, checker
        self._looked_at, self._is_looking = now, True
        looking = self._pools.looking.run(functools.partial(self._blocked_for, self._deadlock[1]))
        self._loop.after(looking, lambda: self._on_blocked(run.number, looking.result()))

    def on_timeout(self) -> "Future[None]":
        """File a hang for a batch run that gave up. The future says when the kernel may be
        ended."""
        run = self._state.cells.current
        seconds = time.time() - (run.start if run else self._state.launch.time)
        finding = Finding("timed-out", f"The batch run gave up after {units.duration(seconds)}.")
        return self._look(run.number if run else _STARTING, finding)

    def close(self) -> None:
        self._settle("ended")
        self._deadlock = None
        if self._start_timer:
            self._start_timer.cancel()

    def _check_start(self) -> None:
        text = f"The kernel had not answered {units.duration(self._seconds)} after its launch."
        self._request_kernel_info()
        self._start_timer = self._loop.later(
            self._seconds / 2, lambda: self._look(_STARTING, Finding("no-answer", text))
        )

    def _blocked_for(self, checker: DeadlockChecker) -> float | None:
        seconds = checker.seconds_blocked()
        return (
            None if seconds and seconds >= self._seconds and checker.will_alarm_ring() else seconds
        )

    def _on_blocked(self, cell: int, seconds: float | None) -> None:
        self._is_looking = False
        if seconds is not None and seconds >= self._seconds:
            length = units.duration(seconds)
            text = f"For {length}, nothing has run that could end the cell's wait."
            if self._state.cell_waiting_for_dead_worker != cell:  # The user has been told.
                self._look(cell, Finding("deadlock", text, {"error": "other"}))
        elif self._filed and self._filed.is_deadlock:
            self._settle("cleared")

    def _is_at(self, cell: int) -> bool:
        if self._state.is_dying:
            return False
        if cell == _STARTING:
            return self._state.ready_at is None
        if cell == _IDLE:
            return not self._state.cells.running
        return any(run.number == cell for run in self._state.cells.running.values())

    def _may_file(self, cell: int) -> bool:
        has_had_enough = self._filings == (cell, _MOST_FOR_A_CELL)
        return bool(self._seconds) and self._is_at(cell) and not (self._filed or has_had_enough)

    def _look(self, cell: int, trigger: Finding, is_repeat: bool = False) -> "Future[None]":
        done: Future[None] = Future()

        def judge() -> None:
            try:
                if self._may_file(cell):
                    self._file(cell, trigger, is_repeat, *looking.result())
            finally:
                done.set_result(None)

        if self._may_file(cell) and self._state.pid and not self._state.asked_to_end:
            looking = self._sample_activity()
            self._loop.after(looking, judge)
        else:
            done.set_result(None)
        return done

    def _file(
        self, cell: int, trigger: Finding, is_repeat: bool, snapshot: Snapshot, look: ActivitySample
    ) -> None:
        is_asking = look.activity.threads[0].state in ("input", "debugger")
        is_obeying = is_asking or (look.is_stopping and not (is_repeat or look.is_deadlocked))
        if trigger.kind == "interrupt-ignored" and is_obeying:
            return
        lost_worker = self._state.cell_that_lost_worker == cell
        handle = self._pools.warnings.run(
            lambda: self._filer.file("hang", draft_hang(snapshot, look, trigger, lost_worker))
        )
        self._filings = cell, self._filings[1] + 1 if self._filings[0] == cell else 1
        self._filed = _Filed(cell, trigger.kind == "deadlock", time.monotonic(), handle)

    def _settle(self, state: Literal["cleared", "ended"]) -> None:
        filed, self._filed = self._filed, None
        if filed is None:
            return
        hang = Hang(state, round(time.monotonic() - filed.time, 1))

        def store() -> None:
            """Store the outcome. The same thread filed the hang, so the handle is ready."""
            if handle := filed.handle.result():
                handle.settle(hang)

        self._pools.warnings.run(store)
        self._on_filed()
