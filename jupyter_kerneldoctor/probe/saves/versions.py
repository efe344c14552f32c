"""This module tells whether a package is still the one that the old kernel had loaded."""

from __future__ import annotations

import importlib
import re
import sys
from typing import Any

# These promise that a later release reads what an earlier one has pickled.
_READ_OLDER_PICKLES = ("numpy", "pandas", "pyarrow", "pytz", "dateutil")


def versions_of(changes: Any) -> dict[str, Any]:
    """Return each loaded package's version, or else the stamp that its file had at the import.
    What is installed may be newer already."""
    return {
        name: _version(sys.modules[name]) or stamp
        for name, stamp in changes.packages.items()
        if name in sys.modules
    }


def _version(module: Any) -> str | None:
    version = getattr(module, "__dict__", {}).get("__version__")
    return str(version)[:50] if isinstance(version, str) else None


class Versions:
    def __init__(self, saved: dict[str, Any], changes: Any) -> None:
        self._saved, self._changes = saved, changes

    def change_in(self, package: str) -> dict[str, Any] | None:
        """Import the package, and describe its change. One that is gone fails by itself later."""
        old = self._saved.get(package)
        try:
            module = importlib.import_module(package) if old else None
        except Exception:
            return None
        if isinstance(old, str):
            new = _version(module)
            return None if new == old else {"subject": package, "old": old, "new": new}
        file = getattr(module, "__file__", None)
        stamp = self._changes.packages.get(package) or (file and self._changes.stamp(file))
        return {"subject": package} if old and stamp and stamp != old else None

    def risk_in(self, package: str) -> dict[str, Any] | None:
        change = self.change_in(package)
        if change and package in _READ_OLDER_PICKLES and change.get("new"):
            return None if _numbers(change["new"]) >= _numbers(change["old"]) else change
        return change

    def all_changes(self) -> list[dict[str, Any]]:
        loaded = (name for name in self._saved if name in sys.modules)
        return [change for change in map(self.change_in, loaded) if change]


def _numbers(version: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", version)[:2]]
