"""Finds every cause that fits the evidence, and puts the strongest first."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..model import Cell, Diagnosis, Evidence, Finding
from . import python_frames
from .catalogue import Catalogue, Cause
from .endings import STATUSES, ExitStatus, status_of
from .parsing.dumps import last_dump
from .transcript import Hit, Transcript
from .verdict import Candidate, word

_KILL_COMMAND = re.compile(
    r"""(?m)^(?![ \t]*#)(?:.{0,200}?(?:!|(?:system|run|call|Popen)\(\[?f?["']))?[ \t]*"""
    r"""(kill|pkill|killall|taskkill)(?=["']| +[^ =(])"""
)
_CIRCUMSTANTIAL = ("oom-likely", "job-time-up")
_EXCEPTION = re.compile(r"[A-Za-z]Error: ")


def diagnose(evidence: Evidence, catalogue: Catalogue) -> Diagnosis:
    transcript = Transcript(evidence, catalogue.noise)
    status = status_of(evidence)
    ending = status.ending if status else _printed_ending(catalogue, transcript)
    if evidence.activity:
        ending = "hang"
    if evidence.phase == "unknown" and _never_started(catalogue, transcript):
        evidence = replace(evidence, phase="startup")
    stack = evidence.python_stack or last_dump(transcript.text).frames
    if ending == "fault" and (recursion := python_frames.recursion(stack)):
        evidence = replace(evidence, findings=(*evidence.findings, recursion))
    if ending in ("kill", "outside") and (sender := _kill_command_in(evidence.cell)):
        evidence = replace(evidence, findings=(*evidence.findings, sender))
    evidence = replace(evidence, python_stack=stack)

    candidates = _candidates(catalogue.causes, evidence, transcript, status, ending)
    # "Nothing fatal" is only the reader's impression, and any known message overrules it.
    ranked = sorted(
        candidates, key=lambda each: (each.cause.category == "unknown", each.weakness())
    )
    if not ranked:
        fallbacks = (c for c in catalogue.causes if c.category == "unknown" and not c.findings)
        ranked = [Candidate(next(c for c in fallbacks if evidence.phase in c.phases), "unknown")]
    return word(ranked, evidence, transcript, status, catalogue.remedies, survived=False)


def diagnose_error(evidence: Evidence, catalogue: Catalogue) -> Diagnosis | None:
    """Diagnose an exception that the kernel survived. Return None for an ordinary one."""
    causes = [cause for cause in catalogue.causes if cause.survivable]
    # A fault that was printed and got over did not fail this cell, so the exception must show one.
    # Only a failed import is too vague for that: its reason is often on stderr alone.
    raised = Transcript(Evidence(exception=evidence.exception), catalogue.noise)
    if "ImportError:" not in raised.text and not any(raised.find(c.match) for c in causes):
        return None
    kept = tuple(each for each in evidence.findings if each.kind == "shm-leftovers")
    evidence = replace(evidence, findings=kept)
    transcript = Transcript(evidence, catalogue.noise)
    ranked = sorted(_candidates(causes, evidence, transcript, None, None), key=Candidate.weakness)
    if not ranked:
        return None
    return word(ranked, evidence, transcript, None, catalogue.remedies, survived=True)


def _kill_command_in(cell: Cell | None) -> Finding | None:
    if command := _KILL_COMMAND.search((cell and cell.source) or ""):
        return Finding("cell-sends-signal", f"The running cell has the command {command[1]}.")
    return None


def _never_started(catalogue: Catalogue, transcript: Transcript) -> bool:
    return bool(transcript.find(catalogue.starting)) and not transcript.find(catalogue.running)


def _printed_ending(catalogue: Catalogue, transcript: Transcript) -> str | None:
    """With no exit status, a line such as "Segmentation fault" stands in for it."""
    printed = [
        (hit.line, STATUSES[cause.statuses[0]][0])
        for cause in catalogue.causes
        if cause.rank == "signal" and cause.statuses and (hit := transcript.find(cause.match))
    ]
    return max(printed)[1] if printed else None


def _candidates(
    causes: Sequence[Cause],
    evidence: Evidence,
    transcript: Transcript,
    status: ExitStatus | None,
    ending: str | None,
) -> Iterator[Candidate]:
    for cause in causes:
        if evidence.phase not in cause.phases:
            continue
        finding = _finding(cause, evidence)
        hit = transcript.find(cause.match)
        if hit and not _fits(cause, hit, ending):
            hit = None
        by_status = status is not None and status.name in cause.statuses
        if not (finding or hit or by_status) or transcript.find(cause.unless):
            continue
        needed = transcript.find(cause.needs)
        if cause.needs and not (needed or finding):
            continue
        confidence = cause.confidence
        if finding:
            confidence = "likely" if finding.kind in _CIRCUMSTANTIAL else confidence
        elif (hit and _may_be_bystander(cause, hit, evidence, ending)) or (
            not hit and status and not status.certain
        ):
            confidence = "likely"
        yield Candidate(cause, confidence, finding, hit, [needed] if needed else [])


def _finding(cause: Cause, evidence: Evidence) -> Finding | None:
    """A cause names a kind, or `kind:ERROR` for one value of the finding's `error`."""
    for wanted in cause.findings:
        for finding in evidence.findings:
            if wanted in (finding.kind, f"{finding.kind}:{finding.details.get('error')}"):
                return finding
    return None


def _fits(cause: Cause, hit: Hit, ending: str | None) -> bool:
    # A watched kernel's SIGKILL is memory only if the system says so, whatever it had printed.
    if ending == "kill" and cause.category != "killed" and hit.clue.source != "log":
        return False
    return ending is None or ending in cause.endings


def _may_be_bystander(cause: Cause, hit: Hit, evidence: Evidence, ending: str | None) -> bool:
    """Tell whether the message cannot have ended the process by itself."""
    if ending == "fault" and cause.category not in ("memory-fault", "stack-overflow"):
        return True
    # An exception only ends a kernel that is starting.
    raised = hit.clue.source != "exception" and _EXCEPTION.search(hit.clue.text)
    return bool(raised) and evidence.phase != "startup" and cause.category != "startup-environment"
