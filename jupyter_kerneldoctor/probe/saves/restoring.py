"""The new kernel decides here which variables to take from a save, and what to do on a failure."""

from __future__ import annotations

import sys
import types
from typing import Any, Callable

from . import surroundings
from .earlier import EarlierRestores
from .gaps import Failure
from .index import read_index
from .loading import Loader, NotLoaded
from .parts import FLAT
from .rebuilding import kernels_own

_LONGEST_CONSTANT = 1000
_ABSENT = object()


class Restorer:
    def __init__(
        self,
        shell: Any,
        request: dict[str, Any],
        descriptors: list[int],
        earlier: EarlierRestores,
        announce: Callable[[str], None],
    ) -> None:
        self._shell, self._earlier, self._announce = shell, earlier, announce
        index = self._index = read_index(descriptors[0])
        self._variables = {each["name"]: each for each in index.header["variables"]}
        self._wanted = set(request["names"] or self._variables)
        self._overwrites = bool(request["names"] or request["all"])
        given = kernels_own(shell, sys.stdout, sys.stderr)
        fatal = set(request["fatal"]) - set(request["names"])
        self._loader = Loader(index, descriptors[1], given, self._begin, fatal)
        self._restored: list[str] = []
        self._skipped: dict[str, Failure] = {}
        self._gaps: dict[str, list[Failure]] = {}
        self._current: str | None = None

    def run(self, at_start: dict[str, Any]) -> dict[str, Any]:
        index, earlier, told = self._index, self._earlier, self._index.header["surroundings"]
        for name in self._wanted - index.records.keys():
            self._skipped[name] = index.failures.get(name, {"why": "unsaved"})
        names = [name for name in index.records if name in self._wanted]
        names.sort(key=earlier.interrupted.__contains__)
        # Whoever asks for a value again wants the saved one, not what has become of it since.
        earlier.lend_to(
            self._loader, self._overwrites and not earlier.back.keys().isdisjoint(names)
        )
        try:
            surroundings.adopt(told, at_start)
            self._take_all(names, at_start["imports"])
        except KeyboardInterrupt:
            earlier.interrupted.add(self._current)
            done = {*self._restored, *self._skipped}
            left = (name for name in names if name not in done and not self._is_back(name))
            self._skipped.update((name, {"why": "interrupted"}) for name in left)
        tried = (name for name, skip in self._skipped.items() if skip["why"] != "interrupted")
        earlier.tried.update(tried, self._restored)
        earlier.keep_from(self._loader, index, self._shell.events)
        del self._loader  # It is in a cycle with this object, and would keep the values alive.
        return {
            "restored": self._restored,
            "skipped": {
                name: self._skipped[name] for name in self._variables if name in self._skipped
            },
            "gaps": self._gaps,
            "back": len(earlier.back),
            "untried": len(index.records.keys() - earlier.tried),
            "withheld_environment": told["withheld_environment"],
        }

    def _take_all(self, names: list[str], imports: list[str]) -> None:
        for name in names:
            self._take(name, imports, may_salvage=False)
        # An object's own code may have needed a variable that came after it.
        for name in [each for each in names if each in self._skipped]:
            if self._skipped[name].get("subject") == "NameError":
                self._loader.try_again(name)
            if self._skipped[name]["why"] in ("rebuild", "shared", "import"):
                del self._skipped[name]
                self._take(name, imports, may_salvage=True)

    def _take(self, name: str, imports: list[str], may_salvage: bool) -> None:
        present, record = self._users_value(name), self._index.records[name]
        must_stay = present is not _ABSENT and not self._overwrites
        if must_stay and self._is_back(name):
            return
        is_constant = not (record["objects"] or record["needs"])
        if must_stay and not (is_constant and record["pickle"] < _LONGEST_CONSTANT):
            self._skipped[name] = {"why": "set-since"}
            return
        try:
            value = self._loader.load(name, may_salvage)
        except NotLoaded as failure:
            self._skipped[name] = {"why": "set-since"} if must_stay else failure.args[0]
            return
        if must_stay and not _is_same(present, value):
            self._skipped[name] = {"why": "set-since"}
            return
        if type(value) is types.ModuleType:
            surroundings.import_submodules(value.__name__, imports)
        gaps = self._loader.gaps_in(name)
        if gaps:
            self._gaps[name] = gaps
        self._shell.user_ns[name], self._earlier.back[name] = value, id(value)
        self._restored.append(name)

    def _begin(self, name: str) -> None:
        self._current = name
        self._announce(name)

    def _users_value(self, name: str) -> object:
        value = self._shell.user_ns.get(name, _ABSENT)
        return _ABSENT if value is self._shell.user_ns_hidden.get(name, _ABSENT) else value

    def _is_back(self, name: str) -> bool:
        return self._earlier.back.get(name) == id(self._users_value(name))


def _is_same(one: Any, other: Any) -> bool:
    """A cell that was run again has often set a name to the module or constant that it had."""
    return one is other or (type(one) is type(other) and type(one) in FLAT and one == other)
