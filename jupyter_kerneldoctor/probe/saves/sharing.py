"""This module pickles one variable, with references to the objects of those before it."""

from __future__ import annotations

import datetime
import json
import pickle
import sys
import types
from typing import Any

from .errors import Unsavable
from .passwords import Passwords
from .pickling import NotebookPickler

# Values of these types are simply written again, so that few variables depend on each other.
_NEVER_SHARED = frozenset(
    (int, float, bool, complex, type(None), types.ModuleType, types.BuiltinFunctionType)
) | {datetime.date, datetime.datetime, datetime.timedelta, getattr(pickle, "PickleBuffer", int)}
_SHARED_FROM_LENGTH: dict[type, int] = {str: 4096, bytes: 4096, tuple: 256}


class Shared:
    """This holds what the pickles of all variables have in common."""

    def __init__(
        self, given: list[object], array_owners: set[int], passwords: Passwords, reading: memoryview
    ) -> None:
        """The new kernel has its own `given` objects, of which the first is the namespace.
        `reading[0]` gets the id of each object before that object is touched."""
        self.given = {id(each): -number for number, each in enumerate(given, 1)}
        self.namespace: Any = given[0]
        self.array_owners, self.passwords, self.reading = array_owners, passwords, reading
        self.places: dict[int, int] = {}  # by id
        self.next_place = 0
        self.function_globals: dict[int, Any] = {}
        numpy = sys.modules.get("numpy")
        self.numpy_constants = (numpy.dtype, numpy.number) if numpy else ()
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

    def forget(self, objects: list[object]) -> None:
        for each in objects:
            del self.places[id(each)]


class VariablePickler(NotebookPickler):
    def __init__(
        self, sink: Any, shared: Shared, stand_ins: dict[int, Any], is_trial: bool = False
    ) -> None:
        """`stand_ins` has, by an object's id, a failure to write in its place, or the reason why it
        must not be touched. A trial only finds out whether the value can be pickled."""
        super().__init__(sink, sink.take_buffer, shared.namespace, shared.array_owners)
        self.globals_ref = shared.function_globals
        self._shared, self._reading, self._places = shared, shared.reading, shared.places
        self._stand_ins = {**stand_ins, **shared.given}
        self._passwords = shared.passwords if shared.passwords and not is_trial else None
        self._gives_places = not is_trial
        self.objects: list[object] = []  # those that have been given a place
        self.needs: set[int] = set()
        self.gaps: dict[str, dict[str, Any]] = {}  # those that were written, by path

    def dump_variable(self, value: object) -> None:
        """Write the value, and then a list of its objects, which the memo makes short."""
        self.dump(value)
        self._gives_places = False
        self.dump(self.objects)

    def persistent_id(self, value: Any) -> object:
        key = self._reading[0] = id(value)
        if key in self._stand_ins:
            return self._stand_in(self._stand_ins[key])
        kind = type(value)
        if kind in _NEVER_SHARED:
            return None
        if kind in _SHARED_FROM_LENGTH:
            if self._passwords and kind is not tuple and self._passwords.are_in(value):
                raise Unsavable("password")
            if len(value) < _SHARED_FROM_LENGTH[kind]:
                return None
        place = self._places.get(key)
        if place is None:
            if self._gives_places and not self._is_constant(value, kind):
                self.objects.append(value)
                self._places[key] = self._shared.next_place + len(self.objects) - 1
        elif place < self._shared.next_place:
            self.needs.add(place)
            return place
        return None

    def reducer_override(self, value: Any) -> Any:
        # `from getpass import getpass` gives a method of the kernel.
        if type(value) is types.MethodType and id(value.__self__) in self._shared.given:
            return getattr, (value.__self__, value.__name__)
        return super().reducer_override(value)

    def _stand_in(self, stand_in: Any) -> object:
        if isinstance(stand_in, str):
            raise Unsavable(stand_in)
        if isinstance(stand_in, dict):
            self.gaps[stand_in["path"]] = stand_in
            return json.dumps(stand_in)
        return stand_in

    def _is_constant(self, value: Any, kind: type) -> bool:
        if kind is types.FunctionType or issubclass(kind, type):  # It is imported by its name.
            return value.__module__ != "__main__" and "<" not in value.__qualname__
        return issubclass(kind, self._shared.numpy_constants)
