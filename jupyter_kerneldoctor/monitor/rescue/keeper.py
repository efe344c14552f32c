"""This module owns the copies, at most one for each kernel, and decides how long each stays. It
runs on the monitor's loop."""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ...config import KernelDoctor
from ...incidents import rescue_reasons
from ...incidents.manager import IncidentManager
from ...incidents.store.holder import this_holder
from ...model import Rescue
from ...serial import Json, to_json
from ...system.memory.alarm import seconds_to_limit
from ...system.memory.track import MemoryTrack
from ..concurrency.loop import MonitorLoop
from ..concurrency.thread_pool import ThreadPool
from ..state.cell_log import Run
from ..state.kernel_state import KernelState
from .copier import Copier
from .copy import AskProbe, Copy, NoCopy

MOST_LISTED = 1000
# A full host is normal, and its OOM killer takes a copy first. A cgroup's may take everything.
_PRESSING = {"cgroup-v2": 0.8, "cgroup-v1": 0.8, "MEM_LIMIT": 0.8, "host": 0.95}
_SOON_FROM, _SOON_SECONDS = 0.5, 0.5
_MUCH_MORE, _WORTH_KEEPING_BYTES = 10, 8 << 20


class Life(NamedTuple):
    """A rescue needs these two things of a kernel process."""

    state: KernelState
    ask_probe: AskProbe


@dataclass(eq=False)
class Kept:
    copy: Copy
    kernel_id: str
    life_id: str
    runs: tuple[Run, ...]
    incident_id: str | None = None  # None for a restart
    # The thread of a restore sets these three, and has the copy to itself meanwhile.
    progress: tuple[int, str | None] | None = None  # how many were begun, and the latest
    interrupted: list[str] = field(default_factory=list)
    restored_at: str | None = None
    dropped_for: str | None = None
    timers: list[asyncio.TimerHandle] = field(default_factory=list)
    has_new_work: bool = False

    def rescue(self) -> Rescue:
        variables = sorted(self.copy.variables, key=lambda each: -each.size)
        listed = tuple(replace(each, name=each.name[:200]) for each in variables[:MOST_LISTED])
        count, size = len(variables), self.copy.size
        return Rescue("available", None, listed, count, size, restored_at=self.restored_at)


