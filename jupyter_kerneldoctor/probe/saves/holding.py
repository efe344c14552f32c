"""This module says which values may be wrong, and so stay in the save until they are asked for."""

from __future__ import annotations

import functools
from typing import Any, Callable

from .gaps import Failure
from .index import Index
from .versions import Versions


class Holding:
    def __init__(
        self,
        index: Index,
        owners_needed: dict[str, set[str]],
        request: dict[str, Any],
        versions: Versions,
        announce: Callable[[str], None],
    ) -> None:
        """A value is judged together with those whose objects it shares."""
        self._damage, self._announce = request["damage"], announce
        self._runaway, local_names = set(request["runaway"]), set(index.header["locals"])
        self._risk_in = functools.lru_cache(None)(versions.risk_in)
        self._raw: set[str] = set()
        self._packages: dict[str, set[str]] = {}
        for name, record in index.records.items():
            if "raw" in record or owners_needed[name] & self._raw:
                self._raw.add(name)
            size, too_large = record["pickle"] + sum(record["buffers"]), request["runaway_size"]
            if (name in local_names and 0 < too_large <= size) or owners_needed[
                name
            ] & self._runaway:
                self._runaway.add(name)
            inherited = (self._packages[each] for each in owners_needed[name])
            self._packages[name] = set(record.get("packages", ())).union(*inherited)

    def why_held(self, name: str) -> Failure | None:
        if name in self._runaway:
            return {"why": "runaway"}
        if self._damage and name in self._raw:
            return {"why": self._damage}
        if self._packages[name]:
            self._announce(name)  # Its packages are imported now.
        risk = next(filter(None, map(self._risk_in, sorted(self._packages[name]))), None)
        return risk and {"why": "version", **risk}
