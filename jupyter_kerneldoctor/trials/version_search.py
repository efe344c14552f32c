"""Chooses the next release to try, after one that the code does not run with."""

import itertools
from dataclasses import replace

from packaging.version import InvalidVersion, Version

from .experiments import Plan

_MOST_HALVINGS = 5


def narrower(plan: Plan, version: str | None, had_error: bool) -> list[Plan]:
    """Return the next plan, if there is one. `version` is None if this one found no release."""
    if plan.package and plan.experiment.version in ("older", "old"):
        # That release has a fault of its own, which the one before may not have.
        further = replace(plan, parts=(f"{plan.package.name}<{version}",), halvings=1)
        return [further] if had_error and version and not plan.halvings else []
    if not (plan.package and plan.experiment.version == "newer") or plan.halvings == _MOST_HALVINGS:
        return []
    try:
        if had_error:
            low = plan.between[0] if plan.between else Version(plan.package.version or "")
            high = Version(version or "")
        elif plan.between:
            low, high = Version(version) if version else plan.between[0], plan.between[1]
        else:
            return []
    except InvalidVersion:
        return []
    parts = (
        f"{plan.package.name}>{low.public},<{_halfway(low, high) if version else high.public}",
    )
    next_plan = replace(plan, parts=parts, between=(low, high), halvings=plan.halvings + 1)
    return [next_plan] if parts != plan.parts else []


def in_same_series(plan: Plan) -> list[Plan]:
    """Return a plan for the newest release that only mends faults of the installed one."""
    if not (plan.package and plan.experiment.version == "newer") or plan.between:
        return []
    version = Version(plan.package.version or "")
    parts = (f"{plan.package.name}>{version.public},<{version.major}.{version.minor + 1}",)
    return [replace(plan, parts=parts, between=(version, version), halvings=_MOST_HALVINGS)]


def _halfway(low: Version, high: Version) -> str:
    for at, (lower, higher) in enumerate(
        itertools.zip_longest(low.release, high.release, fillvalue=0)
    ):
        if lower != higher:
            return ".".join(map(str, (*high.release[:at], (lower + higher) // 2 + 1)))
    return high.public
