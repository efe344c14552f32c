"""Reads causes and remedies from TOML. Every complaint names the field."""

import functools
import re
from collections.abc import Collection, Mapping
from typing import cast, get_args

from ..model import Category, Confidence, Phase
from . import wording
from .catalogue import RANKS, REMEDY_RANKS, Advice, Catalogue, Cause, Experiment, Remedy
from .endings import ENDINGS, STATUSES
from .patterns import Pattern
from .regex_syntax import PatternError
from .situation import SIGNS
from .toml_files import DATA, CauseError, read_data, shared_fixes

CATEGORIES: tuple[Category, ...] = get_args(Category)
_EXPERIMENT_FORMS = {
    "env": (r"[A-Za-z_]\w*=[\w.,:/=+-]+", "NAME=value"),
    "imports": ("reversed|last-first", "reversed or last-first"),
    "package": (r"[A-Za-z0-9][\w.-]*", "a package's name, culprit, changed or kernel"),
    "version": (
        r"newer|older|old|before|same|(?:[<>]=?|==)\d[\w.]*",
        "newer, older, old, before, same or like <2",
    ),
}


class _Table:
    """Hands out typed fields, and remembers which, so that a misspelt one is noticed."""

    def __init__(self, fields: Mapping[str, object], prefix: str = "") -> None:
        self._left = dict(fields)
        self._prefix = prefix

    def error(self, name: str, problem: str) -> CauseError:
        return CauseError(f"field '{self._prefix}{name}' {problem}")

    def items(self, name: str) -> list[object]:
        value = self._left.pop(name, [])
        return value if isinstance(value, list) else [value]

    def texts(self, name: str, choices: Collection[str] | None = None) -> tuple[str, ...]:
        values = self.items(name)
        for value in values:
            if not isinstance(value, str) or not value.strip():
                raise self.error(name, "must be text that is not empty")
            if choices is not None and value not in choices:
                raise self.error(name, f"has {value!r}, which is not one of {', '.join(choices)}")
        return cast(tuple[str, ...], tuple(values))

    def optional(self, name: str, choices: Collection[str] | None = None) -> str | None:
        values = self.texts(name, choices)
        if len(values) > 1:
            raise self.error(name, "must be one text, not a list")
        return " ".join(values[0].split()) if values else None

    def text(self, name: str) -> str:
        if value := self.optional(name):
            return value
        raise self.error(name, "is missing")

    def patterns(self, name: str) -> tuple[Pattern, ...]:
        try:
            return tuple(map(Pattern, self.texts(name)))
        except PatternError as error:
            raise self.error(name, str(error)) from None

    def finish(self) -> None:
        for name in self._left:
            raise self.error(name, "is not a known field")


@functools.cache
def builtin_catalogue() -> Catalogue:
    """Load the built-in causes unchecked. The tests check them, so nothing is compiled here."""
    causes = [
        parse_cause({"category": category, **fields})
        for category in CATEGORIES
        for fields in read_data(f"causes/{category}.toml")["cause"]
    ]
    context = _Table(read_data("context.toml"))
    noise = tuple(Pattern(cast(dict[str, str], n)["match"]) for n in context.items("noise"))
    files = sorted((DATA / "remedies").glob("*.toml"))
    remedies = tuple(parse_remedy(each) for file in files for each in read_data(file)["remedy"])
    starting, running = context.patterns("starting"), context.patterns("running")
    return Catalogue(tuple(causes), noise, starting, running, remedies)


@functools.cache
def shared_advice() -> dict[str, Advice]:
    return {name: _advice(fields) for name, fields in shared_fixes().items()}


