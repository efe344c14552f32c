"""This module rebuilds a cell's class, or takes the one that the same source has made again."""

from __future__ import annotations

import contextlib
import types
from typing import Any

from .comparing import is_equal
from .finalizers import Finalizers
from .objects.definitions import class_named, digest_if_current
from .parts import is_users
from .paths import ABSENT


class Classes:
    def __init__(
        self, namespace: dict[str, Any], changes: Any, finalizers: Finalizers, overwrites: bool
    ) -> None:
        self._namespace, self._changes, self._finalizers = namespace, changes, finalizers
        self._overwrites = overwrites
        self._digests: dict[int, str | None] = {}  # of those made here
        self._reused: dict[int, set[str]] = {}  # each with the attributes that were set since
        self.notes: list[tuple[str, str]] = []

    def make(self, name: str, digest: str | None, make: Any, arguments: tuple[Any, ...]) -> Any:
        """`make` and its `arguments` are cloudpickle's."""
        present, is_enum = class_named(name, self._namespace), isinstance(arguments[0], tuple)
        if digest and isinstance(present, type):
            bases = types.resolve_bases(arguments[0 if is_enum else 2])
            is_same = digest == digest_if_current(present, self._namespace, self._changes)
            if is_same and bases == present.__bases__:
                self._reused[id(present)] = set() if self._overwrites else self._set_since(name)
                return present
            self._finalizers.silence(present)
            self.notes.append(("other-class", name))
        made = make(*arguments[:5], None, None) if is_enum else _empty_class(make, *arguments[:4])
        self._digests[id(made)] = digest
        return made

    def fill(self, kind: Any, set_state: Any, state: Any, members: dict[str, Any]) -> None:
        self._finalizers.give_back(kind)
        if id(kind) in self._reused:
            self._update(kind, state[0] if isinstance(state, tuple) else state)
        else:
            set_state(kind, state)
            if self._digests.get(id(kind)):
                self._changes.define(kind, self._digests[id(kind)])
        for name, attributes in members.items():
            vars(kind[name]).update(attributes)
        self._finalizers.silence(kind)

    def _update(self, kind: Any, attributes: dict[str, Any]) -> None:
        """Cells may have changed the class after its definition."""
        for name, value in attributes.items():
            is_pythons = name[0] == name[-1] == "_" and type(value) is not types.FunctionType
            if is_pythons or name == "_abc_impl":
                continue
            if name not in self._reused[id(kind)]:
                type.__setattr__(kind, name, value)
            elif not is_equal(vars(kind).get(name, ABSENT), value):
                self.notes.append(("set-since", f"{kind.__qualname__}.{name}"))

    def _set_since(self, name: str) -> set[str]:
        outer, dot, inner = f"{name}.".partition(".")
        holder = self._namespace[outer]
        before = self._changes.definitions[id(holder)].fingerprints
        now = self._changes.slots.fingerprints(holder)
        changed = (path for path in now if now[path] != before.get(path) and path.startswith(inner))
        return {path[len(inner) :].partition(dot)[0] for path in changed}


def _empty_class(make: Any, meta: Any, name: str, bases: Any, attributes: dict[str, Any]) -> Any:
    """Run neither the user's metaclass nor their `__init_subclass__`. Both have run already, and
    what they did is in the save."""
    plain = next(each for each in meta.__mro__ if issubclass(each, type) and not is_users(each))
    parents = types.resolve_bases(bases)
    with contextlib.ExitStack() as afterwards:
        for each in {each for parent in parents for each in parent.__mro__ if is_users(each)}:
            hook = vars(each).get("__init_subclass__")
            if hook:
                type.__delattr__(each, "__init_subclass__")
                afterwards.callback(type.__setattr__, each, "__init_subclass__", hook)
        if plain.__module__ not in ("builtins", "abc"):
            attributes.pop("__slots__", None)
        if plain is meta:
            return make(meta, name, bases, attributes, None, None)
        return plain.__new__(meta, name, parents, {**attributes, "__orig_bases__": bases})
