"""Reads the verdicts in a log of a server that has us, from the line of JSON for each death."""

import re
from collections.abc import Iterator, Sequence
from typing import cast

from ...model import Clue, Confidence, Diagnosis, Evidence, Fix
from ...probe.mark import MARK
from .. import wording
from ..catalogue import Catalogue
from .entry import Entry
from .lives import Life

_RECORD = re.compile(
    rf'"{MARK}":1,"id":"(?P<id>[\w-]{{1,64}})",[^{{}}]*?"kind":"death","cause":"(?P<cause>[\w-]+)",'
    r'[^{}]*?"confidence":"(?P<confidence>confirmed|likely|unknown)"'
)


def is_own_line(line: Entry) -> bool:
    """Tell whether we wrote the line. What such a line quotes is no evidence of a death."""
    return "More: jupyter kerneldoctor show" in line.text or MARK in line.text


def own_verdicts(lives: Sequence[Life], catalogue: Catalogue) -> Iterator[Diagnosis]:
    """Yield our verdicts, newest first, unless we did not watch the latest death."""
    found = [
        (at, match)
        for at, life in enumerate(lives)
        for line in filter(is_own_line, life.lines)
        if (match := _RECORD.search(line.text))
    ]
    # A verdict comes a moment before or after the server's notice of the same death.
    if found and sum(life.died and not life.repeats for life in lives[found[-1][0] :]) <= 1:
        yield from (_verdict(match, catalogue) for _, match in reversed(found))


def _verdict(record: re.Match[str], catalogue: Catalogue) -> Diagnosis:
    causes = {cause.id: cause for cause in catalogue.causes}
    cause = causes.get(record["cause"], causes["unknown"])
    show = f"jupyter kerneldoctor show {record['id']}"
    more = Fix("See the cell, the line and the whole diagnosis, on that server.", show)
    return Diagnosis(
        category=cause.category,
        cause=cause.id,
        confidence=cast(Confidence, record["confidence"]),
        summary=f"{cause.title}.",
        explanation="Kernel Doctor watched this kernel, and wrote this verdict to the log.",
        evidence=(Clue("log", f"Incident {record['id']} has the cause {cause.id}."),),
        fixes=(more, *wording.fixes(cause.fixes, {}, Evidence(on_our_server=True))),
        docs=cause.docs,
    )
