"""This module pickles one variable, with references to the objects of those before it."""

from __future__ import annotations

import datetime
import json
import pickle
import re
import sys
import types
from typing import Any

from .contents import Contents
from .errors import Unsavable
from .objects import lazy_copies
from .objects.owners import Owner
from .pickling import NotebookPickler, Reducers

# Values of these types are simply written again, so that few variables depend on each other.
_NEVER_SHARED = frozenset(
    (int, float, bool, complex, type(None), types.ModuleType, types.BuiltinFunctionType)
) | {datetime.date, datetime.datetime, datetime.timedelta, getattr(pickle, "PickleBuffer", int)}
_SHARED_FROM_LENGTH: dict[type, int] = {str: 4096, bytes: 4096, tuple: 256}
_HOLDS_NOTHING = re.compile(r"^_thread\.")
# A library such as polars pickles a function by itself, with copies of the globals that it uses.
_PICKLED_FUNCTION = re.compile(rb"(?s)_(make|create)_function.{0,9999}__main__")
_SEARCHED_BYTES = 1 << 18  # It comes after the data.
_SHORTEST_RAW = 512  # Python keeps shorter bytes apart from the memory of native code.


class Shared:
    """This holds what the pickles of all variables have in common."""

    def __init__(self, given: list[object], contents: Contents, reading: memoryview) -> None:
        """The new kernel has its own `given` objects, of which the first is the namespace.
        `reading[0]` gets the id of each object before that object is touched."""
        self.given = {id(each): -number for number, each in enumerate(given, 1)}
        self.reducers = Reducers(given, list(contents.values.values()), contents.changes)
        self.owners, self.passwords, self.reading = contents.owners, contents.passwords, reading
        self.places: dict[int, int] = {}  # by id
        self.next_place = 0
        self.function_globals: dict[int, Any] = {}
        numpy = sys.modules.get("numpy") if self.reducers.arrays else None
        self.numpy_constants = (numpy.dtype, numpy.generic) if numpy else ()
        self.lazy_copies = lazy_copies.loaded_kinds()
        self._alive: list[list[object]] = []

    def add(self, objects: list[object]) -> None:
        """Keep the objects of a saved variable, so that their ids stay theirs. Those that were made
        only to be pickled are let go, since they can be as large as the variable."""
        self.next_place += len(objects)
        for at in range(len(objects)):
            if sys.getrefcount(objects[at]) <= 2:
                del self.places[id(objects[at])]
                objects[at] = None
        self._alive.append(objects)

    def go_back_to(self, next_place: int) -> None:
        """Forget the objects of a variable whose pickler has crashed or hangs."""
        self.places = {key: place for key, place in self.places.items() if place < next_place}
        self.next_place = next_place
        self.reducers.layout.clear()

    def forget(self, objects: list[object]) -> None:
        for each in objects:
            del self.places[id(each)]


class VariablePickler(NotebookPickler):
    def __init__(
        self, sink: Any, shared: Shared, stand_ins: dict[int, Any], is_trial: bool = False
    ) -> None:
        """`stand_ins` has, by an object's id, a failure to write in its place, or the reason why it
        must not be touched. A trial only finds out whether the value can be pickled."""
        super().__init__(sink, sink.take_buffer, shared.reducers)
        self.globals_ref = shared.function_globals
        self._shared, self._reading, self._places = shared, shared.reading, shared.places
        self._stand_ins = {**stand_ins, **shared.given}
        self._passwords = shared.passwords if shared.passwords and not is_trial else None
        self._owners, self._gives_places = shared.owners, not is_trial
        self._wrapped = 0  # the id of an object that comes next, inside its own reference
        self._adopted: set[int] = set()
        self.objects: list[object] = []  # those that have been given a place
        self.needs: set[int] = set()
        self.gaps: dict[str, dict[str, Any]] = {}  # those that were written, by path

    def dump_variable(self, value: object) -> None:
        """Write the value, and then a list of its objects, which the memo makes short."""
        self.dump(value)
        self._gives_places = False
        self.dump(self.objects)

    def persistent_id(self, value: Any) -> object:
        """A number is a place, and a string is a gap. A tuple has a value, and then the name and
        the arguments of the `Successor`'s method that the rebuilt value is given to."""
        key = self._reading[0] = id(value)
        if key in self._stand_ins:
            return self._stand_in(key)
        kind = type(value)
        if kind in _NEVER_SHARED:
            return None
        if kind in _SHARED_FROM_LENGTH:
            if self._passwords and kind is not tuple and self._passwords.are_in(value):
                raise Unsavable("password")
            if kind is bytes and len(value) >= _SHORTEST_RAW and value is not self.code:
                self.is_raw = True
                if _PICKLED_FUNCTION.search(value, max(len(value) - _SEARCHED_BYTES, 0)):
                    self.notes.add(("frozen", ""))
            if len(value) < _SHARED_FROM_LENGTH[kind]:
                return None
        if key == self._wrapped:
            self._wrapped = 0
            return None
        place, owner = self._places.get(key), self._owners.get(key)
        if place is not None and place < self._shared.next_place:
            self.needs.add(place)
            return place
        if owner and owner.how == "same":
            return None, "find", owner.module, owner.path
        if place is None and self._is_constant(value, kind):
            return None
        if place is None and self._gives_places:
            self.objects.append(value)
            self._places[key] = self._shared.next_place + len(self.objects) - 1
            self.is_raw |= kind is bytearray
        if owner:
            return self._adoption(value, owner)
        if place is None and issubclass(kind, self._shared.lazy_copies):
            links = lazy_copies.links_of(value)
            if links:
                self._wrapped = key
                return value, "link_lazy_copies", links
        return None

    def _adoption(self, value: object, owner: Owner) -> object:
        is_first, self._wrapped = id(value) not in self._adopted, id(value)
        self._adopted.add(id(value))
        if owner.how == "changed":
            self.packages.add(owner.module.partition(".")[0])
        return value, "adopt", owner.module, owner.path, owner.how == "changed", is_first

    def reducer_override(self, value: Any) -> Any:
        # `from getpass import getpass` gives a method of the kernel.
        if type(value) is types.MethodType and id(value.__self__) in self._shared.given:
            return getattr, (value.__self__, value.__name__)
        return super().reducer_override(value)

    def _stand_in(self, key: int) -> object:
        stand_in, owner = self._stand_ins[key], self._owners.get(key)
        if isinstance(stand_in, str):
            raise Unsavable(stand_in)
        if not isinstance(stand_in, dict):
            return stand_in
        if owner:  # The import makes another.
            if not _HOLDS_NOTHING.search(stand_in["subject"] or ""):
                self.notes.add(("as-imported", f"{owner.module}.{owner.path}"))
            return None, "find", owner.module, owner.path
        self.gaps[stand_in["path"]] = stand_in
        return json.dumps(stand_in)

    def _is_constant(self, value: Any, kind: type) -> bool:
        if kind is types.FunctionType or issubclass(kind, type):  # It is imported by its name.
            return value.__module__ != "__main__" and "<" not in value.__qualname__
        return issubclass(kind, self._shared.numpy_constants)
