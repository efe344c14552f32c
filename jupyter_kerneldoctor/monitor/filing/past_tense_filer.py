"""This module decides when what was said of a living kernel has stopped being true."""

from ...incidents import past_tense
from ...incidents.manager import IncidentManager
from ..concurrency.thread_pool import ThreadPool
from ..state.kernel_state import KernelState


class PastTenseFiler:
    def __init__(self, incidents: IncidentManager, pool: ThreadPool, state: KernelState) -> None:
        """`pool` is the one thread that files those incidents, so each is there to be changed."""
        self._incidents, self._pool, self._state = incidents, pool, state
        self._has_filed = self._is_closed = False
        self._running_then: set[int] = set()  # the cells that an incident may speak of

    def on_filed(self) -> None:
        """Call this after the pool has been given an incident to file or to settle."""
        self._has_filed = True
        if self._is_closed:
            self.close()
        else:
            self._reword()

    def on_cell_finished(self) -> None:
        if self._running_then - {run.number for run in self._state.cells.running.values()}:
            self._reword()

    def close(self) -> None:
        self._is_closed, incidents, launch = True, self._incidents, self._state.launch
        if self._has_filed:
            self._pool.run(lambda: past_tense.after_kernel(incidents, launch.kernel_id))
        if self._state.was_restored:
            self._pool.run(lambda: past_tense.after_restored_kernel(incidents, launch.life_id))

    def _reword(self) -> None:
        running, kernel_id = self._state.cells.running.values(), self._state.launch.kernel_id
        self._running_then = {run.number for run in running}
        counts = {run.execution_count for run in running}
        self._pool.run(lambda: past_tense.after_cell(self._incidents, kernel_id, counts))
