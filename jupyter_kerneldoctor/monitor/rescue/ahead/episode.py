"""In an *episode*, the kernels under one limit are saved in turn. Meanwhile this module watches the
room that is left: it pauses those who would use it up, and ends a save that would do so itself."""

import contextlib
import math
import os
import signal
import time
from collections.abc import Callable, Mapping, Sequence

from ....containment import start_thread
from ....system.linux.pause import Pause
from ....system.linux.procfs import number_after, read_text
from ....system.linux.threads import status_of
from ....system.memory.headroom import Headroom, Lateness
from ....system.memory.usage import children, descendants
from .precaution import Observed, Precaution

_LOOK_SECONDS, _REACTION_SECONDS, _FREEING_SECONDS = 0.003, 0.05, 0.05
_SETTLED_SECONDS = 0.5
_RESERVE_SHARE = 0.6  # of the room that was wanted at the start
_FORK_BYTES, _LAST_BYTES = 24 << 20, 12 << 20
_USUAL_BYTES_A_SECOND, _SLOWEST_BYTES_A_SECOND = 50 << 20, 5 << 20
_LONGEST_START_SECONDS = 60
_MOST_LOST_VARIABLES = 3


def room_for_fork(used: int) -> int:
    return _FORK_BYTES + used // 100


class Episode:
    def __init__(
        self,
        due: Sequence[Precaution],
        kernels: Callable[[], Mapping[Precaution, Observed]],
        read: Callable[[], tuple[Headroom, float]],
        lateness: Lateness,
        is_for_memory: bool,
    ) -> None:
        """`read` also gives the rate at which the room is going."""
        self._due, self._kernels, self._read, self._lateness = due, kernels, read, lateness
        self._is_for_memory = is_for_memory
        self._now, self._rate = read()
        self._bytes = sum(seen.used for each, seen in kernels().items() if each in due)
        self._pause = Pause()
        self._must_pause = self._is_over = False
        self._workers: dict[int, tuple[float, list[int]]] = {}  # by kernel, and good until when
        self._spared_at: dict[Precaution, int] = {}  # the room at the end of its grace
        self._lost_at: list[float] = []

    def run(self) -> None:
        deadline = time.monotonic() + _LONGEST_START_SECONDS + self._bytes / _SLOWEST_BYTES_A_SECOND
        saving = start_thread("saving variables ahead", self._save_all)
        try:
            while saving.is_alive() and time.monotonic() < deadline:
                self._must_pause = self._must_pause or self._would_run_out()
                self._pause_kernels()
                self._protect_last_room()
                saving.join(_LOOK_SECONDS)
                self._now, self._rate = self._read()
        finally:
            self._call_off()
            self._pause.keep_to(())
            for each in self._kernels():
                each.is_paused = False

    def _save_all(self) -> None:
        for each in self._due:
            seen, now, began = self._kernels().get(each), self._now, time.monotonic()
            if seen and seen.work and not (self._is_over or each.is_closed):
                at_pause = now.hard_room - max(now.room - _RESERVE_SHARE * now.wanted, 0)
                limit, room = (now.size, at_pause) if self._is_for_memory else (None, now.hard_room)
                try:
                    each.save(seen.pid, limit, max(int(room / 2), _LAST_BYTES))
                finally:
                    each.schedule.note_save(seen.work, self._now, began, time.monotonic())

    def _would_run_out(self) -> bool:
        now, rate, needed = self._now, self._rate, room_for_fork(self._bytes)
        seconds = 1 + self._bytes / _USUAL_BYTES_A_SECOND
        is_racing = rate > now.size / 200 and rate * seconds > now.room - needed
        reaction = _REACTION_SECONDS + 2 * self._lateness.seconds
        is_near = now.room - rate * reaction < _RESERVE_SHARE * now.wanted
        return (is_racing and is_near) or now.hard_room < needed + _LAST_BYTES

    def _pause_kernels(self) -> None:
        stopped: list[int] = []
        for each, seen in self._kernels().items() if self._must_pause else ():
            if seen.pid in self._pause and _is_asked_to_stop(seen.pid):
                each.spare()
            was_paused, forker = each.is_paused, each.forker
            if time.monotonic() < each.spared_until:
                self._spared_at[each] = self._now.room
            # After an interrupt, it is paused again only if it goes on growing.
            least_room = self._spared_at.get(each, math.inf) - self._now.wanted / 10
            is_spared = each.is_closed or self._now.room > least_room
            # An idle kernel may be given a cell, and we would hear of that too late.
            is_risky = seen.is_active or was_paused or self._now.hard_room < self._now.wanted
            each.is_paused = is_risky and not is_spared
            if each.is_paused:
                # A kernel whose turn has come cannot fork while it stands still.
                is_needed = forker is not None and forker.is_forking
                stopped += [seen.pid] * (not is_needed) + self._workers_of(seen)
                if seen.is_active and not was_paused:
                    each.on_pause()
        self._pause.keep_to(stopped)

    def _workers_of(self, seen: Observed) -> list[int]:
        """Finding them takes long while they run, so those that are known are stopped first."""
        now, pid = time.monotonic(), seen.pid
        if pid not in self._workers:
            self._workers[pid] = 0, [each for each in seen.workers if _is_child(each, pid)]
        elif now > self._workers[pid][0]:
            found = descendants(pid)
            is_settled = pid in self._pause and all(each in self._pause for each in found)
            self._workers[pid] = (
                now + (_SETTLED_SECONDS if is_settled else _REACTION_SECONDS),
                found,
            )
        return self._workers[pid][1]

    def _protect_last_room(self) -> None:
        """Give up the variable that is being written, and if that does not help, the whole save."""
        room, last = self._now.hard_room, _LAST_BYTES + self._bytes // 200
        if room >= last:
            return
        is_running = any(
            seen.is_active and not each.is_paused for each, seen in self._kernels().items()
        )
        if is_running or room < last / 2 or len(self._lost_at) > _MOST_LOST_VARIABLES:
            self._call_off()
        elif time.monotonic() - max(self._lost_at, default=0) > _FREEING_SECONDS:
            self._lost_at.append(time.monotonic())
            for forker in filter(None, (each.forker for each in self._due)):
                _kill_innermost(forker.child)

    def _call_off(self) -> None:
        self._is_over = True
        for forker in filter(None, (each.forker for each in self._due)):
            forker.call_off()


def _is_child(pid: int, parent: int) -> bool:
    """The id may have gone to another process since it was seen."""
    return number_after("\nPPid:", read_text(f"/proc/{pid}/status")) == parent


def _is_asked_to_stop(pid: int) -> bool:
    status = status_of(pid, pid)
    return status.has("ShdPnd", signal.SIGINT) or status.has("ShdPnd", signal.SIGTERM)


def _kill_innermost(pid: int) -> None:
    while pid and (inner := children(pid)):
        pid = inner[0]
    with contextlib.suppress(OSError):
        if pid:
            os.kill(pid, signal.SIGKILL)
