"""The experiments for one death, made concrete and put in order."""

import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from packaging.version import InvalidVersion, Version

from ..diagnosis import python_frames, remedies
from ..diagnosis.catalogue import Catalogue, Experiment
from ..diagnosis.libraries import is_known_package
from ..diagnosis.loading import shared_experiments
from ..diagnosis.package_details import FOUNDATIONS, may_be_of_packages
from ..diagnosis.situation import situation_of
from ..diagnosis.transcript import Transcript
from ..diagnosis.undoing import undo_request
from ..model import Evidence, Incident, Installed
from ..system.installs.inventory import package_named
from ..system.installs.shadowing import find_shadowing
from ..system.installs.suspects import KERNEL_PACKAGES, Suspects, suspects_of
from .slices import Program
from .steps import is_of_start
from .variables import groups_to_unset

_MOST_SUSPECTS, _MOST_LEADS = 3, 4
_ANY = Experiment()
# Versions are tried in the order of a doubt: the suspect's place, 0, 1 or 2, plus one of these.
_DOUBT = {"older": 1.5, "old": 1.6, "same": 2.2}


@dataclass(frozen=True)
class Plan:
    """`parts` are what is changed: a cell, variables, files or requirements. If several of them
    help together, the search goes on for the one that matters."""

    kind: Literal["cell", "imports", "unset", "hide", "install", "upgrade", "reinstall"]
    parts: tuple[str, ...]
    experiment: Experiment = _ANY
    package: Installed | None = None
    between: tuple[Version, Version] | None = None  # one that dies, and one that is too new
    halvings: int = 0

    @property
    def is_fetched(self) -> bool:
        return self.kind in ("install", "upgrade", "reinstall")


def plans_for(
    incident: Incident,
    packages: Sequence[Installed],
    variables: Collection[str],
    catalogue: Catalogue,
) -> list[Plan]:
    """Put first what the evidence points at, then the cheap, and last the unlikely and unsafe."""
    evidence, is_start = _evidence(incident), is_of_start(incident)
    experiments = _experiments(incident, evidence, catalogue)
    pointed: list[Plan] = []
    unlikely: list[Plan] = []
    if is_start and (files := find_shadowing(incident.runtime, evidence.stderr)):
        pointed.append(Plan("hide", tuple(each.details["file"] for each in files)))
    suspects = suspects_of(evidence, packages, is_start)
    if may_be_of_packages(incident.diagnosis):
        involved = undo_request(each for each in incident.changes if each.is_involved)
        pointed.append(Plan("install", involved.requirements))
        pointed += [Plan("install", (each.wanted,)) for each in suspects.leads[:_MOST_LEADS]]
        missing = [each for each in suspects.involved if not package_named(each, packages)]
        pointed += [Plan("install", (each,)) for each in filter(is_known_package, missing)]
        unlikely += [Plan("install", (each.wanted,)) for each in suspects.other_leads[:_MOST_LEADS]]
        unlikely.append(Plan("install", undo_request(incident.changes).requirements))
        experiments += shared_experiments()["any-start" if is_start else "any-crash"]
    cheap = [
        Plan("imports" if each.imports else "cell", (each.imports or f"%env {each.env}",), each)
        for each in dict.fromkeys(experiments)
        if not (each.package or is_start)
    ]
    if incident.diagnosis.category != "out-of-memory":
        usual, everything = groups_to_unset(variables)
        cheap.append(Plan("unset", usual))
        unlikely.append(Plan("unset", everything))
    versions = _version_plans(experiments, incident, suspects, packages)
    plans: dict[object, Plan] = {}
    for plan in (*pointed, *cheap, *versions, *unlikely):
        plans.setdefault((plan.kind, plan.parts), plan)
    return sorted((p for p in plans.values() if p.parts), key=lambda p: bool(p.experiment.risk))