def parse_cause(fields: Mapping[str, object], origin: str | None = None) -> Cause:
    table = _Table(fields)
    category = table.optional("category", CATEGORIES)
    if category is None:
        raise table.error("category", "is missing")
    phases = ("startup", "unknown") if category == "startup-environment" else get_args(Phase)
    confidence = table.optional("confidence", get_args(Confidence)) or "confirmed"
    cause = Cause(
        id=table.text("id"),
        category=cast(Category, category),
        title=table.text("title"),
        rank=table.optional("rank", RANKS) or "specific",
        confidence=cast(Confidence, confidence),
        summary=table.texts("summary"),
        likely_summary=table.texts("likely_summary"),
        survived_summary=table.texts("survived_summary"),
        explanation=table.text("explanation"),
        fixes=tuple(map(_advice, table.items("fixes"))),
        docs=table.optional("docs"),
        match=table.patterns("match"),
        needs=table.patterns("needs"),
        unless=table.patterns("unless"),
        details=table.patterns("details"),
        findings=table.texts("findings"),
        statuses=table.texts("statuses", STATUSES),
        endings=table.texts("endings", ENDINGS) or ("abort", "fault", "code"),
        phases=table.texts("phases", get_args(Phase)) or phases,
        examples=table.texts("examples"),
        near_misses=table.texts("near_misses"),
        origin=origin,
        experiments=_experiments(table),
    )
    table.finish()
    return cause


def parse_remedy(fields: Mapping[str, object], origin: str | None = None) -> Remedy:
    table = _Table(fields)
    remedy = Remedy(
        id=table.text("id"),
        causes=table.texts("for"),
        rank=table.optional("rank", REMEDY_RANKS) or "normal",
        libraries=table.texts("library"),
        calls=table.texts("call"),
        signs=table.texts("signs", SIGNS),
        match=table.patterns("match"),
        unless=table.patterns("unless"),
        summary=table.texts("summary"),
        explanation=table.optional("explanation"),
        fixes=tuple(map(_advice, table.items("fixes"))),
        drops=tuple(map(_advice, table.texts("drops", shared_advice()))),
        docs=table.optional("docs"),
        examples=table.texts("examples"),
        origin=origin,
        experiments=_experiments(table),
    )
    table.finish()
    return remedy


def _advice(item: object) -> Advice:
    if isinstance(item, str):
        if item in shared_advice():
            return shared_advice()[item]
        if " " not in item:
            raise CauseError(f"field 'fixes' has {item!r}, which is no sentence or shared fix")
        return Advice(item)
    if not isinstance(item, dict):
        raise CauseError("field 'fixes' must list sentences or tables")
    table = _Table(item, "fixes.")
    advice = Advice(
        table.text("text"),
        table.optional("command"),
        table.optional("risk"),
        table.texts("only", [word for group in wording.AUDIENCES for word in group]),
        general=table.items("general") == [True],
    )
    table.finish()
    return advice


@functools.cache
def shared_experiments() -> dict[str, tuple[Experiment, ...]]:
    shared = read_data("experiments.toml")
    return {name: _experiments(_Table(fields)) for name, fields in shared.items()}


def _experiments(table: _Table) -> tuple[Experiment, ...]:
    found: list[Experiment] = []
    for item in table.items("experiments"):
        if isinstance(item, dict):
            found.append(_experiment(_Table(item, "experiments.")))
        elif isinstance(item, str) and item in shared_experiments():
            found += shared_experiments()[item]
        else:
            raise table.error(
                "experiments", f"must list tables, or {', '.join(shared_experiments())}"
            )
    return tuple(found)


def _experiment(table: _Table) -> Experiment:
    given = {name: table.optional(name) or "" for name in _EXPERIMENT_FORMS}
    for name, (pattern, form) in _EXPERIMENT_FORMS.items():
        if given[name] and not re.fullmatch(pattern, given[name], re.ASCII):
            raise table.error(name, f"must be {form}")
    if [name for name in given if given[name]] not in (
        ["env"],
        ["imports"],
        ["package", "version"],
    ):
        raise CauseError("field 'experiments' needs env, or imports, or package and version")
    risk, reveals = table.optional("risk"), table.items("reveals") == [True]
    table.finish()
    return Experiment(**given, risk=risk, reveals=reveals)
