"""Decides when a living kernel has hung, and when that is over. The owner runs it."""

import asyncio
import time
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from .. import units
from ..incidents.manager import IncidentHandle
from ..model import Finding, Hang
from .activity.deadlock import DeadlockWatch
from .activity.reading import Look
from .events import Sees
from .evidence.hangs import draft_hang
from .filing import Filing
from .services import Services
from .snapshot import Snapshot

if TYPE_CHECKING:
    from .watcher import KernelWatcher

_INTERRUPT_SECONDS = 5
_LOOKS_BEFORE_FILING = 20
_MOST_FOR_A_CELL = 3
_STARTING = 0  # in place of a cell's number


@dataclass(frozen=True)
class _Filed:
    cell: int
    is_deadlock: bool
    time: float
    handle: "Future[IncidentHandle | None]"


class HangWatch:
    def __init__(self, services: Services, kernel: "KernelWatcher", filing: Filing) -> None:
        self._services, self._kernel, self._state = services, kernel, kernel.state
        self._filing, self._seconds = filing, services.settings.hang_seconds
        self._filed: _Filed | None = None
        self._filings = (_STARTING, 0)  # a cell's number, and how many it has had
        self._start_timer: asyncio.TimerHandle | None = None
        self._deadlock: tuple[int, DeadlockWatch] | None = None
        self._looked_at, self._is_looking = 0.0, False
        self._interrupted: tuple[int, float] | None = None  # which cell, and when it first was

    def on_launched(self) -> None:
        if self._seconds and Sees.START in self._state.sees and not self._state.ready_at:
            self._start_timer = self._services.owner.later(self._seconds / 2, self._greet)

    def on_progress(self) -> None:
        """The kernel is ready, or a cell has begun or ended."""
        if self._start_timer:
            self._start_timer.cancel()
            self._start_timer = None
        if self._deadlock and not self._is_at(self._deadlock[0]):
            self._deadlock = None
        if self._filed and not self._is_at(self._filed.cell):
            self._settle("ended" if self._state.asked_to_end else "cleared")

    def on_interrupted(self) -> None:
        """The server and the provisioner may both tell of one interrupt."""
        if not (self._seconds and (run := self._state.cells.current)):
            return
        if not self._interrupted or self._interrupted[0] != run.number:
            self._interrupted = run.number, time.monotonic()
        is_repeat = time.monotonic() - self._interrupted[1] > 1
        text = f"The cell was still running {_INTERRUPT_SECONDS} s after an interrupt."
        finding = Finding("interrupt-ignored", text)
        later = self._services.owner.later
        later(_INTERRUPT_SECONDS, lambda: self._look(run.number, finding, is_repeat))

    def on_sample(self) -> None:
        state, run, now = self._state, self._state.cells.current, time.monotonic()
        pause = self._seconds / _LOOKS_BEFORE_FILING
        if not (self._seconds and run and state.has_probe and state.pid) or self._is_looking:
            return
        if now - self._looked_at < pause or time.time() - run.start < pause:
            return
        if not self._deadlock or self._deadlock[0] != run.number:
            questions = self._kernel.inquiry.questions
            self._deadlock = (
                run.number,
                DeadlockWatch(self._kernel.snapshot(), state.pid, questions),
            )
        self._looked_at, self._is_looking = now, True
        looking = self._services.looking.run(self._deadlock[1].seconds_blocked)
        self._services.owner.after(looking, lambda: self._on_blocked(run.number, looking.result()))

    def on_timeout(self) -> "Future[None]":
        """Of a batch run. Until the kernel may be ended."""
        run = self._state.cells.current
        seconds = time.time() - (run.start if run else self._state.launch.time)
        finding = Finding("timed-out", f"The batch run gave up after {units.duration(seconds)}.")
        return self._look(run.number if run else _STARTING, finding)

    def close(self) -> None:
        self._settle("ended")
        self._deadlock = None
        if self._start_timer:
            self._start_timer.cancel()

    def _greet(self) -> None:
        text = f"The kernel had not answered {units.duration(self._seconds)} after its launch."
        self._kernel.greet()
        self._start_timer = self._services.owner.later(
            self._seconds / 2, lambda: self._look(_STARTING, Finding("no-answer", text))
        )

    def _on_blocked(self, cell: int, seconds: float | None) -> None:
        self._is_looking = False
        if seconds is not None and seconds >= self._seconds:
            length = units.duration(seconds)
            text = f"For {length}, nothing has run that could end the cell's wait."
            if self._kernel.workers.cell_said_to_wait != cell:  # The user has been told.
                self._look(cell, Finding("deadlock", text, {"error": "other"}))
        elif self._filed and self._filed.is_deadlock:
            self._settle("cleared")

    def _is_at(self, cell: int) -> bool:
        if self._kernel.death.has_begun or self._state.ended:
            return False
        if cell == _STARTING:
            return self._state.ready_at is None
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
            looking = self._kernel.inquiry.look()
            self._services.owner.after(looking, judge)
        else:
            done.set_result(None)
        return done

    def _file(
        self, cell: int, trigger: Finding, is_repeat: bool, snapshot: Snapshot, look: Look
    ) -> None:
        is_asking = look.activity.threads[0].state in ("input", "debugger")
        is_obeying = is_asking or (look.is_stopping and not (is_repeat or look.is_deadlocked))
        if trigger.kind == "interrupt-ignored" and is_obeying:
            return
        lost_worker = self._kernel.workers.cell_that_lost_one == cell
        handle = self._services.warnings.run(
            lambda: self._filing.file("hang", draft_hang(snapshot, look, trigger, lost_worker))
        )
        self._filings = cell, self._filings[1] + 1 if self._filings[0] == cell else 1
        self._filed = _Filed(cell, trigger.kind == "deadlock", time.monotonic(), handle)

    def _settle(self, state: Literal["cleared", "ended"]) -> None:
        filed, self._filed = self._filed, None
        if filed is None:
            return
        hang = Hang(state, round(time.monotonic() - filed.time, 1))

        def store() -> None:
            """On the one thread that files, and so after it."""
            if handle := filed.handle.result():
                handle.settle(hang)

        self._services.warnings.run(store)
