"""Adds what the installed packages say to a diagnosis: what has changed since the kernel or the
cell last worked, what is known against a release, and who called the library that crashed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..model import Change, Clue, Diagnosis, Evidence, Fix, Lead
from . import libraries
from .package_commands import PackageCommands, Request
from .parsing.terminal_text import one_line
from .undoing import described, undo_request

_MOST_LEADS = 2
_NOT_OF_PACKAGES = (
    *("out-of-memory", "gpu-memory", "resource-limit", "killed", "no-display"),
    *("shadowed-module", "interpreter-missing", "port-unavailable", "launch-failed"),
    *(
        "users-file-imported",
        "inherited-mpi-launcher",
        "exit-requested",
        "truncated-mapping",
        "library-overwritten",
    ),
)
# These are so well tried that a crash in them is more often the fault of their caller.
FOUNDATIONS = ("numpy", "libopenblas", "openblas", "mkl", "libgcc", "libgcc-ng", "libstdcxx")


def may_be_of_packages(diagnosis: Diagnosis) -> bool:
    if diagnosis.category == "hang":
        return diagnosis.cause in ("handler-raised", "stuck-at-start")
    return not {diagnosis.category, diagnosis.cause} & {*_NOT_OF_PACKAGES}


def with_package_details(diagnosis: Diagnosis, evidence: Evidence) -> Diagnosis:
    if not may_be_of_packages(diagnosis):
        return diagnosis
    commands = PackageCommands(evidence.runtime, evidence.packages)
    first, later, sentences = list[Fix](), list[Fix](), list[str]()
    if changes := [each for each in evidence.changes if each.has_worked_before]:
        what = "this cell last ran" if evidence.cell else "a kernel last worked here"
        sentences.append(f"Since {what}, this has changed: {described(changes)}.")
        is_involved = any(each.is_involved for each in changes)
        (first if is_involved else later).extend(_undo(changes, commands))
    leads = evidence.leads[:_MOST_LEADS]
    first += [fix_for(lead, commands) for lead in leads]
    if (caller := evidence.caller) and caller.package and (culprit := evidence.culprit):
        release = " ".join(filter(None, (caller.package, caller.version)))
        sentences.append(f"It was {release} that called {culprit.package or 'that library'}.")
        text = f"Upgrade {caller.package}, which made the call, or go back to an older release."
        is_listed = libraries.is_known_package(caller.package)
        fix = _fix(text, Request("upgrade", (caller.package,) * is_listed), commands)
        is_general = diagnosis.category in ("memory-fault", "failed-assertion")
        is_likelier = culprit.package in FOUNDATIONS and caller.package not in FOUNDATIONS
        (first if is_general and is_likelier else later).append(fix)
    # A package that was replaced under the running kernel may need only a restart.
    ahead = int(any(each.since_start and each.is_involved for each in evidence.changes))
    own = diagnosis.fixes
    fixes = (*own[:ahead], *first, *own[ahead : ahead + 1], *later, *own[ahead + 1 :])
    return replace(
        diagnosis,
        explanation=one_line(" ".join([diagnosis.explanation, *sentences])),
        evidence=(*diagnosis.evidence, *(Clue("libraries", sourced(lead)) for lead in leads)),
        fixes=tuple(_distinct(fixes)),
    )


def sourced(lead: Lead) -> str:
    return one_line(lead.text + (f" Source: {lead.source}" if lead.source else ""))


def fix_for(lead: Lead, commands: PackageCommands) -> Fix:
    if lead.kind == "hidden":
        text = f"{lead.text} Remove your copy, and restart the kernel."
        return _fix(text, Request("uninstall", (lead.package,)), commands)
    text = f"{lead.text} Install {lead.wanted}, and restart the kernel."
    return _fix(text, Request("install", (lead.wanted,)), commands)


def _undo(changes: Sequence[Change], commands: PackageCommands) -> Iterator[Fix]:
    suspects = [each for each in changes if each.is_involved] or changes
    if (request := undo_request(suspects)).requirements:
        text = f"Go back to what worked: {described(suspects)}. Then restart the kernel."
        yield _fix(text, request, commands)
    else:
        yield Fix(f"If you can do without it, uninstall what is new: {described(suspects)}.")


def _fix(text: str, request: Request, commands: PackageCommands) -> Fix:
    command = commands.command(request)
    note = commands.note(request) if command and request.verb != "uninstall" else ""
    return Fix(one_line(f"{text} {note}".strip()), command)


def _distinct(fixes: Sequence[Fix]) -> list[Fix]:
    by_command: dict[str, Fix] = {}
    for fix in fixes:
        by_command.setdefault(fix.command or fix.text, fix)
    return list(by_command.values())
