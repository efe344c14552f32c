"""This module says which values may be wrong, and so stay in the save until they are asked for."""

from __future__ import annotations

import functools
from typing import Callable

from .gaps import Failure
from .index import Index
from .versions import Versions


class Holding:
    def __init__(
        self,
        index: Index,
        owners_needed: dict[str, set[str]],
        damage: str | None,
        versions: Versions,
        announce: Callable[[str], None],
    ) -> None:
        """`damage` says why the old kernel's memory cannot be trusted. A value is judged together
        with those whose objects it shares."""
        self._damage, self._announce = damage, announce
        self._risk_in = functools.lru_cache(None)(versions.risk_in)
        self._raw: set[str] = set()
        self._packages: dict[str, set[str]] = {}
        for name, record in index.records.items():
            if "raw" in record or owners_needed[name] & self._raw:
                self._raw.add(name)
            inherited = (self._packages[each] for each in owners_needed[name])
            self._packages[name] = set(record.get("packages", ())).union(*inherited)

    def why_held(self, name: str) -> Failure | None:
        if self._damage and name in self._raw:
            return {"why": self._damage}
        if self._packages[name]:
            self._announce(name)  # Its packages are imported now.
        risk = next(filter(None, map(self._risk_in, sorted(self._packages[name]))), None)
        return risk and {"why": "version", **risk}