class CopyKeeper:
    def __init__(
        self,
        settings: KernelDoctor,
        loop: MonitorLoop,
        incidents: IncidentManager,
        writing: ThreadPool,
        wants_copies: bool,
    ) -> None:
        """`writing` has one thread, so that the states of a rescue are stored in order."""
        self._settings, self._loop, self._incidents = settings, loop, incidents
        self._writing = writing
        self._kept: dict[str, Kept] = {}
        self._wants_copies = wants_copies

    @property
    def refusal(self) -> str | None:
        if not self._settings.rescue:
            return rescue_reasons.TURNED_OFF
        return None if self._wants_copies else rescue_reasons.IN_BATCH

    @property
    def memory(self) -> int:
        return sum(kept.copy.memory for kept in self._kept.values())

    def copier(self, state: KernelState, ask: AskProbe) -> Copier | None:
        if not (sys.platform == "linux" and state.has_probe and state.pid):
            return None
        fraction, limit = self._settings.rescue_memory_fraction, state.launch.memory_limit_variable
        return Copier(state.pid, ask, fraction, limit, self.refusal)

    def of(self, kernel_id: str) -> Kept | None:
        return self._kept.get(kernel_id)

    def check_room(self, kernel_id: str, life_id: str) -> None:
        """Raise NoCopy if a copy of this life would push out variables that it does not have."""
        if (earlier := self.of(kernel_id)) and earlier.life_id != life_id:
            raise NoCopy(rescue_reasons.RESTART_WOULD_DISCARD)

    def keep(self, new: Kept) -> "Future[object]":
        """Keep a copy, or raise NoCopy. The future is done once its incident says so."""
        if new.incident_id is None:
            self.check_room(new.kernel_id, new.life_id)
        earlier = self.of(new.kernel_id)
        if earlier and _outweighs(earlier, new):
            raise NoCopy(rescue_reasons.EARLIER_KEPT)
        self.drop(new.kernel_id, rescue_reasons.REPLACED)
        self._kept[new.kernel_id] = new
        self._watch_link(new)
        self._drop_later(new, 3600 * self._settings.rescue_hours, rescue_reasons.after_age)
        return self._store_available(new)

    def store(self, incident_id: str | None, rescue: Rescue) -> "Future[object]":
        changes = {"rescue": to_json(rescue)}
        return self._writing.run(
            lambda: incident_id and self._incidents.update(incident_id, changes)
        )

    def drop(self, kernel_id: str, reason: str) -> "Future[object] | None":
        if kept := self.of(kernel_id):
            kept.dropped_for = reason
            return self._let_go(kept, replace(kept.rescue(), state="dropped", reason=reason))
        return None

    def drop_unless(self, is_wanted: Callable[[Kept], bool], reason: str) -> None:
        for kept in list(self._kept.values()):
            if not is_wanted(kept):
                self.drop(kept.kernel_id, reason)

    def begin_restore(self, kernel_id: str, incident_id: str | None) -> Kept:
        kept = self.of(kernel_id)
        if kept is None or incident_id not in (None, kept.incident_id):
            raise NoCopy(rescue_reasons.NOTHING_KEPT)
        if kept.progress:
            raise NoCopy(rescue_reasons.BEING_RESTORED)
        kept.progress = (0, None)
        return kept

    def end_restore(self, kept: Kept, restored: Rescue | None) -> "Future[object] | None":
        """Without `restored`, the copy stays for another try."""
        kept.progress = None
        if kept is not self.of(kept.kernel_id):
            return self.store(kept.incident_id, restored) if restored else None
        kept.copy.rest()
        return self._let_go(kept, restored) if restored else self._store_available(kept)

    def on_cell_started(self, kernel_id: str, life_id: str) -> None:
        kept = self._kept.get(kernel_id)
        if kept and kept.life_id != life_id and not kept.has_new_work:
            kept.has_new_work = True
            self._drop_later(
                kept, 60 * self._settings.rescue_minutes, rescue_reasons.after_new_work
            )

    def on_reading(self, track: MemoryTrack) -> None:
        """Drop the largest copy if this reading of a living kernel shows that memory is short."""
        if not (self._kept and track.latest and track.latest.limit.source in _PRESSING):
            return
        limit = track.latest.limit
        is_soon = limit.pressure >= _SOON_FROM and seconds_to_limit(track, 0.3) < _SOON_SECONDS
        if is_soon or limit.pressure >= _PRESSING[limit.source]:
            # A restore takes memory, and is about to free as much.
            idle = [kept for kept in self._kept.values() if not kept.progress]
            if largest := max(idle, key=lambda kept: kept.copy.memory, default=None):
                self.drop(largest.kernel_id, rescue_reasons.PRESSURE)

    def statuses(self) -> dict[str, Json]:
        return {kernel_id: _status(kept) for kernel_id, kept in self._kept.items()}

    def _store_available(self, kept: Kept) -> "Future[object]":
        return self.store(kept.incident_id, replace(kept.rescue(), holder=this_holder()))

    def _watch_link(self, kept: Kept) -> None:
        """Drop the copy when its link becomes readable, which only its end can cause."""
        self._loop.when_readable(
            kept.copy.link.fileno(), lambda: self.drop(kept.kernel_id, rescue_reasons.KILLED)
        )

    def _drop_later(self, kept: Kept, seconds: float, reason: Callable[[float], str]) -> None:
        def drop() -> None:
            if kept.progress:
                kept.timers.append(self._loop.later(1, drop))
            else:
                self.drop(kept.kernel_id, reason(seconds))

        kept.timers.append(self._loop.later(seconds, drop))

    def _let_go(self, kept: Kept, rescue: Rescue) -> "Future[object]":
        del self._kept[kept.kernel_id]
        for timer in kept.timers:
            timer.cancel()
        kept.timers.clear()
        self._loop.ignore(kept.copy.link.fileno())
        kept.copy.end()
        return self.store(kept.incident_id, rescue)


def _outweighs(earlier: Kept, new: Kept) -> bool:
    """Running the fatal cell once more must not cost the hours of work before the first crash."""
    is_much_more = earlier.copy.size > max(_MUCH_MORE * new.copy.size, _WORTH_KEEPING_BYTES)
    return bool(earlier.progress) or is_much_more or not new.copy.has_data


def _status(kept: Kept) -> Json:
    copy, progress = kept.copy, kept.progress
    return {
        "incident": kept.incident_id,
        "pid": copy.pid,
        "memory": copy.memory,
        "count": len(copy.variables),
        "size": copy.size,
        "restoring": progress and {"begun": progress[0], "name": progress[1]},
    }
