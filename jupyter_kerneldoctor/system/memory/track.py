"""This module tracks one kernel's memory over time."""

import collections
from dataclasses import dataclass

from ...model import Sample, WorkerMemory
from .cgroups import Cgroup
from .limits import Limit
from .oom import Counter
from .usage import Usage

MOST_SAMPLES = 400
# The count rises just before the signal is sent, so a survivor is known only this much later.
CONFIRMING_SECONDS = 0.02
_WORTH_A_SAMPLE = 1 << 20
_TREND_SECONDS = 3


@dataclass(frozen=True, slots=True)
class Reading:
    time: float
    usage: Usage
    limit: Limit
    oom_counter: Counter | None = None
    gpu: tuple[int | None, int | None] = (None, None)
    cgroup: Cgroup | None = None


@dataclass(frozen=True)
class MemoryRecord:
    """A record is a frozen copy of a track at one moment."""

    latest: Reading | None = None
    timeline: tuple[Sample, ...] = ()
    peak: int | None = None
    largest_reservation: Sample = Sample(0, 0)  # noqa: RUF009
    survived_kill_at: float = 0
    worker: WorkerMemory | None = None  # at its largest in the last few seconds of a cell
    workers_before_cell: int = 0


class MemoryTrack:
    def __init__(self) -> None:
        self._timeline: list[Sample] = []
        self._recent: collections.deque[Reading] = collections.deque(maxlen=100)
        self._cell_start = 0.0
        self._workers_before_cell = 0
        self._peak: int | None = None
        self._survived_kill_at = 0.0  # when the OOM killer last took another process
        self.largest_reservation = Sample(0, 0)  # in one step, in the cell that ran last
        self.asked_too_much_at = 0.0  # when one step last reserved more than there was room for
        self.unconfirmed: Reading | None = None  # the first to show a kill that may be its own

    @property
    def latest(self) -> Reading | None:
        return self._recent[-1] if self._recent else None

    @property
    def used(self) -> int | None:
        return latest.usage.total if (latest := self.latest) else None

    def record(self) -> MemoryRecord:
        return MemoryRecord(
            self.latest,
            self.timeline(),
            self._peak,
            self.largest_reservation,
            self._survived_kill_at,
            self._largest_worker(),
            self._workers_before_cell,
        )

    def _largest_worker(self) -> WorkerMemory | None:
        since = max(self._recent[-1].time - _TREND_SECONDS, self._cell_start) if self._recent else 0
        workers = (each.usage.largest_worker for each in self._recent if each.time >= since)
        return max(filter(None, workers), key=lambda each: each.used, default=None)

    def add(self, reading: Reading, cell_start: float) -> None:
        """Add a reading to the track. Until the kernel is known to have survived an OOM kill, the
        counter and the last reading stay as they were: they are the proof if it has not."""
        if (doubtful := self.unconfirmed) is not None:
            if reading.time - doubtful.time < CONFIRMING_SECONDS:
                return
            self.unconfirmed, self._survived_kill_at = None, reading.time
            self._append(doubtful, cell_start)
        latest = self.latest
        if latest and latest.oom_counter and reading.oom_counter != latest.oom_counter:
            self.unconfirmed = reading
        else:
            self._append(reading, cell_start)

    def _append(self, reading: Reading, cell_start: float) -> None:
        sample = Sample(round(reading.time, 3), reading.usage.total, reading.limit.used)
        previous = self.latest
        step = reading.usage.reserved - previous.usage.reserved if previous else 0
        if step > self.largest_reservation.used or self.largest_reservation.time < cell_start:
            self.largest_reservation = Sample(reading.time, step)
        if previous and step > previous.limit.room > 0:
            self.asked_too_much_at = reading.time
        self._peak = max(self._peak or 0, sample.used)
        self._recent.append(reading)
        if cell_start != self._cell_start:
            worker = previous.usage.largest_worker if previous else None
            self._workers_before_cell = worker.used if worker else 0
        self._cell_start = cell_start
        # A flat stretch is kept as its two ends.
        ends = self._timeline[-2:]
        if len(ends) == 2 and all(_is_level(sample, end, reading.limit.size) for end in ends):
            self._timeline.pop()
        self._timeline.append(sample)
        if len(self._timeline) > MOST_SAMPLES:
            self._thin()

    def _thin(self) -> None:
        """Halve the older half, keeping its beginning, its peaks and its troughs."""
        half = MOST_SAMPLES // 2
        kept = self._timeline[:1]
        for start in range(1, half, 4):
            group = sorted(self._timeline[start : min(start + 4, half)], key=lambda each: each.used)
            kept += sorted({group[0], group[-1]}, key=lambda each: each.time)
        self._timeline[:half] = kept

    def timeline(self) -> tuple[Sample, ...]:
        return tuple(self._timeline)

    def last_step(self) -> int:
        if len(self._recent) < 2:
            return 0
        return self._recent[-1].usage.total - self._recent[-2].usage.total

    def last_step_began(self) -> float:
        return self._recent[-2].time if len(self._recent) > 1 else 0

    def rate(self, seconds: float = _TREND_SECONDS) -> float:
        """Return the growth in bytes a second, over about this many of the last seconds."""
        readings = list(self._recent)
        if len(readings) < 2:
            return 0
        last = readings[-1]
        first, *later = [
            each for each in readings[:-1] if last.time - each.time <= seconds
        ] or readings[-2:-1]
        # What an earlier cell freed must not hide this one's growth.
        before_cell = [each.usage.total for each in later if each.time <= self._cell_start]
        baseline = min([first.usage.total, *before_cell[-1:]])
        return (last.usage.total - baseline) / max(last.time - first.time, 0.01)


def _is_level(one: Sample, other: Sample, limit: int) -> bool:
    shared_step = abs((one.limit_used or 0) - (other.limit_used or 0))
    return abs(one.used - other.used) < _WORTH_A_SAMPLE and shared_step < limit / 100
