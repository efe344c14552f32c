"""This module finds the packages that have changed, and the versions that they had before."""

import os
import re
from collections.abc import Mapping, Sequence

from ...model import Change, Installed
from .disk import read_text

LATELY_SECONDS = 3 * 86400
_MAKING_SECONDS = 15 * 60  # What came this soon after the oldest package made the environment.
_REMOVED = re.compile(r"^-(?:\S*::)?(\S+)-([^-\s]+)-([^-\s]+)$", re.MULTILINE)

Versions = Mapping[str, str]  # by package; a conda package's reads `version=build`


def versions_of(packages: Sequence[Installed]) -> dict[str, str]:
    return {e.name: "=".join(filter(None, (e.version, e.build))) for e in packages if e.version}


def changes_since(
    working: Versions, packages: Sequence[Installed], started: float, died: float
) -> list[Change]:
    """Return all that differs from the versions that worked."""
    now = versions_of(packages)
    changes = [
        _change(each, working.get(each.name), started, died, has_worked_before=True)
        for each in packages
        if each.name in now and working.get(each.name) != now[each.name]
    ]
    removed = sorted(working.keys() - now.keys())
    return changes + [Change(name, None, 0, False, working[name], True) for name in removed]


def recent_changes(
    packages: Sequence[Installed], earlier: Versions, prefix: str, started: float, died: float
) -> list[Change]:
    """Return what was installed lately. `earlier` and conda's history tell what it replaced."""
    now, replaced = versions_of(packages), _replaced_by_conda(prefix)
    made = min((each.time for each in packages), default=0) + _MAKING_SECONDS
    changes = []
    for each in packages:
        known = (earlier.get(each.name), replaced.get(each.conda_name or ""))
        previous = next((one for one in known if one and one != now.get(each.name)), None)
        since = min(started, max(0 if previous else made, died - LATELY_SECONDS))
        if since < each.time <= died:
            changes.append(_change(each, previous, started, died, has_worked_before=False))
    return changes


def _change(
    package: Installed, previous: str | None, started: float, died: float, has_worked_before: bool
) -> Change:
    if previous and not package.build:  # pip has replaced conda's copy, and knows no builds.
        previous = previous.partition("=")[0]
    seconds, is_since_start = round(max(died - package.time, 0), 1), package.time > started
    return Change(
        package.name, package.version, seconds, is_since_start, previous, has_worked_before
    )


def _replaced_by_conda(prefix: str) -> dict[str, str]:
    history = read_text(os.path.join(prefix, "conda-meta", "history")).replace("\r\n", "\n")
    return {name: f"{version}={build}" for name, version, build in _REMOVED.findall(history)}
