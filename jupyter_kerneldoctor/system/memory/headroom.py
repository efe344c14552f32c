"""This module reads how much more memory may be taken before something ends a kernel for it."""

import collections
import time
from collections.abc import Callable
from dataclasses import dataclass

from .cgroups import Cgroup
from .systems import machine_limit

_EARLYOOM_SHARE = 0.1
_WANTED_SHARE, _LEAST_WANTED, _MOST_WANTED = 0.15, 120 << 20, 1 << 30
_PAGE_TABLES_SHARE = 0.01  # for a few forks
_TREND_SECONDS = 0.05
_MOST_LATE_SECONDS, _HALF_LIFE_SECONDS = 0.3, 2


@dataclass(frozen=True)
class Headroom:
    size: int  # of the nearest limit
    room: int
    hard_room: int  # under the limits at which Linux itself kills

    @property
    def wanted(self) -> float:
        """A save should begin while there is still this much room."""
        least = min(_LEAST_WANTED, self.size / 4)
        share = min(max(_WANTED_SHARE * self.size, least), _MOST_WANTED)
        return share + _PAGE_TABLES_SHARE * self.size


def read_headroom(
    cgroup: Cgroup | None, declared: int | None, declared_use: Callable[[], int]
) -> Headroom:
    """`declared` is MEM_LIMIT. Each limit here is a size, with what counts against it."""
    machine, used = machine_limit()[1:]
    enforced = list(cgroup.limits()) if cgroup else []
    soft = [(machine, used + int(_EARLYOOM_SHARE * machine))]
    soft += cgroup.throttling_limits() if cgroup else ()
    if declared and all(declared < 0.99 * size for size, _ in enforced):
        soft.append((declared, declared_use()))
    hard_room = min(size - used for size, used in (*enforced, (machine, used)))
    all_limits = (Headroom(size, size - used, hard_room) for size, used in (*enforced, *soft))
    return min(all_limits, key=lambda each: each.room - each.wanted)


class Trend:
    def __init__(self) -> None:
        self._recent = collections.deque[tuple[float, Headroom]]()

    def rate_with(self, reading: Headroom) -> float:
        """Add a reading, and return how many bytes of room are going each second."""
        now, recent = time.monotonic(), self._recent
        if recent and recent[-1][1].size != reading.size:
            recent.clear()
        while len(recent) > 1 and now - recent[1][0] > _TREND_SECONDS:
            recent.popleft()
        # Growth that began within the window, or just after a fall, must not be averaged away.
        rates = [
            (each.room - reading.room) / max(now - at, _TREND_SECONDS / 4) for at, each in recent
        ]
        recent.append((now, reading))
        return max([0, *rates])


class Lateness:
    """On a busy machine the readings come late, and so would whatever is done about them."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._due_at = self._noted_at = time.monotonic()

    def expect_in(self, seconds: float) -> None:
        self._due_at = time.monotonic() + seconds

    def note_reading(self) -> None:
        now = time.monotonic()
        faded = self.seconds * 0.5 ** ((now - self._noted_at) / _HALF_LIFE_SECONDS)
        self.seconds = min(max(faded, now - self._due_at), _MOST_LATE_SECONDS)
        self._due_at = self._noted_at = now
