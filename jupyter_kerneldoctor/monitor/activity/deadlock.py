"""This module notices a cell that nothing can release. It only reads /proc, and asks the probe a
question."""

import time

from ...system.linux.waits import Wait, read_wait
from ...system.process_family import Family, is_background
from ..state.snapshot import Snapshot
from .sampling import StackRequests
from .sentence import waits_for_workers
from .thread_roles import by_system_id, cell_thread, is_jupyter_thread

_ANSWER_SECONDS = 0.3


class DeadlockChecker:
    """A checker follows one run of a cell. Only one thread may use it at a time."""

    def __init__(self, snapshot: Snapshot, pid: int, ask: StackRequests) -> None:
        self._snapshot, self._pid, self._ask = snapshot, pid, ask
        self._thread: int | None = None
        self._is_jupyter_thread: dict[int, bool] = {}
        self._blockage: frozenset[Wait] = frozenset()
        self._since = 0.0

    def seconds_blocked(self) -> float | None:
        """Return how long every check has found the same threads in the same waits."""
        blockage = self._find()
        if blockage != self._blockage:
            self._blockage, self._since = blockage, time.monotonic()
        return time.monotonic() - self._since if blockage else None

    def will_alarm_ring(self) -> bool:
        told = self._ask.threads(_ANSWER_SECONDS) or ()
        return any(each.has_alarm and self._thread == self._pid for each in told)

    def _find(self) -> frozenset[Wait]:
        self._thread = self._thread or cell_thread(self._snapshot, self._pid)
        own, family = read_wait(self._pid, self._thread), Family(self._pid)
        if own is None or own.call is None:
            return frozenset()
        if family.is_closed(family.kernel, own) and self._is_deadlocked(family):
            return frozenset() if family.kernel.awaits_gil(own) else frozenset([own])
        # A pool that polls for its results would wait for such a worker for ever, too.
        locked = frozenset(worker.waits[0] for worker in family.self_locked_forks())
        return locked if locked and self._awaits_workers(family) else frozenset()

    def _is_deadlocked(self, family: Family) -> bool:
        unknown = []
        for wait in family.open_waits():
            if wait.pid != self._pid or self._is_jupyter_thread.get(wait.thread) is False:
                return False
            unknown += [] if wait.thread in self._is_jupyter_thread else [wait.thread]
        if unknown:
            told = by_system_id(self._ask.threads(_ANSWER_SECONDS) or (), family.kernel)
            living = {wait.thread for wait in family.kernel.waits if not is_background(wait)}
            self._is_jupyter_thread = {
                id: is_jupyter_thread(
                    self._snapshot, self._pid, id, told[id].frames if id in told else ()
                )
                for id in living
            }
        return all(self._is_jupyter_thread.get(thread) for thread in unknown)

    def _awaits_workers(self, family: Family) -> bool:
        told = by_system_id(self._ask.threads(_ANSWER_SECONDS) or (), family.kernel)
        stack = told[self._thread].frames if self._thread in told else ()
        return waits_for_workers(stack)
