"""This module decides whether a kernel that is heading for its limit is worth saving again."""

import math
from dataclasses import dataclass

from ....system.memory.headroom import Headroom

# Pauses must stay under a twentieth of the time, even if a save takes half as long again.
_SHARE_OF_THE_TIME = 1 / 30
_LONG_CELL_SECONDS = 300
_SAME_RISE_SECONDS, _SHORT_REST_SECONDS = 2, 3


@dataclass(frozen=True)
class Work:
    """This says how far a kernel has come."""

    run: int  # the latest cell's number
    is_running: bool
    asks_too_much: bool = False  # That cell has reserved more than there is room for.


class Schedule:
    def __init__(self) -> None:
        self._saved: Work | None = None
        self._has_asked_too_much = False
        self._ended_at = self._rests_until = -math.inf
        # A kernel may live beyond a limit that nothing enforces, so the hard one counts by itself.
        self._room, self._hard_room = _KnownRoom(), _KnownRoom()

    def note_room(self, now: Headroom) -> None:
        self._room.note(now.room, now.wanted)
        self._hard_room.note(now.hard_room, now.wanted)

    def is_due(self, work: Work, now: Headroom, moment: float) -> bool:
        if self._saved is None:
            return True
        waited, is_same_run = moment - self._ended_at, work.run == self._saved.run
        if is_same_run and not self._saved.is_running:
            return False
        # This counts once, since some libraries reserve memory that they never touch.
        if work.asks_too_much and not (is_same_run or self._has_asked_too_much):
            return True
        is_closer = self._room.has_halved(now.room) or self._hard_room.has_halved(now.hard_room)
        if is_closer and (waited > _SAME_RISE_SECONDS or not is_same_run):
            return True
        return self.has_rested(moment) and (waited > _LONG_CELL_SECONDS or not is_same_run)

    def is_due_before_time_limit(self, work: Work, moment: float) -> bool:
        """These saves pause nothing, so each cell that begins or ends can have one."""
        return work != self._saved and moment - self._ended_at > _SHORT_REST_SECONDS

    def has_rested(self, moment: float) -> bool:
        return moment >= self._rests_until

    def note_save(self, work: Work, now: Headroom, began: float, ended: float) -> None:
        self._saved, self._ended_at = work, ended
        self._has_asked_too_much |= work.asks_too_much
        self._rests_until = max(self._rests_until, began) + (ended - began) / _SHARE_OF_THE_TIME
        self._room.note_save(now.room)
        self._hard_room.note_save(now.hard_room)


class _KnownRoom:
    """This is the least room at which a kernel has been saved, or from which it has come back."""

    def __init__(self) -> None:
        self._known = self._trough = math.inf

    def note(self, room: int, wanted: float) -> None:
        self._trough = min(self._trough, room)
        if room > self._trough + wanted / 4:
            self._known = min(self._known, self._trough)

    def note_save(self, room: int) -> None:
        self._known = self._trough = min(self._known, room)

    def has_halved(self, room: int) -> bool:
        return self._known > 0 and room < self._known / 2
