"""This module samples kernels' memory on request, and notices crashes that nothing announces."""

import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import psutil

from ...containment import contained
from ...system.linux.hold import find_held
from ...system.linux.procfs import read_text
from ...system.memory import usage
from ...system.memory.brink import Stillness
from ...system.memory.meter import Meter
from ...system.memory.track import Reading
from ..concurrency.loop import MonitorLoop
from ..concurrency.thread_pool import ThreadPool
from ..state.events import Emit, Sampled, WorkerEnded
from . import dead_workers

_IDLE_FAMILY_SECONDS = 20
_BUSY_FAMILY_SECONDS = 1
_YOUNG_SECONDS = 0.5


@dataclass(frozen=True)
class SampleRequest:
    pid: int
    may_have_new_workers: bool
    holding: bool
    declared_limit: str | None
    used_by_other_kernels: int
    worker_dumps: str | None


class MemorySampler:
    """A sampler reads the memory of one kernel and its workers."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._process: psutil.Process | None = None
        self._family: dict[int, float] = {}  # when each was first seen
        self._counted: set[int] = set()  # those of the family that are worth measuring
        self._listed_at, self._newest_id = -math.inf, ""
        self._lost = dead_workers.LostWorker()
        self._zombies: set[WorkerEnded] = set()

    def sample(self, request: SampleRequest, fresh: bool = False) -> Sampled:
        """Return a sample even after a failure, because the next one is planned from it."""
        started, reading, looks_held = time.thread_time(), None, False
        ended: list[WorkerEnded] = []
        with contained("sampling memory"), contextlib.suppress(psutil.Error):
            looks_held = request.holding and find_held(request.pid, None) is not None
            reading = self._read(request, fresh)
            ended = self._ended_workers(request, reading) if reading else []
        return Sampled(reading, time.thread_time() - started, looks_held, tuple(ended))

    def _ended_workers(self, request: SampleRequest, reading: Reading) -> list[WorkerEnded]:
        unmeasured = [*self._counted - reading.usage.workers]
        zombies, seen = {*dead_workers.zombies(request.pid, unmeasured)}, self._zombies
        self._zombies = zombies
        ended = [*zombies & seen]  # A parent that does wait has the fuller account.
        if request.worker_dumps and (self._family or request.may_have_new_workers):
            ended += dead_workers.dumped(request.worker_dumps)
        return [*ended, *self._lost.after(reading)]

    def _read(self, request: SampleRequest, fresh: bool) -> Reading | None:
        if self._process is None or self._process.pid != request.pid:
            self._process, self._listed_at = psutil.Process(request.pid), -math.inf
        age = time.monotonic() - self._listed_at
        if request.may_have_new_workers or age > _IDLE_FAMILY_SECONDS:
            # The last id that the system gave out. Sandboxes fake it, so it is trusted briefly.
            newest = read_text("/proc/loadavg").rpartition(" ")[2].strip().lstrip("0")
            if not newest or newest != self._newest_id or age > _BUSY_FAMILY_SECONDS:
                self._listed_at, self._newest_id = time.monotonic(), newest
                family = usage.descendants(request.pid)
                self._family = {pid: self._family.get(pid, self._listed_at) for pid in family}
        # Dividing shared pages is slow, and most children are gone before they could matter.
        since = time.monotonic() - _YOUNG_SECONDS
        # One that has been counted stays so, or the sum would fall as the kernel outgrows it.
        uncounted = self._family.keys() - self._counted
        young = [pid for pid in uncounted if self._family[pid] > since and not fresh]
        small = usage.no_larger_than(request.pid, young) if young else set()
        self._counted = self._family.keys() - small
        return self._meter.read(
            self._process,
            [*self._counted],
            request.declared_limit,
            request.used_by_other_kernels,
            fresh,
        )


class SamplingRounds:
    """Kernels that are due together are sampled in one job, since waking a thread is costly."""

    def __init__(self, loop: MonitorLoop, pool: ThreadPool, stillness: Stillness) -> None:
        self._loop, self._pool, self._stillness, self.meter = loop, pool, stillness, Meter()
        self._due: list[tuple[Callable[[], Sampled], Emit]] = []

    def add(self, sample: Callable[[], Sampled], emit: Emit) -> None:
        """Add a sample to the next round. Only the monitor's loop may call this."""
        if not self._due:
            self._loop.later(self._stillness.seconds_left, self._start)
        self._due.append((sample, emit))

    def _start(self) -> None:
        due, self._due = self._due, []

        def take() -> None:
            answers = [(emit, sample()) for sample, emit in due]
            self._loop.post(lambda: [emit(answer) for emit, answer in answers])

        self._pool.run(take)
