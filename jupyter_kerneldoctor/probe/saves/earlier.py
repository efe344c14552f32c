"""This module remembers a kernel's restores from one save, so that a variable which comes later
shares its objects with those that are back already. It keeps nothing alive that the user let go."""

from __future__ import annotations

import collections
import sys
import types
import weakref
from typing import Any

from .index import Index
from .loading import Loader

_SMALL_BYTES = 1 << 20


class EarlierRestores:
    def __init__(self) -> None:
        self.back: dict[str, int] = {}  # the id that each value had
        self.tried: set[str] = set()
        self.said: set[tuple[str, str]] = set()  # the differences that have been named
        self.interrupted: set[str | None] = set()
        # The key of an object is its place, and that of a variable's value is its name.
        self._weak: weakref.WeakValueDictionary[int | str, Any] = weakref.WeakValueDictionary()
        self._strong: dict[int | str, Any] = {}  # where a weak reference cannot do
        self._unnamed: dict[str, Any] = {}  # small values that were loaded for another's sake
        self._events: Any = None

    def lend_to(self, loader: Loader, only_code: bool) -> None:
        for key, value in [*self._weak.items(), *self._strong.items(), *self._unnamed.items()]:
            if _is_code(value) or not only_code:
                known: Any = loader.values if isinstance(key, str) else loader.objects
                known[key] = value

    def keep_from(self, loader: Loader, index: Index, events: Any) -> None:
        waiting = {name: each for name, each in index.records.items() if name not in self.back}
        awaited = {*waiting, *(place for each in waiting.values() for place in each["needs"])}
        self._strong, self._unnamed = {}, {}
        objects = {} if loader.has_salvaged else loader.objects  # Some of those are not whole.
        loaded: list[tuple[int | str, Any]] = [*objects.items(), *loader.values.items()]
        for key, value in loaded:
            record = waiting.get(key) if isinstance(key, str) else None
            if record and "finalized" in record:
                continue  # It goes now, while its finalizer is silent.
            if record and record["pickle"] + sum(record["buffers"]) < _SMALL_BYTES:
                self._unnamed[record["name"]] = value
            elif key in awaited or _is_code(value):
                is_weak = type(value).__weakrefoffset__ and _base_of(value) is None
                (self._weak if is_weak else self._strong)[key] = value
        if self._strong and not self._events:
            self._events = events
            events.register("post_run_cell", self.let_go)

    def let_go(self, result: object = None) -> None:
        strong = self._strong
        ours = collections.Counter(map(id, strong.values()))
        # The count has one for the call, and an array's base has one for that array.
        unused = [
            key for key in strong if sys.getrefcount(strong[key]) <= ours[id(strong[key])] + 1
        ]
        for key in unused:
            if _base_of(strong[key]) is None or sys.getrefcount(_base_of(strong[key])) <= 2:
                del strong[key]
        if self._events and not self._strong:
            self._events.unregister("post_run_cell", self.let_go)
            self._events = None


def _base_of(value: Any) -> object:
    """A view of an array does not keep that array alive, but only the memory under both."""
    return value.base if type(value).__name__ in ("ndarray", "memmap") else None


def _is_code(value: object) -> bool:
    return issubclass(type(value), (type, types.FunctionType))
