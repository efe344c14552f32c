"""This module tells one large allocation from steady growth, and from a leak on each run."""

import itertools
import statistics
from collections.abc import Sequence

from ...model import Growth, Sample

_LEAK_RUNS = 4
_LEAK_EACH_RUN = 1 << 20
_LEAK_TOTAL = 32 << 20
_WORTH_TELLING = 16 << 20


def growth_on_each_run(runs: Sequence[tuple[int, int]]) -> Growth | None:
    """`runs` is the memory before and after each run of one cell, oldest first."""
    streak: list[int] = []
    next_after = None
    for before, after in reversed(runs):
        # What another cell gave back in between has not leaked.
        stays = next_after is None or next_after - after >= _LEAK_EACH_RUN
        if after - before < _LEAK_EACH_RUN or not stays:
            break
        streak.append(after - before)
        next_after = after
    # The first run may load what the later ones reuse, so it sets neither the rate nor the alarm.
    if len(streak) < _LEAK_RUNS or sum(streak[:-1]) < _LEAK_TOTAL:
        return None
    return Growth("each-run", sum(streak), int(statistics.median(streak[:-1])), runs=len(streak))


def growth_in_cell(
    timeline: Sequence[Sample], start: float, reserved_at_once: int
) -> Growth | None:
    """Classify the growth during one cell. A large array fills page by page, just as a list grows.
    What tells them apart is that all of its address space is reserved in one step."""
    first = max((at for at, sample in enumerate(timeline) if sample.time <= start), default=0)
    samples = timeline[first:]
    if len(samples) < 2:
        return None
    last = samples[-1]
    lowest = min(sample.used for sample in samples)
    amount = last.used - lowest
    if amount < _WORTH_TELLING:
        return None
    began = max(sample.time for sample in samples if sample.used <= lowest + amount // 100)
    seconds = round(max(last.time - max(began, start), 0.01), 2)
    largest_step = max(after.used - before.used for before, after in itertools.pairwise(samples))
    if max(reserved_at_once, largest_step) >= 0.8 * amount:
        return Growth("one-allocation", amount, seconds=seconds)
    return Growth("steady", amount, int(amount / seconds), seconds)
