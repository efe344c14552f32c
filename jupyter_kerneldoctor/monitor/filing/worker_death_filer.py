"""This module files dead workers, as one incident if they died alike. It is not thread-safe."""

import collections
from collections.abc import Callable, Sequence

from ...diagnosis.parsing.commands import program_in
from ...incidents.draft import IncidentDraft
from ...incidents.manager import IncidentHandle
from ..evidence.workers import draft_worker_death
from ..sources.dead_workers import take_dump
from ..state.cell_log import Run
from ..state.events import WorkerEnded
from ..state.snapshot import Snapshot

_MOST_FOR_A_CELL = 5
_SAME_KILL_SECONDS = 5


class WorkerDeathFiler:
    def __init__(self, file: Callable[[IncidentDraft], IncidentHandle]) -> None:
        self._file = file
        self._cell: int | None = None
        self._handles: dict[object, IncidentHandle] = {}  # for that cell, by what is alike
        self._last_kill = 0.0, False  # when, and whether it was seen indirectly

    def file(
        self, snapshot: Snapshot, run: Run | None, deaths: Sequence[WorkerEnded], dumps: str | None
    ) -> None:
        cell = run or next(reversed(snapshot.runs), None)
        if (number := cell.number if cell else None) != self._cell:
            self._cell, self._handles = number, {}
        repeats: collections.Counter[IncidentHandle] = collections.Counter()
        for ended in deaths:
            dump = take_dump(dumps, ended.pid) if dumps and ended.pid else None
            if self._is_told_again(ended, snapshot.time):
                continue
            alike = (ended.exit.signal or ended.exit.code, program_in(ended.command))
            if len(self._handles) >= _MOST_FOR_A_CELL and alike not in self._handles:
                alike = next(reversed(self._handles))  # type: ignore[assignment]
            if alike in self._handles:
                repeats[self._handles[alike]] += 1
            elif draft := draft_worker_death(snapshot, run, ended, dump):
                self._handles[alike] = self._file(draft)
            if alike in self._handles and ended.exit.signal == "SIGKILL":
                self._last_kill = snapshot.time, _is_indirect(ended)
        for handle, count in repeats.items():
            handle.count_more(count)

    def _is_told_again(self, ended: WorkerEnded, now: float) -> bool:
        """Return whether this kill was seen already, as a lost process or as its shell's status."""
        time, was_indirect = self._last_kill
        is_recent = ended.exit.signal == "SIGKILL" and now - time < _SAME_KILL_SECONDS
        return is_recent and (was_indirect or _is_indirect(ended))


def _is_indirect(ended: WorkerEnded) -> bool:
    return ended.seen_as in ("shell", "loss")
