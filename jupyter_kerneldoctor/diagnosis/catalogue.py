"""Defines what causes and remedies are made of."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..model import Category, Confidence
from .patterns import Pattern

# Strongest first: the system's own verdict, a message that names the root cause, a message of a
# known kind, a fatal line that any cause may end in, a sign, the signal, and next to nothing.
RANKS = ("system", "specific", "family", "symptom", "hint", "signal", "fallback")
REMEDY_RANKS = ("first", "normal", "last")


@dataclass(frozen=True, slots=True)
class Advice:
    """Advice is the template of a Fix. `only` names the platforms and installers that it is for. A
    `general` one would fit many deaths, and gives way to remedies."""

    text: str
    command: str | None = None
    risk: str | None = None
    only: tuple[str, ...] = ()
    general: bool = False


@dataclass(frozen=True, slots=True)
class Experiment:
    """An experiment is one change for `find-fix` to try: a variable, an order of imports, or a
    package's version. If one that `reveals` turns the crash into an exception, the search is
    over."""

    env: str = ""
    imports: str = ""
    package: str = ""
    version: str = ""
    risk: str | None = None
    reveals: bool = False


@dataclass(frozen=True, slots=True)
class Cause:
    id: str
    category: Category
    title: str
    rank: str
    confidence: Confidence
    summary: tuple[str, ...]
    likely_summary: tuple[str, ...]
    survived_summary: tuple[str, ...]
    explanation: str
    fixes: tuple[Advice, ...]
    docs: str | None
    match: tuple[Pattern, ...]
    needs: tuple[Pattern, ...]
    unless: tuple[Pattern, ...]
    details: tuple[Pattern, ...]
    findings: tuple[str, ...]
    statuses: tuple[str, ...]
    endings: tuple[str, ...]
    phases: tuple[str, ...]
    examples: tuple[str, ...]
    near_misses: tuple[str, ...]
    origin: str | None = None  # the operator's file, or None for a built-in cause
    experiments: tuple[Experiment, ...] = ()

    @property
    def survivable(self) -> bool:
        return bool(self.survived_summary)

    def patterns(self) -> Iterator[Pattern]:
        yield from (*self.match, *self.needs, *self.unless, *self.details)


@dataclass(frozen=True, slots=True)
class Remedy:
    """A remedy has fixes for some of a cause's deaths, chosen by what is known of each."""

    id: str
    causes: tuple[str, ...]  # their ids or categories
    rank: str
    libraries: tuple[str, ...]
    calls: tuple[str, ...]
    signs: tuple[str, ...]
    match: tuple[Pattern, ...]
    unless: tuple[Pattern, ...]
    summary: tuple[str, ...]
    explanation: str | None
    fixes: tuple[Advice, ...]
    drops: tuple[Advice, ...]
    docs: str | None
    examples: tuple[str, ...]
    origin: str | None = None
    experiments: tuple[Experiment, ...] = ()

    def patterns(self) -> Iterator[Pattern]:
        yield from (*self.match, *self.unless)


@dataclass(frozen=True, slots=True)
class Catalogue:
    """`starting` and `running` tell from a pasted log whether the kernel ever came up."""

    causes: tuple[Cause, ...]
    noise: tuple[Pattern, ...] = ()
    starting: tuple[Pattern, ...] = ()
    running: tuple[Pattern, ...] = ()
    remedies: tuple[Remedy, ...] = ()

    def keywords(self) -> tuple[str, ...]:
        """Return lower-case literals, of which any line that can matter to a signature has one."""
        causes = [cause for cause in self.causes if cause.category != "unknown"]
        patterns = [pattern for cause in causes for pattern in cause.patterns()]
        patterns += [pattern for remedy in self.remedies for pattern in remedy.patterns()]
        patterns += [*self.starting, *self.running]
        words = {literal.lower() for pattern in patterns for literal in pattern.literals}
        return tuple(sorted(words))