def imports_in_order(order: str, program: Program) -> list[str]:
    """Return the program's libraries in that order, or nothing if it would be no change."""
    modules = [module for step in program for module in step.imports]
    modules = [m for m in dict.fromkeys(modules) if m.split(".")[0] not in sys.stdlib_module_names]
    if len({module.split(".")[0] for module in modules}) < 2:
        return []
    return modules[::-1] if order == "reversed" else modules[-1:] * (len(modules) > 2)


def _evidence(incident: Incident) -> Evidence:
    return Evidence(
        incident.output.stderr,
        incident.output.stdout,
        cell=incident.cell,
        python_stack=incident.python_stack,
        native_stack=incident.native_stack,
        culprit=incident.culprit,
        caller=incident.caller,
        runtime_copies=incident.runtime_copies,
        runtime=incident.runtime,
        arguments=incident.arguments,
        changes=incident.changes,
        earlier_cells=incident.history.cells[:-1],
    )


def _experiments(incident: Incident, evidence: Evidence, catalogue: Catalogue) -> list[Experiment]:
    cause = next((c for c in catalogue.causes if c.id == incident.diagnosis.cause), None)
    if cause is None:
        return []
    offered = [remedy for remedy in catalogue.remedies if remedies.is_for(remedy, cause)]
    situation = situation_of(
        evidence, cause.id, python_frames.innermost_package(evidence.python_stack)
    )
    chosen = remedies.choose(offered, situation, Transcript(evidence, catalogue.noise))
    found = [each for choice in chosen for each in choice.remedy.experiments]
    return [*found, *cause.experiments]


def _version_plans(
    experiments: Sequence[Experiment],
    incident: Incident,
    suspects: Suspects,
    packages: Sequence[Installed],
) -> list[Plan]:
    likeliest = [*suspects.involved, *suspects.imported][:_MOST_SUSPECTS]
    likeliest.sort(key=lambda name: name in FOUNDATIONS)
    ranked: list[tuple[float, Plan]] = []
    for experiment in filter(lambda each: each.package, experiments):
        if experiment.package == "kernel":
            names = tuple(each for each in KERNEL_PACKAGES if package_named(each, packages))
            kind: Literal["upgrade", "reinstall"]
            kind = "reinstall" if experiment.version == "same" else "upgrade"
            ranked.append((4 if kind == "reinstall" else 2.5, Plan(kind, names, experiment)))
        for doubt, name in _packages(experiment, likeliest, incident, suspects):
            if (package := package_named(name, packages)) and (plan := _plan(experiment, package)):
                ranked.append((doubt + _DOUBT.get(experiment.version, 0), plan))
    return [plan for _, plan in sorted(ranked, key=lambda each: each[0])]


def _packages(
    experiment: Experiment, likeliest: list[str], incident: Incident, suspects: Suspects
) -> Iterator[tuple[float, str]]:
    if experiment.package == "culprit":
        yield from enumerate(likeliest)
    elif experiment.package == "changed":
        unknown = (each for each in incident.changes if not each.previous)
        yield from ((0, e.package) for e in unknown if e.package in (*likeliest, "numpy"))
    elif experiment.package != "numpy":
        yield 0 if experiment.package not in KERNEL_PACKAGES else 1.2, experiment.package
    elif likeliest:  # With no library, it is not numpy either.
        doubts = {"newer": 2.5, "old": -0.4 if "numpy" in suspects.needed else 1}
        yield doubts.get(experiment.version, 0), "numpy"


def _plan(experiment: Experiment, package: Installed) -> Plan | None:
    try:
        version = Version(package.version or "")
    except InvalidVersion:
        return None
    if experiment.version == "same":
        return Plan("reinstall", (package.name,), experiment, package)
    # numpy breaks compiled code only at a major release, and most others can at any series.
    is_by_major = version.major > 1 and (package.name == "numpy" or not package.is_native)
    series = version.major if is_by_major else f"{version.major}.{version.minor}"
    older = f"<{version.public}"
    named = {"newer": f">{version.public}", "older": older, "before": older, "old": f"<{series}"}
    bound = named.get(experiment.version, experiment.version)
    return Plan("install", (package.name + bound,), experiment, package)
