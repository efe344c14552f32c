"""A `Precaution` makes and keeps one kernel's save ahead. Any thread may call it."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from ....incidents.store.saves import RescueError
from ....serial import Json
from ....system.memory.cgroups import Cgroup
from ..quiet_forker import ForkingProbe, QuietForker
from ..saver import Ahead, SavedKernel, Saver, Saving
from .runaway import RUNAWAY_SHARE, runaways
from .schedule import Schedule, Work

_GRACE_SECONDS = 0.5


@dataclass(frozen=True)
class Observed:
    """The monitor's loop last knew this of the kernel."""

    pid: int
    cgroup: Cgroup | None
    declared_limit: int | None
    used: int
    workers: frozenset[int]
    is_active: bool  # It runs a cell, or has just grown.
    work: Work | None
    is_out_of_time: bool = False  # Its job is about to be ended, and it is worth saving.


class Precaution:
    def __init__(
        self,
        saver: Saver,
        probe: ForkingProbe,
        describe: Callable[[], tuple[SavedKernel, Mapping[str, int]]],
        on_pause: Callable[[], None],
    ) -> None:
        """`describe` may block. It also gives the sizes that large variables have grown from."""
        self._saver, self._probe, self._describe, self.on_pause = saver, probe, describe, on_pause
        self._lock = threading.Lock()
        self._kept: Saving | None = None
        self._writing: Saving | None = None
        self._taken: Saving | None = None
        self.schedule = Schedule()
        self.forker: QuietForker | None = None
        self.is_paused = self.is_closed = self._is_for_memory = False
        self.spared_until = 0.0

    def save(self, pid: int, limit: int | None, may_allocate: int) -> None:
        """This blocks until the fork has ended. `limit` is None unless memory is running out."""
        self._is_for_memory = limit is not None
        forker = self.forker = QuietForker(pid, self._probe)
        try:
            with contextlib.suppress(RescueError, TimeoutError):
                self._save(forker, limit, may_allocate)
        finally:
            forker.call_off()
            forker.reap()
            self.forker = self._writing = None

    def spare(self) -> None:
        """Let the kernel run for a moment, so that it can answer an interrupt."""
        self.spared_until = time.monotonic() + _GRACE_SECONDS

    def progress(self) -> Json | None:
        saving = self._writing
        size = saving.save.about.size if saving else 0
        written = min(saving.written, size) if saving else 0
        return (
            {"paused": self.is_paused, "written": written, "size": size, "crashed": False}
            if (self.forker and self._is_for_memory) or self.is_paused
            else None
        )

    def take(self) -> Saving | None:
        """Hand the save over, because the kernel has died."""
        with self._lock:
            self._taken, self._kept = self._kept or self._writing, None
            self.is_closed = True
            return self._taken

    def close(self) -> None:
        """End all saving, because the kernel is ending on request."""
        self.is_closed = True
        if forker := self.forker:
            forker.call_off()

    @property
    def has_save(self) -> bool:
        return self._kept is not None

    def discard(self) -> None:
        """This uses the disk."""
        with self._lock:
            kept, self._kept, self.schedule = self._kept, None, Schedule()
        _delete(kept)

    def _save(self, forker: QuietForker, limit: int | None, may_allocate: int) -> None:
        began, fork = time.time(), forker.fork()
        with contextlib.closing(fork):
            kernel, grown_from = self._describe()
            kernel = replace(kernel, runs=tuple(e for e in kernel.runs if e.start <= began))
            ahead = Ahead(
                began,
                self._kept.save if self._kept else None,
                may_allocate,
                int(RUNAWAY_SHARE * limit) if limit else 0,
                lambda listing: runaways(listing, kernel.runs, grown_from, limit) if limit else [],
            )
            new = self._saver.begin(fork, kernel, os.urandom(4).hex(), "ahead", ahead)
            with self._lock:
                self._writing = new
            self._saver.follow(new)
        self._keep_the_better(new)

    def _keep_the_better(self, new: Saving) -> None:
        old = self._kept
        is_better = new.rescue.save and not (old and _lacks_some_of(new, old))
        with self._lock:
            if new is self._taken:
                return
            self._writing = None
            unwanted = old if is_better and not self.is_closed else new
            self._kept = new if unwanted is old else self._kept
        _delete(unwanted)


def _lacks_some_of(new: Saving, old: Saving) -> bool:
    """Return whether the new save was cut short before a variable that the old one has."""
    with contextlib.suppress(RescueError):
        had = set(old.save.index().saved_variables()) - set(new.save.about.runaway)
        return not had.isdisjoint(new.save.cut_off())
    return False


def _delete(saving: Saving | None) -> None:
    with contextlib.suppress(RescueError):
        if saving:
            saving.save.delete()
