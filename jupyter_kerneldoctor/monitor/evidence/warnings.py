"""This module collects the evidence of what a kernel has survived, so far."""

from ... import units
from ...incidents.draft import IncidentDraft
from ...model import Finding, FindingKind, Growth
from ..state.cell_log import Run
from ..state.snapshot import Snapshot
from .blame import Blame, blame_running
from .common import draft_of
from .secrets import masker_for


def draft_memory_alarm(snapshot: Snapshot, kind: FindingKind, rate: float) -> IncidentDraft:
    draft = draft_of(snapshot, blame_running(snapshot, snapshot.last_seen_stack))
    memory = draft.evidence.memory
    text = f"{units.size(memory.limit_used or 0)} of {units.size(memory.limit or 0)} in use"
    if rate > 1 << 20:
        text += f", rising by {units.size(rate)} a second"
    return draft.with_findings(Finding(kind, f"{text}."))


def draft_leak(snapshot: Snapshot, run: Run, leak: Growth) -> IncidentDraft:
    text = f"{leak.runs} runs of this cell in a row kept {units.size(leak.amount)} in all."
    return draft_of(snapshot, Blame(run)).with_findings(Finding("memory-leak", text))


def draft_error(snapshot: Snapshot, run: Run, exception: str) -> IncidentDraft:
    masker = masker_for(snapshot)
    draft = draft_of(snapshot, Blame(run), masker=masker)
    return draft.with_evidence(exception=masker.text(exception))
