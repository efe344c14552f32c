"""Adds what the kernel's environment says about an incident to its evidence. It reads the disk."""

from dataclasses import dataclass, replace

from ..model import Change, Evidence
from ..system.installs.changes import changes_since, recent_changes, versions_of
from ..system.installs.inventory import inventory
from ..system.installs.managers import with_managers
from .store.environments import EnvironmentStore, WorkingState, checksum


@dataclass(frozen=True)
class Past:
    """This tells what has changed since a kernel started, and since it last worked."""

    started: float
    environments: EnvironmentStore


def with_packages(evidence: Evidence) -> Evidence:
    runtime = with_managers(evidence.runtime)
    return replace(evidence, runtime=runtime, packages=inventory(runtime))


def with_suspects(evidence: Evidence, past: Past, died: float) -> Evidence:
    from ..system.installs.suspects import suspects_of  # It is slow to load.

    is_of_start = evidence.phase == "startup" or any(
        finding.kind == "handler-raised" for finding in evidence.findings
    )
    suspects = suspects_of(evidence, evidence.packages, is_of_start)
    states = past.environments.working_states(evidence.runtime.prefix or "")
    changes = [
        replace(each, is_involved=each.package in suspects.needed)
        for each in _changes(evidence, states, is_of_start, past.started, died)
    ]
    nearness = {name: at for at, name in enumerate(suspects.needed)}
    changes.sort(key=lambda c: (nearness.get(c.package, len(nearness)), c.seconds_before))
    return replace(evidence, changes=tuple(changes), leads=suspects.leads)


def _changes(
    evidence: Evidence,
    states: tuple[WorkingState, ...],
    is_of_start: bool,
    started: float,
    died: float,
) -> list[Change]:
    packages, prefix = evidence.packages, evidence.runtime.prefix or ""
    source = evidence.cell and evidence.cell.source
    if evidence.phase == "startup":
        worked = states[:1]
    elif is_of_start:  # Such a kernel starts, so only a cell shows that it worked.
        worked = tuple(each for each in states if each.cells)
    else:
        worked = tuple(each for each in states if source and checksum(source) in each.cells)
    if worked and packages:
        return changes_since(worked[0].versions, packages, started, died)
    now = versions_of(packages)
    earlier = next((each.versions for each in states if each.versions != now), {})
    return recent_changes(packages, earlier, prefix, started, died)
