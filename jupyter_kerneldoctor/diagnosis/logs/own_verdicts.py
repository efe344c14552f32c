"""Reads back the verdicts that a server with us has written to its log."""

import re
from collections.abc import Iterator, Sequence
from typing import cast

from ...model import Clue, Confidence, Diagnosis, Evidence, Fix
from ...probe.mark import MARK
from .. import wording
from ..catalogue import Catalogue
from ..parsing.terminal_text import one_line
from .entry import Entry
from .lives import Life

LANDMARK = "more: jupyter kerneldoctor show"

_PARAGRAPH = re.compile(
    r"\[[WIE] [^\]]{1,80}\] Kernel [\w-]{1,64} died\. (?P<words>.{1,4000}?)"
    r" Cause: (?P<cause>[a-z0-9-]{2,60}) \((?P<confidence>confirmed|likely|unknown)\)\."
    r" More: (?P<command>jupyter kerneldoctor show [\w-]{1,64})$"
)


def is_own_line(line: Entry) -> bool:
    """Tell whether we wrote the line. What such a line quotes is no evidence of a death."""
    return LANDMARK in line.text.lower() or MARK in line.text


def own_verdicts(lives: Sequence[Life], catalogue: Catalogue) -> Iterator[Diagnosis]:
    """Yield our verdicts, newest first, unless we did not watch the latest death."""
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
    summary, _, first_fix = one_line(match["words"]).partition(" Try: ")
    causes = {cause.id: cause for cause in catalogue.causes}
    cause = causes.get(match["cause"], causes["unknown"])
    stated = [Fix(first_fix)] if first_fix else []
    more = Fix("See the whole diagnosis, on that server.", match["command"])
    usual = wording.fixes(cause.fixes, {}, Evidence(on_our_server=True))
    return Diagnosis(
        category=cause.category,
        cause=cause.id,
        confidence=cast(Confidence, match["confidence"]),
        summary=summary,
        explanation="Kernel Doctor watched this kernel, and wrote this verdict to the log.",
        evidence=(Clue("log", summary),),
        fixes=tuple({fix.text: fix for fix in (*stated, more, *usual)}.values()),
        docs=cause.docs,
    )
