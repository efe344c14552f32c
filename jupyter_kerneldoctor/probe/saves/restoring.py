"""The new kernel decides here which values to take from a save, and what to do on a failure."""

from __future__ import annotations

import sys
import types
from typing import Any, Callable

from .comparing import is_interchangeable
from .earlier import EarlierRestores
from .gaps import Failure
from .holding import Holding
from .index import read_index
from .loading import Loader, NotLoaded
from .paths import ABSENT, find_loaded
from .rebuilding import kernels_own
from .state import surroundings
from .state.applying import StateRestorer
from .successor import Successor
from .versions import Versions

_LONGEST_CONSTANT = 1000
_SURROUNDINGS = "surroundings: "


class Restorer:
    def __init__(
        self,
        shell: Any,
        changes: Any,
        request: dict[str, Any],
        descriptors: list[int],
        earlier: EarlierRestores,
        announce: Callable[[str], None],
    ) -> None:
        self._shell, self._changes, self._earlier, self._announce = (
            shell,
            changes,
            earlier,
            announce,
        )
        index = self._index = read_index(descriptors[0])
        self._variables = {each["name"]: each for each in index.header["variables"]}
        self._named, self._takes_all = set(request["names"]), request["all"]
        self._overwrites = bool(self._named or self._takes_all)
        self._fatal = set(request["fatal"]) - self._named
        self._successor = Successor(shell.user_ns, changes, self._takes_all)
        given = [*kernels_own(shell, sys.stdout, sys.stderr)[:-1], self._successor]
        self._loader = Loader(index, descriptors[1], given, self._begin, self._fatal)
        self._versions = Versions(index.header["packages"], changes)
        self._holding = Holding(
            index, self._loader.owners_needed, request, self._versions, self._begin
        )
        self._restored: list[str] = []
        self._skipped: dict[str, Failure] = {}
        self._gaps: dict[str, list[Failure]] = {}
        self._notes: list[tuple[str, str]] = []
        self._imported_again: set[str] = set()
        self._current: str | None = None
        self._is_first = not earlier.back

    def run(self) -> dict[str, Any]:
        try:
            self._restore()
        finally:
            self._earlier.keep_from(self._loader, self._index, self._shell.events)
            del self._loader  # It is in a cycle with this object, and would keep the values alive.
            self._successor.forget_copies()
            self._earlier.let_go()
            self._successor.finalizers.end()
        return self._report()

    def _restore(self) -> None:
        index, earlier = self._index, self._earlier
        wanted, local_names = self._wanted()
        for name in wanted - index.records.keys():
            self._skipped[name] = index.failure(name)
        names = [name for name in index.records if name in wanted]
        names.sort(key=earlier.interrupted.__contains__)
        # Whoever asks for a value again wants the saved one, not what has become of it since.
        is_again = self._overwrites and not earlier.back.keys().isdisjoint([*names, *local_names])
        earlier.lend_to(self._loader, is_again)
        state = StateRestorer(
            self._shell,
            self._changes,
            index.header,
            self._successor,
            self._versions,
            self._takes_all,
        )
        try:
            if self._is_due(_SURROUNDINGS):
                told = index.header["surroundings"]
                self._notes += surroundings.adopt(told, self._changes, self._takes_all)
                earlier.back[_SURROUNDINGS] = 0
            with state.own_folders_on_path():
                self._take_all(names, state)
                self._take_locals(local_names)
                for entry in filter(self._is_due, state.entries()):
                    if state.apply(entry, self._load_state):
                        earlier.back[entry] = 0
            state.finish()
        except KeyboardInterrupt:
            earlier.interrupted.add(self._current)
            done = {*self._restored, *self._skipped}
            left = (name for name in names if name not in done and not self._is_back(name))
            self._skipped.update((name, {"why": "interrupted"}) for name in left)
            self._notes.append(("interrupted", ""))
            earlier.said.discard(self._notes[-1])
        self._notes += state.notes

    def _wanted(self) -> tuple[set[str], list[str]]:
        """Return the variables, and the locals, which need the namespace that holds them."""
        header = self._index.header
        wanted, holder = self._named & self._variables.keys(), header["running"]["name"]
        if not self._named:
            return set(self._variables), header["locals"]
        local_names = [each for each in header["locals"] if self._named & {each, holder}]
        return wanted | (
            {holder} if local_names and not self._is_back(holder) else set()
        ), local_names

    def _is_due(self, entry: str) -> bool:
        """The state comes once. A later restore must not wind a random stream back."""
        return bool(self._takes_all or entry not in self._earlier.back)

    def _take_all(self, names: list[str], state: StateRestorer) -> None:
        modules = {name for name in names if self._variables[name]["role"] == "module"}
        for name in filter(modules.__contains__, names):
            self._take(name, may_salvage=False)
        state.import_own_modules(self._may_run, self._overwrites)
        if not self._overwrites:  # The user may have changed a library's object since.
            owners = ((name, self._index.records[name].get("owner")) for name in names)
            self._successor.kept.update(
                (owner[0], owner[1])
                for name, owner in owners
                if owner and owner[0] not in self._changes.own_modules and self._must_stay(name)
            )
        self._imported_again = set(filter(self._is_as_imported, names))
        for name in names:
            if name not in modules:
                self._take(name, may_salvage=False)
        # An object's own code may have needed a variable that came after it.
        for name in [each for each in names if each in self._skipped]:
            if self._skipped[name].get("subject") == "NameError":
                self._loader.try_again(name)
            if self._skipped[name]["why"] in ("rebuild", "shared", "import"):
                del self._skipped[name]
                self._take(name, may_salvage=True)

    def _take(self, name: str, may_salvage: bool) -> None:
        must_stay = self._must_stay(name) and name not in self._imported_again
        if self._must_stay(name) and self._is_back(name):
            return
        try:
            if must_stay and not self._may_be_the_same(name):
                raise NotLoaded({"why": "set-since"})
            value = self._load(name, may_salvage)
            owner = tuple(self._index.records[name].get("owner", ()))
            is_other = must_stay and not is_interchangeable(self._users_value(name), value)
            if is_other or (must_stay and owner in self._successor.differing):
                raise NotLoaded({"why": "set-since"})
        except NotLoaded as failure:
            self._skipped[name] = {"why": "set-since"} if must_stay else failure.args[0]
            return
        if type(value) is types.ModuleType:
            surroundings.import_submodules(value.__name__, self._changes.carried["imports"])
        self._shell.user_ns[name] = value
        self._note_back(name, value)
        self._restored.append(name)

    def _is_as_imported(self, name: str) -> bool:
        """Such a name follows its module's object, which may have to be replaced by its copy."""
        owner = tuple(self._index.records[name].get("owner", ()))
        if not owner or owner in self._successor.kept:
            return False
        return find_loaded(*owner) is self._users_value(name) is not ABSENT

    def _may_be_the_same(self, name: str) -> bool:
        """Only such a value is worth loading, to compare it with the one that the name has now."""
        record = self._index.records[name]
        if "owner" in record:
            return find_loaded(*record["owner"]) is self._users_value(name)
        is_small = record["pickle"] < _LONGEST_CONSTANT and not (
            record["buffers"] or record["needs"]
        )
        return self._variables[name]["role"] == "code" or (is_small and record["objects"] <= 1)

    def _take_locals(self, names: list[str]) -> None:
        holder = self._index.header["running"]["name"]
        if not (names and self._is_back(holder)):
            return
        self._changes.carried["crashed"] = id(self._shell.user_ns[holder])
        for name in names:
            if name in self._earlier.back and not (self._overwrites or holder in self._restored):
                continue
            try:
                value = self._load(name, may_salvage=True)
            except NotLoaded as failure:
                self._skipped[name] = failure.args[0]
                continue
            target, *steps, last = name.split(".")
            inside = vars(self._shell.user_ns[target])
            for step in steps:
                inside = vars(inside.setdefault(step, types.SimpleNamespace()))
            inside[last] = value
            self._note_back(name, value)
            self._restored += [name] if holder not in self._restored else []

    def _load(self, name: str, may_salvage: bool) -> Any:
        """A value that was asked for is never held back."""
        is_asked_for = self._takes_all or self._named & {name, name.partition(".")[0]}
        return self._load_unless_held(name, may_salvage, may_be_held=not is_asked_for)

    def _load_state(self, entry: str, may_be_held: bool) -> Any:
        value = self._load_unless_held(entry, True, may_be_held and not self._takes_all)
        title = entry.partition(": ")[2].replace(":", ".")
        self._notes += self._notes_on(entry, title)
        if not entry.startswith("options") and self._loader.gaps_in(entry):
            self._notes.append(("not-restored", f"a part of {title}"))
        return value

    def _load_unless_held(self, name: str, may_salvage: bool, may_be_held: bool) -> Any:
        if name not in self._index.records:
            raise NotLoaded(self._index.failure(name))
        why = may_be_held and name not in self._fatal and self._holding.why_held(name)
        if why:
            raise NotLoaded({**why, "held": True})
        return self._loader.load(name, may_salvage)

    def _note_back(self, name: str, value: object) -> None:
        self._earlier.back[name] = id(value)
        self._notes += self._notes_on(name, name)
        gaps = self._loader.gaps_in(name)
        if gaps:
            self._gaps[name] = gaps

    def _notes_on(self, name: str, title: str) -> list[tuple[str, str]]:
        notes = self._index.records[name].get("notes", ())
        return [(why, subject or title) for why, subject in notes]

    def _report(self) -> dict[str, Any]:
        earlier, header = self._earlier, self._index.header
        tried = (name for name, skip in self._skipped.items() if skip["why"] != "interrupted")
        earlier.tried.update(tried, self._restored)
        upgraded = {each["subject"]: each for each in self._versions.all_changes()}
        notes = [*self._notes, *self._successor.classes.notes, *(("version", e) for e in upgraded)]
        new_notes = [each for each in dict.fromkeys(notes) if each not in earlier.said]
        earlier.said.update(notes)
        in_order = (*self._variables, *header["locals"])
        return {
            "restored": self._restored,
            "skipped": {name: self._skipped[name] for name in in_order if name in self._skipped},
            "gaps": self._gaps,
            "back": len(earlier.back.keys() & self._variables.keys()),
            "untried": len(set(self._index.saved_variables()) - earlier.tried),
            "notes": new_notes,
            "upgraded": upgraded,
            "is_first": self._is_first,
            "running": header["running"],
            "locals": [name for name in header["locals"] if name in earlier.back],
            "data": [
                name
                for name in self._restored
                if self._variables.get(name, {}).get("role") == "data"
            ],
        }

    def _begin(self, name: str) -> None:
        self._current = name
        self._announce(name)

    def _may_run(self, name: str) -> bool:
        if name not in self._fatal:
            self._begin(name)
        return name not in self._fatal

    def _must_stay(self, name: str) -> bool:
        return not self._overwrites and self._users_value(name) is not ABSENT

    def _users_value(self, name: str) -> object:
        value = self._shell.user_ns.get(name, ABSENT)
        return ABSENT if value is self._shell.user_ns_hidden.get(name, ABSENT) else value

    def _is_back(self, name: str) -> bool:
        return self._earlier.back.get(name) == id(self._users_value(name))
