"""This module records that a kernel started, and that cells ran, with the packages installed."""

import asyncio
import math

from ...incidents.store.environments import EnvironmentStore, checksum
from ...model import Runtime
from ...system.installs.changes import versions_of
from ...system.installs.inventory import inventory
from ..concurrency.loop import MonitorLoop
from ..concurrency.thread_pool import ThreadPool
from ..state.cell_log import Run
from ..state.kernel_state import KernelState

_GATHER_SECONDS = 2
_MOST_CELLS = 2000


class WorkingRecorder:
    """The recorder gathers cells on the monitor's loop, and writes on the pool's one thread."""

    def __init__(
        self,
        loop: MonitorLoop,
        pool: ThreadPool,
        state: KernelState,
        store: EnvironmentStore,
        with_cells: bool,
    ) -> None:
        self._store = store
        self._loop, self._pool, self._state, self._with_cells = loop, pool, state, with_cells
        self._seen: set[int] = set()
        self._waiting: dict[int, float] = {}  # when each cell ended
        self._timer: asyncio.TimerHandle | None = None
        self._versions: dict[str, str] | None = None  # that the kernel may have loaded
        self._replaced_at, self._was_ready = math.inf, False

    def on_ready(self) -> None:
        if not self._was_ready:
            self._was_ready = True
            self._write()

    def on_cell_finished(self, run: Run) -> None:
        if run.failed or not self._with_cells or len(self._seen) >= _MOST_CELLS:
            return
        if (cell := checksum(run.source)) not in self._seen:
            self._seen.add(cell)
            self._waiting[cell] = run.end or 0
            self._timer = self._timer or self._loop.later(_GATHER_SECONDS, self.flush)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
            self._write()

    def _write(self) -> None:
        runtime, cells, self._waiting = self._state.runtime, self._waiting, {}
        started = self._state.launch.time
        if runtime.prefix:
            self._pool.run(lambda: self._note(runtime, started, cells))

    def _note(self, runtime: Runtime, started: float, cells: dict[int, float]) -> None:
        """A kernel keeps what it has loaded, so it proves nothing of a package replaced since."""
        packages, before = inventory(runtime), self._versions
        now = versions_of(packages)
        if before is None and any(each.time > started for each in packages):
            self._replaced_at = started
        before = before or now
        if replaced := {name for name in before if now.get(name) != before[name]}:
            times = (each.time for each in packages if each.name in replaced)
            self._replaced_at = min(self._replaced_at, min(times, default=started))
        is_first, self._versions = self._versions is None, before
        earlier = [cell for cell, end in cells.items() if end < self._replaced_at]
        if earlier or (is_first and self._replaced_at == math.inf):
            # A package that is merely new was loaded afresh, if at all.
            versions = now if self._replaced_at == math.inf else before
            self._store.note_working(runtime.prefix or "", versions, earlier)
