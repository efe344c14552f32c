"""This module gathers the exits of a kernel's workers, and has the deaths filed."""

import collections
import itertools
import time
from collections.abc import Callable

from ..concurrency.loop import MonitorLoop
from ..concurrency.thread_pool import ThreadPool
from ..evidence.workers import CRASHES, may_be_a_death
from ..filing.incident_filer import IncidentFiler
from ..filing.worker_death_filer import WorkerDeathFiler
from ..sources.dead_workers import take_dump
from ..state.cell_log import Run
from ..state.events import CellLostWorker, Emit, WorkerEnded
from ..state.kernel_state import KernelState
from ..state.snapshot import Snapshot

_GATHER_SECONDS = 0.25  # for its last words, its like, and a fuller account of the same death
_LATE_SECONDS = 2
_INTERRUPT_SECONDS = 5
_MOST_REMEMBERED = 2000
_BEST_FIRST = ("status", "zombie", "dump", "shell", "loss")


class WorkerChecker:
    def __init__(
        self,
        is_enabled: bool,
        loop: MonitorLoop,
        pool: ThreadPool,
        state: KernelState,
        snapshot: Callable[[], Snapshot],
        filer: IncidentFiler,
        emit: Emit,
        on_filed: Callable[[], None],
    ) -> None:
        """`emit` must apply its event at once, because the end of the cell may be the next one."""
        self._is_enabled, self._loop, self._pool = is_enabled, loop, pool
        self._state, self._snapshot, self._emit, self._on_filed = state, snapshot, emit, on_filed
        self._filer = WorkerDeathFiler(lambda draft: filer.file("worker", draft))
        self._gathered: dict[object, WorkerEnded] = {}
        self._run: Run | None = None
        self._settled: collections.deque[int] = collections.deque(maxlen=_MOST_REMEMBERED)
        self._signalled: collections.deque[tuple[int, str | None]] = collections.deque(
            maxlen=_MOST_REMEMBERED
        )

    def close(self) -> None:
        self._gathered = {}

    def on_signalled(self, pid: int, signal: str | None) -> None:
        self._signalled.append((pid, signal))

    def on_ended(self, ended: WorkerEnded) -> None:
        if not may_be_a_death(ended) or ended.pid in self._settled:
            return
        state = self._state
        # An interrupt reaches the workers too, and a shutdown ends them.
        started = state.cells.current.start if state.cells.current else 0
        is_interrupted = state.interrupted_at > max(time.time() - _INTERRUPT_SECONDS, started)
        is_stopping = is_interrupted or state.asked_to_end
        if is_stopping and ended.exit.signal not in CRASHES and ended.seen_as != "loss":
            return
        if not self._gathered:
            self._run = self._cell_at_fault()
            self._loop.later(0 if state.asked_to_end else _GATHER_SECONDS, self.flush)
        known = self._gathered.get(ended.pid)
        if not known or _BEST_FIRST.index(ended.seen_as) < _BEST_FIRST.index(known.seen_as):
            self._gathered[ended.pid or object()] = ended
        self._emit(CellLostWorker(self._run.number if self._run else None))

    def flush(self) -> None:
        gathered, self._gathered = list(self._gathered.values()), {}
        if not gathered:
            return
        self._settled += (each.pid for each in gathered if each.pid)
        run, dumps = self._run, self._state.worker_dumps
        deaths = [each for each in gathered if self._is_enabled and not self._was_meant(each)]
        deaths.sort(key=lambda each: (not each.blocks_cell, _BEST_FIRST.index(each.seen_as)))
        if run and any(each.blocks_cell for each in deaths):
            self._emit(CellLostWorker(run.number, waits_for_ever=True))
        snapshot = self._snapshot()

        def file() -> None:
            self._filer.file(snapshot, run, deaths, dumps)
            for each in gathered:
                if dumps and each.pid and each not in deaths:
                    take_dump(dumps, each.pid)

        self._pool.run(file)
        if deaths:
            self._on_filed()

    def _was_meant(self, ended: WorkerEnded) -> bool:
        """Return whether the user or the kernel meant to end this worker.

        The probe leaves out the status of a worker that the kernel signalled, but the sampler still
        sees the process. A pool's worker has the same exit code after an interrupt as after a
        fault, so we ask whether its cell was interrupted.
        """
        if ended.seen_as != "status":
            return (ended.pid, ended.exit.signal) in self._signalled
        if ended.exit.signal:
            return False
        # Its status may be collected only when a later cell starts a process.
        runs, pid = self._state.cells.runs(), ended.pid or 0
        return any(
            run.interrupted and (not later or run.newest_thread < pid <= later.newest_thread)
            for run, later in itertools.zip_longest(runs, runs[1:])
        )

    def _cell_at_fault(self) -> Run | None:
        """Return the running cell, or one that just ended: a pool may fail the cell first."""
        cells = self._state.cells
        last = cells.last
        is_late = last and last.end and time.time() - last.end < _LATE_SECONDS
        return cells.current or (last if is_late else None)
