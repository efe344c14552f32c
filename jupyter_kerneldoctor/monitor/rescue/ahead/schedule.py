"""This module decides whether a kernel that is heading for its limit is worth saving again."""

import math
from dataclasses import dataclass

from ....system.memory.headroom import Headroom

_MOST_OF_THE_TIME = 0.05
_LONG_JOB_SECONDS = 300
_SAME_RISE_SECONDS = 2
_SAVES_IN_A_ROW = 3


@dataclass(frozen=True)
class Work:
    """This says how far a kernel has come."""

    run: int  # the latest cell's number
    source: int  # its hash
    is_running: bool


class Schedule:
    def __init__(self) -> None:
        self._saved: Work | None = None
        self._ended_at, self._rest = -math.inf, 0.0
        self._allowance = float(_SAVES_IN_A_ROW)
        self._known_room = self._trough = (
            math.inf
        )  # The kernel has been saved or has survived here.

    def note_room(self, now: Headroom) -> None:
        self._trough = min(self._trough, now.room)
        if now.room > self._trough + now.wanted / 4:
            self._known_room = min(self._known_room, self._trough)

    def is_due(self, work: Work, room: int, moment: float) -> bool:
        if self._saved is None:
            return True
        waited, is_same_run = moment - self._ended_at, work.run == self._saved.run
        if is_same_run and not self._saved.is_running:
            return False
        if 0 < room < self._known_room / 2 and (waited > _SAME_RISE_SECONDS or not is_same_run):
            return True
        if work.source == self._saved.source:  # It is one job, which lives near its limit.
            return waited > max(self._rest, _LONG_JOB_SECONDS * is_same_run)
        return self._allowance_at(moment) >= 1

    def note_save(self, work: Work, room: int, began: float, ended: float) -> None:
        self._allowance = max(self._allowance_at(began) - 1, 0)
        self._saved, self._ended_at = work, ended
        self._rest = (ended - began) / _MOST_OF_THE_TIME
        self._known_room = self._trough = min(self._known_room, room)

    def _allowance_at(self, moment: float) -> float:
        earned = (moment - self._ended_at) / self._rest if self._rest else 0
        return min(self._allowance + earned, _SAVES_IN_A_ROW)
