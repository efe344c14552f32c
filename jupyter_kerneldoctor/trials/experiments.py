"""The experiments of a death's cause and remedies, made concrete and put in order."""

import contextlib
import itertools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.version import InvalidVersion, Version

from ..diagnosis import libraries, python_frames, remedies
from ..diagnosis.catalogue import Catalogue, Experiment
from ..diagnosis.situation import situation_of
from ..diagnosis.transcript import Transcript
from ..model import Evidence, Incident
from ..serial import Json
from ..system.installs.packages import Package, normalise, python_packages
from .slices import Program

_MOST_HALVINGS, _MOST_SUSPECTS = 5, 3


@dataclass(frozen=True)
class Plan:
    """An experiment for this kernel. It has a variable, an order of imports, or a requirement."""

    experiment: Experiment
    package: Package | None = None
    specifier: str = ""
    between: tuple[Version, Version] | None = None  # one that dies, and one that is too new
    halvings: int = 0

    @property
    def requirement(self) -> str:
        return self.package.name + self.specifier if self.package else ""


def plans_for(
    incident: Incident, program: Program, catalogue: Catalogue, earlier: Sequence[Json]
) -> list[Plan]:
    """Return the cheapest plans first and the unsafe last.

    `earlier` are this environment's earlier incidents."""
    installed = {
        package.name: package
        for site in reversed(incident.runtime.import_path)
        for package in python_packages(site)
    }
    plans, suspects = list[Plan](), _suspects(incident, program)
    for experiment in _experiments(incident, catalogue):
        if not experiment.package:
            plans.append(Plan(experiment))
        for name in _packages(experiment.package, suspects, incident) if experiment.package else ():
            if (package := installed.get(normalise(name))) and package.version:
                specifier = _specifier(experiment.version, package, earlier)
                plans += [Plan(experiment, package, specifier)] if specifier else []

    def cost(plan: Plan) -> tuple[bool, bool, bool]:
        name = plan.package and plan.package.name
        is_remote = plan.experiment.package == "culprit" and name not in suspects[:1]
        return bool(plan.experiment.risk), bool(name), is_remote

    return sorted(plans, key=cost)


def narrower(plan: Plan, version: str | None, outcome: str) -> list[Plan]:
    """Return a plan for a version between one that dies and one that raises, if there is one.

    The newest release may raise only because it is too new for the other packages."""
    if not (plan.package and plan.experiment.version == "newer") or plan.halvings == _MOST_HALVINGS:
        return []
    with contextlib.suppress(InvalidVersion):
        if outcome == "error":
            low = plan.between[0] if plan.between else Version(plan.package.version or "")
            high = Version(version or "")
        elif plan.between:
            low, high = Version(version) if version else plan.between[0], plan.between[1]
        else:
            return []
        specifier = f">{low.public},<{_halfway(low, high) if version else high.public}"
        next_plan = replace(
            plan, specifier=specifier, between=(low, high), halvings=plan.halvings + 1
        )
        return [next_plan] if specifier != plan.specifier else []
    return []


def _halfway(low: Version, high: Version) -> str:
    for at, (lower, higher) in enumerate(
        itertools.zip_longest(low.release, high.release, fillvalue=0)
    ):
        if lower != higher:
            return ".".join(map(str, (*high.release[:at], (lower + higher) // 2 + 1)))
    return high.public


def imports_in_order(order: str, program: Program) -> list[str]:
    """Return the program's libraries in that order, or nothing if it would be no change."""
    modules = [module for step in program for module in step.imports]
    modules = [m for m in dict.fromkeys(modules) if m.split(".")[0] not in sys.stdlib_module_names]
    if len({module.split(".")[0] for module in modules}) < 2:
        return []
    return modules[::-1] if order == "reversed" else modules[-1:] * (len(modules) > 2)


def _experiments(incident: Incident, catalogue: Catalogue) -> list[Experiment]:
    cause = next((c for c in catalogue.causes if c.id == incident.diagnosis.cause), None)
    if cause is None:
        return []
    evidence = Evidence(
        incident.output.stderr,
        incident.output.stdout,
        cell=incident.cell,
        python_stack=incident.python_stack,
        native_stack=incident.native_stack,
        culprit=incident.culprit,
        arguments=incident.arguments,
        changes=incident.changes,
        earlier_cells=incident.history.cells[:-1],
    )
    offered = [remedy for remedy in catalogue.remedies if remedies.is_for(remedy, cause)]
    situation = situation_of(
        evidence, cause.id, python_frames.innermost_package(evidence.python_stack)
    )
    chosen = remedies.choose(offered, situation, Transcript(evidence, catalogue.noise))
    found = [each for choice in chosen for each in choice.remedy.experiments]
    return list(dict.fromkeys([*found, *cause.experiments]))


def _suspects(incident: Incident, program: Program) -> list[str]:
    """Return the library that crashed, and others that may have handed it something broken."""
    owners = [incident.culprit, *incident.runtime_copies, *incident.native_stack]
    modules = [python_frames.innermost_package(incident.python_stack) or ""]
    modules += [module for step in reversed(program) for module in step.imports]
    names = [*(each.package for each in owners if each), *map(libraries.package_of, modules)]
    return list(dict.fromkeys(filter(None, names)))[:_MOST_SUSPECTS]


def _packages(wanted: str, suspects: list[str], incident: Incident) -> list[str]:
    if wanted == "culprit":
        return suspects
    if wanted == "changed":
        return [each.package for each in incident.changes if each.package in (*suspects, "numpy")]
    return [wanted] if suspects or wanted != "numpy" else []  # No library, so not numpy either.


def _specifier(wanted: str, package: Package, earlier: Sequence[Json]) -> str | None:
    try:
        version = Version(package.version or "")
    except InvalidVersion:
        return None
    if wanted == "before":
        had = (each for each in _versions_in(earlier, package.name) if each != package.version)
        return f"=={before}" if (before := next(had, None)) else f"<{version.public}"
    series = version.major if version.major > 1 else f"{version.major}.{version.minor}"
    named = {"newer": f">{version.public}", "older": f"<{version.public}", "old": f"<{series}"}
    return named.get(wanted, wanted)


def _versions_in(incidents: Sequence[Json], name: str) -> Iterator[str]:
    for incident in incidents:
        named = [incident.get("culprit") or {}, *incident.get("changes", ())]
        yield from (n["version"] for n in named if n.get("package") == name and n.get("version"))
