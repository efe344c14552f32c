"""Reads back the verdicts that a server with us has written to its log."""

import re
from collections.abc import Iterator, Sequence
from typing import cast

from ...model import Clue, Confidence, Diagnosis, Evidence, Fix
from ...probe.mark import MARK
from .. import wording
from ..catalogue import Catalogue, Cause
from ..parsing.terminal_text import one_line
from .entry import Entry
from .lives import Life

LANDMARK = "more: jupyter kerneldoctor show"

_PARAGRAPH = re.compile(
    r"\[[WIE] [^\]]{1,80}\] Kernel [\w-]{1,64}(?: \(.{1,500}?\))? died\. "
    r"(?P<words>.{1,4000}?)"
    r"(?: Cause: (?P<cause>[a-z0-9-]{2,60}) \((?P<confidence>confirmed|likely|unknown)\)\.)?"
    r" More: (?P<command>jupyter kerneldoctor show [\w-]{1,64})$"
)


def is_own_line(line: Entry) -> bool:
    """A warning's too: what it quotes was no death."""
    return LANDMARK in line.text.lower() or MARK in line.text


def own_verdicts(lives: Sequence[Life], catalogue: Catalogue) -> Iterator[Diagnosis]:
    """Newest first. There are none if the latest death is one that we did not watch."""
    found = [
        (at, match)
        for at, life in enumerate(lives)
        for line in filter(is_own_line, life.lines)
        if (match := _PARAGRAPH.match(line.text))
    ]
    # A verdict comes a moment before or after the server's notice of the same death.
    if found and sum(life.died and not life.repeats for life in lives[found[-1][0] :]) <= 1:
        yield from (_verdict(match, catalogue) for _, match in reversed(found))


def _verdict(match: re.Match[str], catalogue: Catalogue) -> Diagnosis:
    words, _, first_fix = match["words"].partition(" Try: ")
    summary, _, clue = words.partition(" Evidence: ")
    cause = _cause(match["cause"], summary, catalogue)
    unstated = "unknown" if cause.category == "unknown" else "likely"
    stated = [Fix(one_line(first_fix))] if first_fix else []
    more = Fix("See the whole diagnosis, on that server.", match["command"])
    usual = wording.fixes(cause.fixes, {}, Evidence(on_our_server=True))
    return Diagnosis(
        category=cause.category,
        cause=cause.id,
        confidence=cast(Confidence, match["confidence"] or unstated),
        summary=one_line(summary),
        explanation="Kernel Doctor watched this kernel, and wrote this verdict to the log.",
        evidence=(Clue("log", one_line(clue or summary)),),
        fixes=tuple({fix.text: fix for fix in (*stated, more, *usual)}.values()),
        docs=cause.docs,
    )


def _cause(name: str | None, summary: str, catalogue: Catalogue) -> Cause:
    """Release 0.1.0 wrote no cause, which its summary then gives away."""
    causes = {cause.id: cause for cause in catalogue.causes}
    fits = [
        (wording.words_in_common(template, summary), cause.id)
        for cause in catalogue.causes
        for template in (*cause.summary, *cause.likely_summary)
    ]
    length, closest = max(fits, key=lambda fit: fit[0])
    return causes.get(name or (closest if length else ""), causes["unknown"])
