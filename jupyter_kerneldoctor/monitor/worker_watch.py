"""Gathers the ends of a kernel's workers, on the owner's thread, and has the deaths filed."""

import collections
import itertools
import time
from typing import TYPE_CHECKING

from .cells import Run
from .events import WorkerEnded
from .evidence.workers import CRASHES, may_be_a_death
from .filing import Filing
from .services import Services
from .sources.dead_workers import take_dump
from .worker_filing import WorkerFiling

if TYPE_CHECKING:
    from .watcher import KernelWatcher

_GATHER_SECONDS = 0.25  # for its last words, its like, and a fuller account of the same death
_LATE_SECONDS = 2
_INTERRUPT_SECONDS = 5
_MOST_REMEMBERED = 2000
_BEST_FIRST = ("status", "zombie", "dump", "shell", "loss")


class WorkerWatch:
    def __init__(self, services: Services, kernel: "KernelWatcher", filing: Filing) -> None:
        self._services, self._kernel, self._state = services, kernel, kernel.state
        self._filing = WorkerFiling(lambda draft: filing.file("worker", draft))
        self._gathered: dict[object, WorkerEnded] = {}
        self._run: Run | None = None
        self._settled: collections.deque[int] = collections.deque(maxlen=_MOST_REMEMBERED)
        self._signalled: collections.deque[tuple[int, str | None]] = collections.deque(
            maxlen=_MOST_REMEMBERED
        )
        self.cell_that_lost_one: int | None = None  # by its number
        self.cell_said_to_wait: int | None = None  # for ever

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
            self._services.owner.later(0 if state.asked_to_end else _GATHER_SECONDS, self.flush)
        known = self._gathered.get(ended.pid)
        if not known or _BEST_FIRST.index(ended.seen_as) < _BEST_FIRST.index(known.seen_as):
            self._gathered[ended.pid or object()] = ended
        self.cell_that_lost_one = self._run.number if self._run else None

    def flush(self) -> None:
        gathered, self._gathered = list(self._gathered.values()), {}
        if not gathered or self._kernel.closed.done():
            return
        self._settled += (each.pid for each in gathered if each.pid)
        run, dumps = self._run, self._state.worker_dumps
        is_on = self._services.settings.worker_deaths
        deaths = [each for each in gathered if is_on and not self._was_meant(each)]
        deaths.sort(key=lambda each: (not each.blocks_cell, _BEST_FIRST.index(each.seen_as)))
        if run and any(each.blocks_cell for each in deaths):
            self.cell_said_to_wait = run.number
        snapshot = self._kernel.snapshot()

        def file() -> None:
            self._filing.file(snapshot, run, deaths, dumps)
            for each in gathered:
                if dumps and each.pid and each not in deaths:
                    take_dump(dumps, each.pid)

        self._services.warnings.run(file)

    def _was_meant(self, ended: WorkerEnded) -> bool:
        """The probe leaves out such a status, but cannot hide the process. A pool's worker ends
        with the same code on an interrupt as on a fault, and its cell tells them apart."""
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
        """A pool may fail the cell first, and only then ask how its worker ended."""
        cells = self._state.cells
        last = cells.last
        is_late = last and last.end and time.time() - last.end < _LATE_SECONDS
        return cells.current or (last if is_late else None)
