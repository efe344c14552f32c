"""Puts this kernel's own numbers and names into a verdict about memory."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from ..model import CellMemory, Clue, Diagnosis, Evidence, Fix, Memory, Neighbour, WorkerMemory
from ..units import duration, size
from .facts import place
from .situation import listed

_LIMITS = {
    "cgroup-v2": "this server's {} limit (cgroup v2)",
    "cgroup-v1": "this server's {} limit (cgroup v1)",
    "MEM_LIMIT": "this server's {} limit (MEM_LIMIT)",
    "RLIMIT_AS": "the kernel's {} limit on address space (ulimit -v)",
    "RLIMIT_DATA": "the kernel's {} limit on data (ulimit -d)",
    "host": "this machine's {}",
    "commit": "this machine's {} commit limit (memory and page file)",
}
_WORTH_NAMING = 0.05  # of the kernel's peak


def with_memory_details(diagnosis: Diagnosis, evidence: Evidence, advice: str = "") -> Diagnosis:
    """`advice` is the operator's. Other categories pass through unchanged."""
    if diagnosis.category != "out-of-memory":
        return diagnosis
    memory = evidence.memory
    fixes = [*diagnosis.fixes]
    # A warning's first fix is to stop the cell. Else the larger holder of memory comes first.
    is_largest = all(other.used < (memory.peak or 0) for other in memory.neighbours)
    position = int(diagnosis.cause == "memory-near-limit" or is_largest)
    fixes[position:position] = [] if diagnosis.cause == "memory-leak" else _fixes(memory)
    if advice:
        fixes.insert(sum(not fix.risk for fix in fixes), Fix(advice))
    story = [*_growth(diagnosis, memory), *_holders(memory), diagnosis.explanation]
    return replace(
        diagnosis,
        summary=_summary(diagnosis, evidence),
        explanation=" ".join(story),
        evidence=(*diagnosis.evidence, *_clues(memory)),
        fixes=tuple(fixes),
    )


def _summary(diagnosis: Diagnosis, evidence: Evidence) -> str:
    memory, growth = evidence.memory, evidence.memory.growth
    if diagnosis.cause == "memory-leak" and growth and growth.rate:
        return f"Memory grows by {size(growth.rate)} with each run of the code{place(evidence)}."
    if diagnosis.cause == "memory-near-limit" and memory.limit and memory.limit_used:
        in_use = f"{size(memory.limit_used)} of {size(memory.limit)} in use"
        if worker := memory.worker:
            in_use += f", {size(worker.used)} of it by {_workers(worker)}"
        return f"{diagnosis.summary.removesuffix('.')}: {in_use}."
    return diagnosis.summary


def _workers(largest: WorkerMemory) -> str:
    name = largest.name or f"worker {largest.pid}"
    return name if largest.count == 1 else f"{name} and {largest.count - 1} more"


def _growth(diagnosis: Diagnosis, memory: Memory) -> Iterator[str]:
    if not memory.timeline:
        return
    growth, used = memory.growth, memory.timeline[-1].used
    if worker := memory.worker:
        sentence = (
            f"It was not the kernel that grew, but {_workers(worker)}, to {size(worker.used)}. "
            f"With the kernel that made {size(used)}"
        )
    elif growth is None:
        sentence = f"The kernel held {size(used)}"
    elif growth.pattern == "each-run":
        sentence = (
            f"The kernel grew by about {size(growth.rate or 0)} on each of the last {growth.runs} "
            f"runs of this cell, to {size(used)}"
        )
    else:
        change = f"from {size(used - growth.amount)} to {size(used)}"
        sentence = f"One large allocation took the kernel {change}"
        if growth.pattern == "steady":
            sentence = (
                f"The kernel grew steadily {change} in {duration(growth.seconds or 0)}, "
                f"{size(growth.rate or 0)} a second"
            )
    if memory.limit and memory.limit_source:
        limit = _LIMITS.get(memory.limit_source, "a {} limit").format(size(memory.limit))
        killed = diagnosis.cause == "oom-kill" and diagnosis.confidence == "confirmed"
        sentence += f", and the system ended it at {limit}" if killed else f", against {limit}"
    yield f"{sentence}."
    others = (memory.limit_used or 0) - used
    if memory.limit and _is_shared(memory) and others > _WORTH_NAMING * memory.limit:
        yield f"That limit is shared: the server and other processes held {size(others)} of it."


def _holders(memory: Memory) -> Iterator[str]:
    floor = _WORTH_NAMING * (memory.peak or 0)
    finished = [cell for cell in memory.cells if _is_still_held(cell, memory, floor)]
    if finished and not (memory.growth and memory.growth.pattern == "each-run"):
        largest = sorted(finished, key=lambda cell: -(cell.growth or 0))[:3]
        added = (f"In [{cell.execution_count}] added {size(cell.growth or 0)}" for cell in largest)
        yield f"Earlier, {listed(list(added))}."
    if variables := [each for each in memory.variables if each.size > floor][:3]:
        named = [f"{each.name} ({each.type}, {size(each.size)})" for each in variables]
        verb = "variables were" if len(named) > 1 else "variable was"
        yield f"After the last finished cell, the largest {verb} {listed(named)}."
    for other in _sharing(memory)[:2]:
        state = "is busy"
        if other.idle_seconds is not None:
            state = f"has been idle for {duration(other.idle_seconds)}"
        yield f"{other.notebook or 'Another kernel'} holds another {size(other.used)} and {state}."


def _is_still_held(cell: CellMemory, memory: Memory, floor: float) -> bool:
    """What a later cell gave back is no reason for the lack of memory now."""
    if not cell.end or not cell.growth or cell.growth <= floor:
        return False
    later = [each for each in memory.cells if each.end and each.start >= cell.end]
    given_back = -min(itertools.accumulate(each.growth or 0 for each in later), default=0)
    levels = [each.used for each in memory.timeline if each.time >= cell.end]
    given_back = max([given_back, *((cell.used_after or 0) - level for level in levels)])
    # A cell that was run again without growing has replaced what it had made.
    again = [each.growth or 0 for each in later if cell.id and each.id == cell.id]
    return given_back < cell.growth / 2 and all(each > cell.growth / 2 for each in again)


def _is_shared(memory: Memory) -> bool:
    return memory.limit_source not in ("RLIMIT_AS", "RLIMIT_DATA")  # These limit each process.


def _sharing(memory: Memory) -> list[Neighbour]:
    if not _is_shared(memory):
        return []
    return [each for each in memory.neighbours if each.used > _WORTH_NAMING * (memory.limit or 0)]


def _fixes(memory: Memory) -> Iterator[Fix]:
    for other in [each for each in _sharing(memory) if each.idle_seconds is not None][:1]:
        yield Fix(
            f"If you have finished with {other.notebook or 'the other kernel'}, shut it down to "
            f"free {size(other.used)}."
        )


def _clues(memory: Memory) -> Iterator[Clue]:
    if memory.peak and memory.limit:
        text = f"Peak {size(memory.peak)}; limit {size(memory.limit)} ({memory.limit_source})."
        yield Clue("memory", text)
