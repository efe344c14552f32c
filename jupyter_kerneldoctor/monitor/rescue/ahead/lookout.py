"""A `Lookout` follows the room under one set of limits, and begins an episode when the room or the
job's time runs short. Its own thread looks more often as the room shrinks, and ends with its last
kernel."""

import math
import os
import threading
import time
from collections.abc import Callable

from ....containment import start_thread
from ....system.memory.brink import Stillness, is_at_brink
from ....system.memory.cgroups import Cgroup
from ....system.memory.headroom import Headroom, Lateness, Trend, read_headroom
from ....system.memory.usage import descendants, size_alone
from ...concurrency.quick_turns import set_urgent
from .episode import Episode, room_for_fork
from .precaution import Observed, Precaution

_FASTEST_BYTES_A_SECOND = 8 << 30
_SHORTEST_SECONDS, _IDLE_SECONDS, _LONGEST_SECONDS = 0.005, 1, 5
_LEAD_SECONDS = 0.15
_SMALLEST_PART, _SMALLEST_RISE = 0.05, 0.01  # of the limit
_USEFUL_SECONDS = 120
_URGENT_ROOMS = 2  # times the room that a save wants, a second from now

Limits = tuple[Cgroup | None, int | None]  # with MEM_LIMIT
OnReading = Callable[[Headroom, float], None]  # with the rate at which the room is going


class Lookouts:
    """Only the monitor's loop may call this."""

    def __init__(self, on_reading: OnReading, stillness: Stillness) -> None:
        self._on_reading, self._stillness = on_reading, stillness
        self._lookouts: dict[Limits, Lookout] = {}

    def update(self, kernel: Precaution, seen: Observed) -> None:
        limits = seen.cgroup, seen.declared_limit
        if kernel not in getattr(self._lookouts.get(limits), "kernels", ()):
            self.remove(kernel)
        if is_new := limits not in self._lookouts:
            self._lookouts[limits] = Lookout(limits, self._on_reading, self._stillness)
        lookout = self._lookouts[limits]
        lookout.update(kernel, seen)
        if is_new:
            start_thread("watching the room under a memory limit", lookout.run)

    def remove(self, kernel: Precaution) -> None:
        for limits, lookout in list(self._lookouts.items()):
            lookout.kernels = {
                each: seen for each, seen in lookout.kernels.items() if each != kernel
            }
            if not lookout.kernels:
                self._lookouts.pop(limits).woken.set()


class Lookout:
    def __init__(self, limits: Limits, on_reading: OnReading, stillness: Stillness) -> None:
        self._on_reading, self._stillness = on_reading, stillness
        self._cgroup, self._declared = limits
        self._kills_all = False  # This is read ahead, since no file may be read at the brink.
        self.kernels: dict[Precaution, Observed] = {}  # The loop replaces this, never changes it.
        self.woken = threading.Event()
        self._trend, self._lateness, self._is_dozing = Trend(), Lateness(), False
        self._first_sizes: dict[int, int] = {}  # of workers
        self._most_room, self._danger_at = -math.inf, 0.0

    def update(self, kernel: Precaution, seen: Observed) -> None:
        self.kernels = {**self.kernels, kernel: seen}
        if seen.is_active and self._is_dozing:
            self.woken.set()

    def run(self) -> None:
        try:
            self._watch()
        finally:
            set_urgent(self, False)

    def _watch(self) -> None:
        self._kills_all = bool(self._cgroup and self._cgroup.kills_all())
        while self.kernels:
            self.woken.clear()
            now, rate = self._read()
            self._most_room = max(self._most_room, now.room)
            is_short = self._is_in_danger(now, rate)
            if is_short or any(seen.is_out_of_time for seen in self.kernels.values()):
                self._danger_at = time.monotonic()
                for_memory = is_short and self._most_room - now.room >= _SMALLEST_RISE * now.size
                if due := self._due(now, for_memory):
                    Episode(due, lambda: self.kernels, self._read, self._lateness, for_memory).run()
                    now, rate = self._read()
                    self._most_room = now.room
            elif time.monotonic() - self._danger_at > _USEFUL_SECONDS:
                for each in self.kernels:
                    # A kernel without a save would be saved again at once.
                    if each.has_save and each.schedule.has_rested(time.monotonic()):
                        start_thread("deleting a save", each.discard)
            self._rest(now, rate)

    def _is_in_danger(self, now: Headroom, rate: float) -> bool:
        lead = _LEAD_SECONDS + self._lateness.seconds
        return now.room < now.size / 2 and now.room - rate * lead < now.wanted

    def _due(self, now: Headroom, for_memory: bool) -> list[Precaution]:
        """Those that run come first, since the others lose nothing by waiting."""
        kernels = self.kernels
        due = [
            each
            for each, seen in kernels.items()
            if self._is_due(each, seen, now, for_memory)
            # A fork that is still there at the kill keeps the memory, and Linux may kill again.
            if now.hard_room > room_for_fork(seen.used) * (1 + each.has_save)
        ]
        return sorted(due, key=lambda each: not kernels[each].is_active)

    def _is_due(self, kernel: Precaution, seen: Observed, now: Headroom, for_memory: bool) -> bool:
        schedule, work, moment = kernel.schedule, seen.work, time.monotonic()
        if not work or kernel.is_closed or kernel.forker:
            return False
        if seen.is_out_of_time and schedule.is_due_before_time_limit(work, moment):
            return True
        return for_memory and schedule.is_due(work, now, moment) and self._is_at_risk(seen, now)

    def _is_at_risk(self, seen: Observed, now: Headroom) -> bool:
        is_large = seen.used >= _SMALLEST_PART * now.size
        return seen.is_active or is_large or self._kills_all

    def _rest(self, now: Headroom, rate: float) -> None:
        seconds = (now.room - now.wanted) / _FASTEST_BYTES_A_SECOND - _LEAD_SECONDS / 2
        self._is_dozing = seconds < _IDLE_SECONDS  # Set first, so that no update is missed.
        if any(seen.is_active for seen in self.kernels.values()) or rate > now.size / 100:
            self._is_dozing = False
        least = _IDLE_SECONDS if self._is_dozing else _SHORTEST_SECONDS
        if is_at_brink(now, rate) and self._cgroup and not self._kills_all:
            self._stillness.begin()
            self._is_dozing, least = False, self._stillness.seconds_left
        self._lateness.expect_in(seconds := min(max(seconds, least), _LONGEST_SECONDS))
        self.woken.wait(seconds)

    def _read(self) -> tuple[Headroom, float]:
        now = read_headroom(self._cgroup, self._declared, self._declared_use)
        for each in self.kernels:
            each.schedule.note_room(now)
        rate = self._trend.rate_with(now)
        self._lateness.note_reading()
        is_active = any(seen.is_active for seen in self.kernels.values())
        set_urgent(self, is_active and now.room - rate < _URGENT_ROOMS * now.wanted)
        self._on_reading(now, rate)
        return now, rate

    def _declared_use(self) -> int:
        """MEM_LIMIT covers this process and all its kernels. Dividing the pages that workers share
        is too slow here, so each counts with what it has added."""
        total, earlier, self._first_sizes = size_alone(os.getpid()), self._first_sizes, {}
        for seen in self.kernels.values():
            own = family = size_alone(seen.pid) if seen.is_active else seen.used
            for worker in descendants(seen.pid) if seen.is_active else ():
                size = size_alone(worker)
                self._first_sizes[worker] = min(earlier.get(worker, own), size)
                family += size - self._first_sizes[worker]
            total += max(family, seen.used) if seen.workers else family
        return total
