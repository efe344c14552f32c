"""This module decides when to warn, when to interrupt, and how soon to sample again."""

import math
from typing import Literal

from .track import MemoryTrack

IDLE_SECONDS = 2.0
_BUSY_SECONDS = 0.25
_NEW_CELL_SECONDS = 0.1
_URGENT_SECONDS = 0.05

_WARN_SECONDS_AHEAD = 10
_TREND_MATTERS_FROM = 0.6
_GUARD_FROM = 0.94
_GUARD_SECONDS_AHEAD = 0.4
_SMALLEST_PART = 0.05
_EPISODE_ENDS_AFTER_DROP = 0.1
_NOISE_BYTES = 64 * 1024


def seconds_to_limit(track: MemoryTrack, over_seconds: float = 3) -> float:
    latest, rate = track.latest, track.rate(over_seconds)
    return max(latest.limit.room, 0) / rate if latest and rate > 0 else math.inf


def is_urgent(track: MemoryTrack) -> bool:
    """Return whether memory is growing near the limit, or fast towards it."""
    latest = track.latest
    near = latest is not None and latest.limit.pressure >= 0.75 and track.rate() > _NOISE_BYTES
    return near or seconds_to_limit(track, 0.5) < 3 * _WARN_SECONDS_AHEAD


def is_in_danger(track: MemoryTrack) -> bool:
    latest = track.latest
    return latest is not None and (
        latest.limit.pressure >= _TREND_MATTERS_FROM
        or track.largest_reservation.used > latest.limit.room
    )


def next_interval(track: MemoryTrack, cell_age: float | None) -> float:
    if is_urgent(track):
        return _URGENT_SECONDS
    if cell_age is None:
        return _BUSY_SECONDS if track.last_step() > 1 << 20 else IDLE_SECONDS
    # One allocation at the top of a cell can end it within half a second.
    return _NEW_CELL_SECONDS if cell_age < 2 else _BUSY_SECONDS


class Alarm:
    """An alarm warns once each time that one kernel comes near its limit."""

    def __init__(self, warn_from: float) -> None:
        self._warn_from = warn_from
        self._episode_peak: int | None = None
        self._interrupted: int | None = None

    def end_episode(self) -> None:
        """The user has acted on the warning, so the next cell that grows deserves its own."""
        self._episode_peak = None

    def begin_episode(self, track: MemoryTrack) -> bool:
        """Return whether a warning is still to be given, for a danger that was seen elsewhere."""
        is_new = self._episode_peak is None and track.latest is not None
        if is_new and track.latest:
            self._episode_peak = track.latest.limit.used
        return is_new

    def check(
        self, track: MemoryTrack, guarded_cell: int | None
    ) -> Literal["warn", "interrupt"] | None:
        """`guarded_cell` is the running cell's number, if the guard is on."""
        if not (latest := track.latest):
            return None
        limit, used = latest.limit, latest.usage.total
        if self._episode_peak is not None:
            self._episode_peak = max(self._episode_peak, limit.used)
            drop = (self._episode_peak - limit.used) / limit.size
            if drop >= _EPISODE_ENDS_AFTER_DROP and limit.pressure < self._warn_from:
                self._episode_peak = None
        # Of the kernels under one limit, only one that grows, and matters, hears of it.
        if track.last_step() < _NOISE_BYTES or used < _SMALLEST_PART * limit.size:
            return None
        trend_matters = limit.pressure >= _TREND_MATTERS_FROM
        if guarded_cell is not None and guarded_cell != self._interrupted:
            imminent = seconds_to_limit(track, 0.3) < _GUARD_SECONDS_AHEAD
            if limit.pressure >= _GUARD_FROM or (trend_matters and imminent):
                self._interrupted, self._episode_peak = guarded_cell, limit.used
                return "interrupt"
        soon = trend_matters and seconds_to_limit(track) < _WARN_SECONDS_AHEAD
        if self._episode_peak is None and (limit.pressure >= self._warn_from or soon):
            self._episode_peak = limit.used
            return "warn"
        return None
