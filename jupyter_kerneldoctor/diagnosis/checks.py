"""Checks that signatures compile and templates can be filled, which is too slow for loading."""

import re
from collections.abc import Mapping, Sequence
from typing import get_args

from ..model import FindingKind
from . import situation, wording
from .catalogue import Advice, Cause, Remedy
from .facts import FACTS, FINDING_DETAILS, OF_A_KERNEL
from .loading import CATEGORIES
from .regex_syntax import PatternError
from .toml_files import CauseError

_ID = re.compile(r"[a-z0-9][a-z0-9-]{1,59}")
_FINDING = re.compile(rf"(?:{'|'.join(get_args(FindingKind))})(?::[\w-]+)?")
_ALWAYS_KNOWN = {"place": "", "called_from": "", "python": "python", **OF_A_KERNEL}


def check_cause(cause: Cause) -> None:
    _check_id_and_docs(cause)
    if not cause.summary:
        raise CauseError("field 'summary' is missing")
    for finding in cause.findings:
        if not _FINDING.fullmatch(finding):
            raise CauseError(f"field 'findings' has {finding!r}, which is no kind of finding")
    known = _captured_names(cause, ("match", "needs", "unless", "details"))
    required = {
        "summary": cause.summary,
        "likely_summary": cause.likely_summary,
        "survived_summary": cause.survived_summary,
        "explanation": (cause.explanation,),
    }
    _check_templates(required, cause.fixes, known | set(FINDING_DETAILS if cause.findings else ()))
    for name, templates in required.items():
        # What a signature is certain to capture needs no default.
        sure = set.intersection(*(p.names() for p in cause.match)) if cause.match else set()
        sure = set() if cause.findings or cause.statuses else sure
        if templates and not wording.fill(templates[-1], _ALWAYS_KNOWN | dict.fromkeys(sure, "x")):
            raise CauseError(f"field '{name}' needs a default, as in {{library|a library}}")


def check_remedy(remedy: Remedy, causes: Sequence[Cause]) -> None:
    _check_id_and_docs(remedy)
    for name, value in (("for", remedy.causes), ("fixes", remedy.fixes)):
        if not value:
            raise CauseError(f"field '{name}' is missing")
    for name in sorted(set(remedy.causes) - {*CATEGORIES, *(cause.id for cause in causes)}):
        raise CauseError(f"field 'for' has {name[:70]!r}, which is no cause or category")
    known = _captured_names(remedy, ("match", "unless")) | set(FINDING_DETAILS)
    for cause in causes:
        if cause.id in remedy.causes:
            known |= {name for pattern in cause.patterns() for name in pattern.names()}
    templates = {"summary": remedy.summary, "explanation": (remedy.explanation or "",)}
    _check_templates(templates, remedy.fixes, known)


def _check_id_and_docs(entry: Cause | Remedy) -> None:
    if not _ID.fullmatch(entry.id):
        raise CauseError("field 'id' must be 2 to 60 lower-case letters, digits and hyphens")
    if entry.docs and not re.fullmatch(r"https?://\S+", entry.docs):
        raise CauseError("field 'docs' must be an http or https address")


def _captured_names(entry: Cause | Remedy, fields: Sequence[str]) -> set[str]:
    names = set()
    for name in fields:
        for pattern in getattr(entry, name):
            try:
                pattern.check()
            except PatternError as error:
                raise CauseError(f"field '{name}' {error}: {pattern.source[:80]}") from None
            names |= pattern.names()
    return names


def _check_templates(
    fields: Mapping[str, Sequence[str]], fixes: Sequence[Advice], captured: set[str]
) -> None:
    advice = [text for fix in fixes for text in (fix.text, fix.command, fix.risk) if text]
    known = {*FACTS, *situation.VALUES, *captured}
    for name, templates in {**fields, "fixes": advice}.items():
        for template in templates:
            if wording.has_stray_brace(template):
                raise CauseError(f"field '{name}' has a brace that is not part of a {{name}}")
            for unknown in sorted(wording.names(template) - known):
                raise CauseError(f"field '{name}' uses {{{unknown}}}, which nothing captures")
