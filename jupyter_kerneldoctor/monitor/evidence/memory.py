"""This module collects the memory timeline, and decides whether a kill was for lack of memory."""

import bisect
from collections.abc import Sequence
from dataclasses import replace

from ...model import CellMemory, Exit, Finding, Growth, Memory
from ...system.memory import oom
from ...system.memory.growth import growth_in_cell, growth_on_each_run
from ...system.memory.track import MemoryRecord
from ..state.cell_log import Run
from ..state.snapshot import Snapshot

_CELLS_ON_TIMELINE = 50
_MOST_NEIGHBOURS = 10
_FREEING_SECONDS = 2


def memory_of(snapshot: Snapshot, run: Run | None) -> Memory:
    record, growth = snapshot.memory, None
    latest, reserved = record.latest, record.largest_reservation
    if run:
        growth = leak_in(run, snapshot.runs) or growth_in_cell(
            record.timeline, run.start, reserved.used if reserved.time >= run.start else 0
        )
    neighbours = sorted(snapshot.neighbours, key=lambda each: -each.used)
    # Workers are named if they hold most of the growth, or else most of the memory.
    whole = growth.amount if growth else latest.usage.total if latest else 0
    least = whole / 2 + (record.workers_before_cell if growth else 0)
    worker = record.worker if record.worker and record.worker.used > least else None
    return Memory(
        peak=record.peak,
        limit=latest.limit.size if latest else None,
        limit_source=latest.limit.source if latest else None,
        limit_used=latest.limit.used if latest else None,
        gpu_used=latest.gpu[0] if latest else None,
        gpu_limit=latest.gpu[1] if latest else None,
        growth=growth,
        timeline=record.timeline,
        cells=tuple(_cell_memory(each, snapshot) for each in snapshot.runs[-_CELLS_ON_TIMELINE:]),
        variables=snapshot.variables,
        neighbours=tuple(neighbours[:_MOST_NEIGHBOURS]),
        worker=worker,
        asked=_asked(record) if run and reserved.time >= run.start else None,
    )


def _asked(record: MemoryRecord) -> int | None:
    request = record.largest_reservation
    before = [
        sample.limit_used or 0 for sample in record.timeline if sample.time < request.time - 0.001
    ]
    asked = sum(before[-1:]) + request.used
    return asked if record.latest and asked > record.latest.limit.size else None


def leak_in(run: Run, runs: Sequence[Run]) -> Growth | None:
    return growth_on_each_run(
        [
            (each.memory_before, each.memory_after)
            for each in runs
            if each.source == run.source and each.memory_before and each.memory_after
        ]
    )


def judge_kill(snapshot: Snapshot, ending: Exit, memory: Memory) -> tuple[Memory, Finding | None]:
    if ending.signal == "SIGTERM":
        return memory, oom.at_the_limit(memory)  # earlyoom asks first.
    killed = ending.signal == "SIGKILL" or ending.code == 137
    if not (killed or (snapshot.wrapped and ending.signal is None)):
        return memory, None
    latest, pid = snapshot.memory.latest, snapshot.kernel.pid
    lost = list(filter(oom.has_ended, latest.usage.larger_workers)) if latest else []
    if lost and ending.code == 137 and not snapshot.wrapped:
        pid = lost.pop(0)  # A wrapper's report, and its large child was the kernel.
    kills = oom.logged_kills(snapshot.launch.time)
    rise = latest.oom_counter.rise() if latest and latest.oom_counter else None
    finding = oom.judge(pid, kills, rise, len(lost), memory)
    if finding and finding.kind == "oom-likely":
        # Just after another process's kill, the last reading still shows its memory.
        stale = latest and latest.time - snapshot.memory.survived_kill_at < _FREEING_SECONDS
        finding = finding if killed and not stale else None
    elif finding and not killed and not oom.named_in_log(pid, kills):
        finding = replace(finding, kind="oom-likely")  # A counter does not say who was killed.
    return oom.with_logged_size(memory, pid, snapshot.time, kills), finding


def _cell_memory(run: Run, snapshot: Snapshot) -> CellMemory:
    timeline = snapshot.memory.timeline
    first = bisect.bisect_left(timeline, run.start, key=lambda sample: sample.time)
    last = bisect.bisect_right(timeline, run.end or snapshot.time, key=lambda sample: sample.time)
    seen = [sample.used for sample in timeline[first:last]]
    peak = max([*seen, run.memory_after or 0]) or None
    growth = run.growth
    if run.end is None and seen and run.memory_before:
        growth = seen[-1] - run.memory_before
    return CellMemory(
        run.execution_count, run.id, run.start, run.end, growth, peak, run.memory_after
    )
