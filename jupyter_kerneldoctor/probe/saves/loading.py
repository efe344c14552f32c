"""This module rebuilds variables from a save, each after those whose objects it shares."""

from __future__ import annotations

import bisect
import contextlib
import ctypes
import importlib
import json
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, Callable, Iterator

from .errors import why_not_rebuilt
from .gaps import MOST_GAPS, Failure, NotRestored, is_gap
from .index import Index
from .parts import find_parts
from .salvaging import Salvager

_PIECE_BYTES, _READERS = 32 << 20, 4


class NotLoaded(Exception):
    """The argument is the failure."""


class _Unpickler(pickle.Unpickler):
    object_for: Callable[[Any], object]
    on_found: Callable[[Any], None]

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        self.on_found(found)
        return found

    def persistent_load(self, reference: Any) -> object:
        return self.object_for(reference)


def _read_at(descriptor: int, view: memoryview, at: int) -> int:
    if hasattr(os, "preadv"):
        return os.preadv(descriptor, [view], at)
    with open(descriptor, "rb", 0, closefd=False) as file:
        file.seek(at)
        return file.readinto(view) or 0


class Loader:
    def __init__(
        self,
        index: Index,
        descriptor: int,
        given: list[Any],
        announce: Callable[[str], None],
        fatal: set[str],
    ) -> None:
        """The last of the `given` is the `Successor`. `announce` gets each name before any of its
        code runs. `fatal` names are never loaded."""
        self._successor = given[-1]
        self._index, self._descriptor, self._given = index, descriptor, given
        self._announce, self._fatal = announce, fatal
        self._with_objects = [each for each in index.records.values() if each["objects"]]
        self._first_places = [each["place"] for each in self._with_objects]
        self._needed: dict[str, set[int]] = {}  # the places in a variable that others refer to
        self._may_have_gaps: set[str] = set()
        self.owners_needed: dict[str, set[str]] = {}  # by the name that needs them
        for name, record in index.records.items():
            owners = self.owners_needed[name] = {self.owner(place) for place in record["needs"]}
            for place in record["needs"]:
                self._needed.setdefault(self.owner(place), set()).add(place)
            if record["gaps"] or owners & self._may_have_gaps:
                self._may_have_gaps.add(name)
        self.objects: dict[int, Any] = {}  # by place
        self.values: dict[str, Any] = {}
        self._failures: dict[str, Failure] = {}
        self._broken: dict[int, tuple[object, str]] = {}  # by id, with the variable at fault

    def owner(self, place: int) -> str:
        return str(self._with_objects[bisect.bisect_right(self._first_places, place) - 1]["name"])

    def load(self, name: str, may_salvage: bool) -> Any:
        """Return the value, or raise NotLoaded. An object that it shares with a variable which
        cannot be rebuilt is salvaged from there."""
        if name not in self.values:
            for earlier in self._prerequisites(name):
                try:
                    self._load(earlier)
                except NotLoaded:
                    if not may_salvage or earlier in self._fatal:
                        raise self._shares_with(earlier) from None
                    self._salvage(earlier)
            self._load(name)
        return self.values[name]

    @property
    def has_salvaged(self) -> bool:
        return bool(self._broken)

    def try_again(self, name: str) -> None:
        self._failures.pop(name, None)

    def gaps_in(self, name: str) -> list[Failure]:
        if name not in self._may_have_gaps:
            return []
        found = self._find(self.values[name], is_gap)
        gaps = [{**part._failure, "path": path} for path, part in islice(found, MOST_GAPS)]
        record = self._index.records[name]
        return gaps or ([] if "owner" in record else list(record["gaps"]))

    def _prerequisites(self, name: str) -> list[str]:
        records, waiting = self._index.records, [name]
        found: set[str] = set()
        while waiting:
            places = (each for each in records[waiting.pop()]["needs"] if each not in self.objects)
            owners = {self.owner(place) for place in places} - found
            found |= owners
            waiting += owners
        return sorted(found, key=lambda each: records[each]["place"])

    def _load(self, name: str) -> None:
        if name in self._fatal:
            raise NotLoaded({"why": "fatal"})
        if name not in self._failures:
            try:
                value, objects = self._unpickle(name, _Unpickler)
            except (Exception, SystemExit) as error:
                self._failures[name] = why_not_rebuilt(error)
            else:
                self._take(name, objects)
                self._refuse_if_broken(name, value)
                self.values[name] = value
                return
        raise NotLoaded(self._failures[name])

    def _refuse_if_broken(self, name: str, value: object) -> None:
        if self._broken and self._index.records[name]["needs"]:
            for _, part in self._find(value, lambda part: id(part) in self._broken):
                raise self._shares_with(self._broken[id(part)][1])

    def _salvage(self, name: str) -> None:
        if self._needed[name] <= self.objects.keys():
            return  # It was rebuilt, but holds a broken object of another.
        broken = {key: each for key, (each, _) in self._broken.items()}
        try:
            objects = self._unpickle(name, Salvager, broken, set(map(id, self._given)))[1]
        except (Exception, SystemExit):
            raise self._shares_with(name) from None
        self._take(name, objects)
        self._broken = {**{key: (each, name) for key, each in broken.items()}, **self._broken}

    def _shares_with(self, name: str) -> NotLoaded:
        failure = self._failures.get(name, {})
        is_plainer = failure.get("why") == "import"
        return NotLoaded(failure if is_plainer else {"why": "shared", "subject": name})

    def _find(self, value: object, is_wanted: Callable[[Any], bool]) -> Iterator[tuple[str, Any]]:
        return find_parts(value, is_wanted, set(), set(map(id, self._given)))

    def _take(self, name: str, objects: list[object]) -> None:
        first = self._index.records[name]["place"]
        for place in self._needed.get(name, ()):
            self.objects.setdefault(place, objects[place - first])

    def _unpickle(self, name: str, kind: Any, *arguments: object) -> tuple[Any, list[object]]:
        self._announce(name)
        record = self._index.records[name]
        options = {"buffers": self._read_buffers(record)} if record["buffers"] else {}
        with open(self._descriptor, "rb", closefd=False) as file:
            file.seek(record["at"])
            unpickler = kind(file, *arguments, **options)
            unpickler.object_for = self._object_for
            unpickler.on_found = self._successor.finalizers.silence
            # statsmodels looks up a formula's names in the frame that loads it.
            value = eval("load()", self._given[0], {"load": unpickler.load})
            return value, unpickler.load() if name in self._needed else []

    def _object_for(self, reference: Any) -> object:
        if isinstance(reference, str):
            return NotRestored(json.loads(reference))
        if isinstance(reference, tuple):
            value, method, *arguments = reference
            return getattr(self._successor, method)(value, *arguments)
        found = self._given[-reference - 1] if reference < 0 else self.objects[reference]
        self._successor.finalizers.silence(found)
        return found

    def _read_buffers(self, record: dict[str, Any]) -> list[Any]:
        """Read straight into the arrays' own memory. Most of the time goes to getting that memory
        from the system, which threads can do side by side."""
        made = list(map(self._allocate, record["buffers"], record["layouts"]))
        pieces, at = [], record["at"] + record["pickle"]
        for _, view in made:
            steps = range(0, len(view), _PIECE_BYTES)
            pieces += [(view[step : step + _PIECE_BYTES], at + step) for step in steps]
            at += len(view)
        if sum(record["buffers"]) > _PIECE_BYTES and hasattr(os, "preadv"):
            with contextlib.suppress(RuntimeError), ThreadPoolExecutor(_READERS) as threads:
                pieces = list(filter(None, threads.map(self._read_into, pieces)))
        for piece in pieces:
            self._read_into(piece)
        return [buffer for buffer, _ in made]

    def _read_into(self, piece: tuple[memoryview, int]) -> None:
        view, at = piece
        while view:
            count = _read_at(self._descriptor, view, at)
            if not count:
                raise EOFError
            view, at = view[count:], at + count

    def _allocate(self, length: int, layout: list[Any]) -> tuple[Any, memoryview]:
        """Return a buffer, and a view of its bytes. Where any buffer will do, numpy's is preferred,
        as it asks for huge pages and does not clear them."""
        made: Any = None
        if layout[:1] == ["torch"]:
            torch = importlib.import_module("torch")
            tensor = torch.empty(length, dtype=torch.uint8, device="cpu")
            made = (ctypes.c_ubyte * length).from_address(tensor.data_ptr())
            made.tensor = tensor
        elif layout:
            made = importlib.import_module("numpy").empty(*layout[1:]).ravel(layout[-1]).view("u1")
        elif self._index.header["has_numpy"]:
            with contextlib.suppress(ImportError):
                made = importlib.import_module("numpy").empty(length, "u1")
        made = bytearray(length) if made is None else made
        return made, memoryview(made).cast("B")
