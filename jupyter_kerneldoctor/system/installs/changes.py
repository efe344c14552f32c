"""This module finds the packages that were installed lately, by the times of their records."""

import contextlib
import os

from ...model import Change, Runtime
from .disk import Budget
from .packages import conda_packages, python_packages

LATELY_SECONDS = 3 * 86400
_MAKING_SECONDS = 15 * 60  # What came this soon after the oldest package made the environment.


def recent_changes(runtime: Runtime, started: float, died: float) -> tuple[Change, ...]:
    """Return the recently installed packages, with the newest first."""
    sites = [site for site in runtime.import_path if os.path.isabs(site)]
    packages = [package for site in sites for package in python_packages(site)]
    packages += conda_packages(runtime.prefix) if runtime.prefix else ()
    installed: dict[str, tuple[float, str | None]] = {}
    budget = Budget(1)
    for package in packages:
        if budget.spent:
            return ()
        with contextlib.suppress(OSError):
            installed.setdefault(package.name, (os.stat(package.record).st_mtime, package.version))
    made = min((time for time, _ in installed.values()), default=0) + _MAKING_SECONDS
    since = min(started, max(made, died - LATELY_SECONDS))
    changes = [
        Change(name, version, round(died - time, 1), since_start=time > started)
        for name, (time, version) in installed.items()
        if since < time <= died
    ]
    return tuple(sorted(changes, key=lambda change: change.seconds_before))
