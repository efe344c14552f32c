"""This module decides what a save holds, and in which order: the most valuable first."""

from __future__ import annotations

import contextlib
import sys
from types import FrameType
from typing import Any, Callable

from .errors import Unsavable
from .objects.handles import is_open_descriptor
from .objects.owners import find_owners
from .passwords import Passwords
from .paths import ABSENT
from .state import losses, own_modules, surroundings
from .state.cell_text import CellText
from .state.merge_size import rows_of_running_merge
from .state.reading import readers_of_state
from .versions import versions_of

_SMALL_BYTES = 1 << 20
_ORDER = ("module", "code", "small", "state", "data", "global", "last", "local")


class Contents:
    def __init__(
        self,
        shell: Any,
        changes: Any,
        typed: list[str],
        values: dict[str, Any],
        variables: list[dict[str, Any]],
        plan: dict[str, Any],
        innermost_frame: Callable[[], FrameType | None],
    ) -> None:
        """`typed` is what `getpass` has returned. `variables` describes the `values`."""
        changes.note_imports()
        self._shell, self._innermost_frame = shell, innermost_frame
        self.changes, self.values, self.passwords = changes, values, Passwords(typed)
        self._text = text = CellText(shell, changes)
        self._own = own_modules.OwnModules(changes)
        self._state = readers_of_state(shell, changes, text)
        self._readers = {**self._state, **self._own.readers}
        named = {*text.words, *values, *changes.carried.get("adopted", ())}
        self.owners = find_owners(self._own.owners, changes.own_modules, named, text.assigned)
        # The writer will change its own environment.
        self._surroundings = surroundings.describe(
            changes, text, self.passwords, plan["with_source"]
        )
        last = set(plan["last"])
        self.entries = [{k: v for k, v in each.items() if k != "owner"} for each in variables]
        for role, names in (("state", self._state), ("global", self._own.readers)):
            self.entries += ({"name": e, "type": e, "size": 0, "role": role} for e in names)
        self.entries.sort(key=lambda each: (_ORDER.index(_rank(each, last)), each["size"]))

    def header(self) -> dict[str, Any]:
        roles = {role: [e for e in self.entries if e["role"] == role] for role in _ORDER}
        return {
            "variables": [e for e in self.entries if e["role"] in ("module", "code", "data")],
            "locals": [each["name"] for each in roles["local"]],
            "state": list(self._state),
            "own_modules": self._own.described,
            "packages": versions_of(self.changes),
            "losses": losses.find(self._shell, self.changes, self._text, self._own.sources),
            "surroundings": self._surroundings,
            "has_numpy": "numpy" in sys.modules,
        }

    def merge_rows(self) -> int | None:
        with contextlib.suppress(Exception):  # It goes by pandas's own workings.
            return rows_of_running_merge(self._innermost_frame())
        return None

    def read(self, name: str) -> Any:
        """Return an entry's value, or raise Unsavable."""
        if name in self.values:
            return self._unless_a_handle(name, self.values[name])
        try:
            value = self._readers[name]()
        except Exception:
            raise Unsavable("unreadable") from None
        if value is ABSENT:
            raise Unsavable("absent")
        return value

    def _unless_a_handle(self, name: str, value: Any) -> Any:
        """A descriptor or a process id is a plain number, so only its cell shows what it is."""
        why = self._text.handles.get(name.rpartition(".")[2])
        numbers = value if why and type(value) in (tuple, list) else [value]
        if why == "descriptor" and any(map(is_open_descriptor, numbers)):
            raise Unsavable("descriptor-number")
        if why == "process" and type(value) is int and value > 0:
            raise Unsavable("process-number")
        return value


def _rank(entry: dict[str, Any], last: set[str]) -> str:
    if entry["role"] != "data":
        return str(entry["role"])
    return "last" if entry["name"] in last else "small" if entry["size"] < _SMALL_BYTES else "data"
