"""This module collects the evidence of a hang, and names its kind."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ...incidents.draft import IncidentDraft
from ...model import Activity, Finding, ThreadActivity
from ...system.linux.thread_wording import is_compiled
from ...system.native_frames import find_culprit
from ..activity.sampling import ActivitySample
from ..activity.sentence import waits_for_workers, what_cell_does
from ..state.snapshot import Snapshot
from .blame import Blame
from .common import draft_of

_THREADS_KEPT, _FRAMES_KEPT = 12, 30
_FORK_UNSAFE = {"fork-openmp": r"/lib(?:gomp|i?omp5?)\b[^/]*$", "fork-cuda": r"/libcuda\b[^/]*$"}


def draft_hang(
    snapshot: Snapshot, look: ActivitySample, trigger: Finding, lost_worker: bool
) -> IncidentDraft:
    activity, own = look.activity, look.activity.threads[0]
    draft = draft_of(snapshot, Blame(snapshot.current, look.cell_stack))
    native, culprit = find_culprit(own.native_stack, look.cell_stack, draft.evidence.runtime)
    if trigger.kind == "interrupt-ignored":
        trigger = replace(trigger, details=_why_ignored(look))
    findings = [trigger] if trigger.kind != "deadlock" else []
    if snapshot.current and (kind := next(deadlock_kinds(look, lost_worker), None)):
        text = trigger.text if trigger.kind == "deadlock" else "Nothing can end the cell's wait."
        findings.append(Finding("deadlock", text, {"error": kind}))
    draft = draft.with_evidence(native_stack=native, culprit=culprit, activity=_trimmed(activity))
    return replace(draft.with_findings(*findings or [trigger]), native_stack_note=activity.note)


def _why_ignored(look: ActivitySample) -> dict[str, str]:
    own = look.activity.threads[0]
    details = {"program": what_cell_does(look.activity)}
    if look.holds_gil or is_compiled(own.native_stack):
        return details | {"error": "native"}
    is_waiting = look.is_stopping or own.state in ("disk", "stopped", "swap", "child")
    is_known = look.cell_stack and own.native_stack
    return details | {"error": "caught" if is_known and not is_waiting else "waiting"}


def deadlock_kinds(look: ActivitySample, lost_worker: bool) -> Iterator[str]:
    """Yield the kinds of deadlock that fit, with the most specific first."""
    activity = look.activity
    users = [each for each in activity.threads if each.role != "background"]
    locked = {each.pid for each in look.family.self_locked_forks()}
    if locked and (look.is_deadlocked or waits_for_workers(look.cell_stack)):
        stacks = (each.native_stack for each in activity.workers if each.pid in locked)
        libraries = [frame.library or "" for stack in stacks for frame in stack]
        for kind, pattern in _FORK_UNSAFE.items():
            if any(re.search(pattern, library) for library in libraries):
                yield kind
        yield "fork"
    if not look.is_deadlocked:
        return
    if lost_worker and waits_for_workers(look.cell_stack):
        yield "dead-worker"
    if look.family.has_full_pipe():
        yield "pipe"
    if look.holds_gil:
        yield "gil"
    if sum(map(_is_on_lock, users)) > 1:
        yield "locks"
    yield "other"


def _is_on_lock(thread: ThreadActivity) -> bool:
    """Return whether a thread waits on a lock in Python code, and is not idle in a pool."""
    is_idle = any(each.function == "_worker" for each in thread.python_stack[:1])
    return thread.state == "lock" and bool(thread.python_stack) and not is_idle


def _trimmed(activity: Activity) -> Activity:
    """Return the activity cut down for storage, without the cell that the incident has already."""
    threads = [each for each in activity.threads if each.role != "background"]
    threads.sort(key=lambda each: not (each.python_stack or each.role == "cell"))
    short = [
        replace(
            each,
            python_stack=each.python_stack[:_FRAMES_KEPT],
            native_stack=each.native_stack[:_FRAMES_KEPT],
        )
        for each in threads[:_THREADS_KEPT]
    ]
    workers = activity.workers[:_THREADS_KEPT]
    return replace(activity, cell=None, threads=tuple(short), workers=workers)
