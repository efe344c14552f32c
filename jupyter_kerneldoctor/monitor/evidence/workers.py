"""This module collects the evidence of a worker's death, and tells it from an ordinary end."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ...diagnosis.parsing.commands import A_PYTHON_WORKER, program_in, without_arguments
from ...diagnosis.parsing.dumps import DUMPED_SIGNALS, FATAL, Dump, last_dump
from ...incidents.draft import IncidentDraft
from ...model import Cell, Finding, Memory, PythonFrame, Worker, WorkerDeath
from ...system.memory import oom
from ...system.native_frames import find_culprit
from ..state.cell_frames import innermost_cell, line_in, users_frames, with_cell_names
from ..state.cell_log import Run
from ..state.events import WorkerEnded
from ..state.snapshot import Snapshot
from .blame import Blame
from .common import draft_of
from .memory import memory_of
from .secrets import masker_for

CRASHES = DUMPED_SIGNALS | {"SIGTRAP", "SIGSYS", "SIGXCPU", "SIGXFSZ"}
_WAITS_FOR_EVERY_WORKER = ("Pool", "ProcessPoolExecutor", "joblib", "DataLoader")
_WINDOWS_FAULTS, _WINDOWS_CONTROL_C = range(0xC0000000, 0xC1000000), 0xC000013A
_KILL_SECONDS = 5
_NOT_HELD = "A worker is not held as it crashes, so it has no native stack."


def may_be_a_death(ended: WorkerEnded) -> bool:
    """A command that fails, or is told to stop, has not died. A pool's worker has no such end."""
    if ended.exit.code == _WINDOWS_CONTROL_C:
        return False
    if ended.exit.signal in (*CRASHES, "SIGKILL") or (ended.exit.code or 0) in _WINDOWS_FAULTS:
        return True
    return ended.pool in _WAITS_FOR_EVERY_WORKER and ended.exit.signal != "SIGINT"


def draft_worker_death(
    snapshot: Snapshot, run: Run | None, ended: WorkerEnded, dump: Dump | None
) -> IncidentDraft | None:
    """Return a draft for the worker's death, or None for a kill that may have been meant."""
    blame = Blame(run, waiting_stack=ended.cell_stack or (dump.frames if dump else ()))
    masker = masker_for(snapshot, ended.command)
    draft = draft_of(snapshot, blame, masker=masker)
    memory, finding = draft.evidence.memory, None
    if ended.exit.signal == "SIGKILL":
        memory, finding = _judge_kill(snapshot, run, ended)
        is_meant = ended.seen_as != "status" or re.search(r"\btimeout\b", ended.command)
        if is_meant and not finding:
            return None
    # A command's streams are its own, unless it shares the kernel's.
    stderr = masker.text(ended.words) or draft.evidence.stderr
    if dump is None and FATAL in stderr:
        dump = last_dump(stderr)
    stack = _own_frames(dump.frames) if dump and dump.signal else []
    program = program_in(ended.command)
    worker = Worker(ended.pid, without_arguments(ended.command) or ended.name or A_PYTHON_WORKER)
    draft = draft.with_evidence(
        exit=ended.exit,
        stderr=stderr,
        stdout="" if ended.words else draft.evidence.stdout,
        python_stack=with_cell_names(stack, snapshot.runs, None),
        culprit=find_culprit((), stack, draft.evidence.runtime)[1],
        users_file=_holder(stack, snapshot.runs),
        arguments=(),
        memory=memory,
        worker_death=WorkerDeath(worker, program, ended.pool, ended.blocks_cell),
    ).with_findings(finding)
    if ended.words:
        draft = replace(draft, output=replace(draft.output, stderr=stderr, stdout="", parts=()))
    return replace(draft, native_stack_note=_NOT_HELD if ended.exit.signal in CRASHES else None)


def _own_frames(frames: Sequence[PythonFrame]) -> list[PythonFrame]:
    """Return the worker's own frames, without those that a fork inherited from its parent."""
    is_entry = (f.function == "_bootstrap" and f.file.endswith("process.py") for f in frames)
    return users_frames(frames[: next((at for at, each in enumerate(is_entry) if each), None)])


def _holder(stack: Sequence[PythonFrame], runs: Sequence[Run]) -> Cell | None:
    """Return the cell whose code the worker was running."""
    run = innermost_cell(stack, runs)
    return Cell(run.id, run.execution_count, run.source, line_in(run, stack)) if run else None


def _judge_kill(
    snapshot: Snapshot, run: Run | None, ended: WorkerEnded
) -> tuple[Memory, Finding | None]:
    """Judge whether the OOM killer took the worker. The kernel lives on, so the last samples may be
    from after the kill."""
    record, since = snapshot.memory, snapshot.time - _KILL_SECONDS
    recent = [each for each in record.timeline if each.time >= since] or record.timeline[-1:]
    peak = max(recent, key=lambda sample: sample.used, default=None)
    timeline = tuple(each for each in record.timeline if peak and each.time <= peak.time)
    memory = memory_of(replace(snapshot, memory=replace(record, timeline=timeline)), run)
    memory = replace(memory, limit_used=peak.limit_used if peak else None)
    counter = record.latest.oom_counter if record.latest else None
    rise = (counter and counter.rise()) or int(record.survived_kill_at >= since)
    kills = oom.logged_kills(since)
    is_own_status = ended.seen_as in ("status", "zombie")
    if finding := oom.named_in_log(ended.pid, kills):
        return oom.with_logged_size(memory, ended.pid, snapshot.time, kills), finding
    # Behind a shell, the process that the log names is another.
    finding = oom.judge(None, [] if ended.seen_as == "shell" else kills, rise, 0, memory)
    if finding and not is_own_status:
        finding = replace(finding, kind="oom-likely")
    return memory, finding
