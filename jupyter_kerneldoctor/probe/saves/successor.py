"""The pickles ask this module for what the new kernel has already, such as a module's objects."""

from __future__ import annotations

import collections
import types
from typing import Any

from .classes import Classes
from .comparing import has_same_contents
from .finalizers import Finalizers
from .gaps import is_gap
from .objects import lazy_copies
from .objects.containers import is_pickled_by_its_dictionary
from .parts import FLAT, is_container
from .paths import find, put
from .rebuilding import share_dictionary

_MAPPINGS: tuple[Any, ...] = (collections.OrderedDict, dict)
_COLLECTIONS: tuple[Any, ...] = (list, set, collections.deque, bytearray)


class Successor:
    def __init__(self, namespace: dict[str, Any], changes: Any, overwrites: bool) -> None:
        self.finalizers = Finalizers()
        self.classes = Classes(namespace, changes, self.finalizers, overwrites)
        # These two have a module and a path. Objects that are kept do not get the saved contents.
        self.kept: set[tuple[str, str]] = set()
        self.differing: set[tuple[str, str]] = set()
        self.adopted_names: set[str] = set()
        self._chosen: dict[int, tuple[object, object]] = {}  # by a copy's id, with that copy
        self._taken: set[int] = set()

    def find(self, _: None, module: str, path: str) -> object:
        return find(module, path)

    def adopt(self, copy: Any, module: str, path: str, may_change: bool, is_whole: bool) -> object:
        """Return the module's own object in place of its saved copy, if they can be made alike.
        In a cycle, a copy comes here before it is whole, and again afterwards."""
        try:
            present = find(module, path)
        except Exception:
            return copy
        if present is copy or type(present) is not type(copy):
            return copy
        is_kept = (module, path) in self.kept
        if id(copy) not in self._chosen:
            is_free = id(present) not in self._taken
            is_taken = is_free and (is_kept or _can_stand_for(present, copy, may_change))
            self._chosen[id(copy)] = copy, present if is_taken else copy
            self._taken.add(id(present) if is_taken else 0)
        chosen = self._chosen[id(copy)][1]
        if is_whole and may_change and not isinstance(copy, (type, types.FunctionType)):
            self.adopted_names.add(path)
            _fill_gaps(copy, present, set())
            if chosen is copy:
                put(module, path, copy)
            elif is_kept and not has_same_contents(present, copy):
                self.differing.add((module, path))
            elif not is_kept and _is_movable(copy):
                _move(copy, present)
        return chosen

    def link_lazy_copies(self, value: Any, links: list[Any]) -> object:
        try:
            lazy_copies.link(value, links)
        except (AttributeError, TypeError):  # A later pandas keeps its records in another way.
            return value.copy(deep=True)
        return value

    def forget_copies(self) -> None:
        self._chosen.clear()


def _can_stand_for(present: Any, copy: Any, may_change: bool) -> bool:
    if isinstance(copy, (type, types.FunctionType)):
        return bool(present.__name__ == copy.__name__)
    return (may_change and _is_movable(copy)) or has_same_contents(present, copy)


def _is_movable(value: Any) -> bool:
    """Return whether a value's items and attributes are all that it holds."""
    kind = type(value)
    pickled_by = next(e for e in kind.__mro__ if {"__reduce__", "__reduce_ex__"} & vars(e).keys())
    is_plain = pickled_by.__module__ in ("builtins", "collections", "types")
    is_fixed = issubclass(kind, (tuple, frozenset, str, bytes, int, float, BaseException))
    is_known = kind.__dictoffset__ or hasattr(kind, "__slots__") or is_container(value)
    return bool(is_plain and is_known and not (is_fixed or hasattr(kind, "__setstate__")))


def _move(copy: Any, present: Any) -> None:
    kind = type(copy)
    base = next((each for each in (*_MAPPINGS, *_COLLECTIONS) if issubclass(kind, each)), None)
    if base:
        items = list(base.items(copy) if base in _MAPPINGS else base.__iter__(copy))
        base.clear(present)
        (base.update if base in (*_MAPPINGS, set) else base.extend)(present, items)
    if is_pickled_by_its_dictionary(kind):
        share_dictionary(present, vars(copy))
    elif kind.__dictoffset__:
        attributes = dict(vars(copy))
        vars(present).clear()
        vars(present).update(attributes)
    for each in kind.__mro__:
        for slot in vars(each).values() if "__slots__" in vars(each) else ():
            if type(slot) is types.MemberDescriptorType and hasattr(copy, slot.__name__):
                slot.__set__(present, slot.__get__(copy))


def _fill_gaps(copy: Any, present: Any, seen: set[int]) -> None:
    """Where a part could not be saved, such as a lock, take the one that the import has made."""
    if copy is present or type(copy) is not type(present) or type(copy) in FLAT:
        return
    if id(copy) in seen or not is_container(copy):
        return
    seen.add(id(copy))
    tables: list[Any] = [(copy, present)] if isinstance(copy, (dict, list)) else []
    if type(copy).__dictoffset__ and not isinstance(copy, (type, types.FunctionType)):
        tables.append((vars(copy), vars(present)))
    for saved, new in tables:
        is_list = isinstance(saved, list)
        for key in range(min(len(saved), len(new))) if is_list else saved.keys() & new.keys():
            if is_gap(saved[key]):
                saved[key] = new[key]
            else:
                _fill_gaps(saved[key], new[key], seen)
