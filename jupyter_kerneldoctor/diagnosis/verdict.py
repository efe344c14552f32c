"""Words the strongest candidate as a Diagnosis, with its evidence and any doubt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..model import Clue, Confidence, Diagnosis, Evidence, Finding
from . import facts, libraries, python_frames, remedies, wording
from .catalogue import RANKS, Cause, Remedy
from .endings import ExitStatus
from .parsing.terminal_text import one_line
from .situation import situation_of
from .transcript import Hit, Transcript

MAX_CLUES = 8

_ROOT_RANKS = ("specific", "family")
_FINDING_SOURCES = {
    "oom-likely": "memory",
    "stack-exhausted": "stack",
    "library-overwritten": "libraries",
    "built-for-numpy-1": "libraries",
}


@dataclass(frozen=True)
class Candidate:
    """A candidate is a cause with what speaks for it: a finding, a line, or the exit status."""

    cause: Cause
    confidence: Confidence
    finding: Finding | None = None
    hit: Hit | None = None
    support: list[Hit] = field(default_factory=list)

    def weakness(self) -> tuple[int, ...]:
        sure = self.confidence == "confirmed"
        # Of two fatal messages the first is the root. Of two that can be survived, the last counts.
        order = 0 if self.hit is None else self.hit.line if sure else -self.hit.line
        basis = 0 if self.finding else 1 if self.hit else 2
        length = self.hit.length if self.hit else 0
        built_in = self.cause.origin is None
        return (RANKS.index(self.cause.rank), basis, not sure, order, built_in, -length)


def _rival(best: Candidate, others: Sequence[Candidate]) -> Candidate | None:
    """Find another root cause of another category, on a line of its own."""
    if best.cause.rank == "system":
        return None
    for other in others:
        same_line = best.hit and other.hit and best.hit.line == other.hit.line
        is_root = other.cause.rank in _ROOT_RANKS and (other.hit or other.finding)
        if is_root and other.cause.category != best.cause.category and not same_line:
            return other
    return None


def word(
    ranked: Sequence[Candidate],
    evidence: Evidence,
    transcript: Transcript,
    status: ExitStatus | None,
    known_remedies: Sequence[Remedy],
    survived: bool,
) -> Diagnosis:
    best, cause = ranked[0], ranked[0].cause
    details = [hit for pattern in cause.details if (hit := transcript.find([pattern]))]
    captured = _captured(best, details, evidence, transcript, status)
    chosen: list[remedies.Choice] = []
    if offered := [remedy for remedy in known_remedies if remedies.is_for(remedy, cause)]:
        situation = situation_of(evidence, cause.id, captured.get("suspect"))
        chosen = remedies.choose(offered, situation, transcript)
        captured = _captured_for(chosen, evidence) | captured | situation.values
        if imported := captured.get("imported"):
            captured.setdefault("suspect", imported)
    values = facts.gather(evidence, captured)

    # Two libraries that clash read each other's data as a huge size, and then ask for that much.
    confidence = "likely" if cause.id == "bad-alloc" and "imported" in values else best.confidence
    templates = (confidence == "likely" and cause.likely_summary) or cause.summary
    if survived:
        templates = cause.survived_summary
    elif "detail" not in values:  # The library's own message says more than ours would.
        templates = (*(each for choice in chosen for each in choice.remedy.summary), *templates)
    sentences = [cause.explanation, *(choice.remedy.explanation or "" for choice in chosen)]
    explanation = " ".join(filter(None, (wording.fill(each, values) for each in sentences)))
    if rival := _rival(best, ranked[1:]):
        confidence = "likely"
        explanation += f" The evidence also fits another cause: {rival.cause.title}."
    support = [*details, *(choice.hit for choice in chosen if choice.hit)]
    clues = [*_clues(ranked, rival, support, evidence, transcript, status)]
    clues += [Clue("libraries", one_line(f.text)) for f in _findings_behind(chosen, evidence)]
    if "arguments" in values:
        clues.append(Clue("stack", f"The line used {values['arguments']}."))
    advice = remedies.merged_advice(cause, [choice.remedy for choice in chosen])
    return Diagnosis(
        category=cause.category,
        cause=cause.id,
        confidence=confidence,
        summary=wording.summary(templates, values),
        explanation=explanation,
        evidence=tuple(dict.fromkeys(clues))[:MAX_CLUES],
        fixes=tuple(wording.fixes(advice, values, evidence)),
        docs=next((choice.remedy.docs for choice in chosen if choice.remedy.docs), cause.docs),
    )


def _captured(
    best: Candidate,
    details: Sequence[Hit],
    evidence: Evidence,
    transcript: Transcript,
    status: ExitStatus | None,
) -> dict[str, str]:
    captured: dict[str, str] = {}
    for hit in (*details[::-1], *best.support, best.hit):
        captured |= hit.values if hit else {}
    captured |= best.finding.details if best.finding else {}
    if status and status.name != "code":
        captured["status"] = status.name
    named = libraries.library_in_message(best.hit.clue.text) if best.hit else None
    if named and best.cause.rank == "symptom":  # Such a message is the library's own.
        captured["culprit"] = named
    if evidence.python_stack:
        suspect = python_frames.innermost_package(evidence.python_stack) or named
    else:
        # A traceback has nothing to do with a signal that comes after it.
        is_exception = bool(best.hit and "Error" in best.hit.clue.text)
        suspect = named or libraries.library_in_report(transcript.text, is_exception)
    return captured | {"suspect": suspect} if suspect else captured


def _findings_behind(chosen: Sequence[remedies.Choice], evidence: Evidence) -> list[Finding]:
    signs = {sign for choice in chosen for sign in choice.remedy.signs}
    return [finding for finding in evidence.findings if finding.kind in signs]


def _captured_for(chosen: Sequence[remedies.Choice], evidence: Evidence) -> dict[str, str]:
    sources = [finding.details for finding in _findings_behind(chosen, evidence)]
    sources += [choice.hit.values for choice in reversed(chosen) if choice.hit]
    return {name: value for source in sources for name, value in source.items()}


def _clues(
    ranked: Sequence[Candidate],
    rival: Candidate | None,
    details: Sequence[Hit],
    evidence: Evidence,
    transcript: Transcript,
    status: ExitStatus | None,
) -> Iterator[Clue]:
    best = ranked[0]
    fatal = next((c for c in ranked[1:] if c.cause.rank == "symptom" and c.hit), None)
    for candidate in filter(None, (best, rival)):
        if (finding := candidate.finding) and finding.text:
            source = "memory" if finding.kind.startswith("memory-") else "system"
            yield Clue(_FINDING_SOURCES.get(finding.kind, source), one_line(finding.text))
    own = sorted(filter(None, (best.hit, *best.support, *details)), key=lambda hit: hit.line)
    hits = [*own, *(c.hit for c in (rival, fatal) if c)]
    yield from {hit.line: hit.clue for hit in hits if hit}.values()
    if status:
        yield Clue("exit", one_line(status.text))
    if origin := facts.origin_text(evidence):
        yield Clue("stack", origin)
    if best.cause.category == "runtime-conflict":
        yield from (Clue("libraries", facts.describe(copy)) for copy in evidence.runtime_copies)
    if (culprit := evidence.culprit) and culprit.library:
        where = f"{culprit.function} in {culprit.library}" if culprit.function else culprit.library
        yield Clue("stack", one_line(f"The innermost library frame is {where}.")[:400])
    # With no known message, a watched kernel's last line is the best lead that there is.
    if best.cause.rank == "fallback" and (last := transcript.last_words()):
        yield last
