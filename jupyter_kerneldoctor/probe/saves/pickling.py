"""This module extends cloudpickle to put a notebook's objects back where they were, and notes what
a restore has to know about them."""

from __future__ import annotations

import functools
import marshal
import sys
import types
import weakref
from typing import Any, Callable

import _kerneldoctor_cloudpickle as cloudpickle

from . import rebuilding
from .objects import containers, definitions, resources
from .objects.arrays import Arrays
from .objects.handles import Handles
from .objects.tensors import Storage, Tensors
from .parts import is_users

_CELL = type(rebuilding.empty_cell())
_CACHED_FUNCTION = type(functools.lru_cache()(len))
_CACHED_PROPERTY = getattr(functools, "cached_property", None)
_RAW = {("array", "array"), ("builtins", "memoryview"), ("numpy", "ndarray"), ("torch", "Tensor")}


class _Kind:
    """This holds what is the same for all instances of a type."""

    def __init__(self, first: object) -> None:
        self.kind = kind = type(first)
        bases = {(str(each.__module__), each.__name__) for each in kind.__mro__}
        self.packages = {module.partition(".")[0] for module, _ in bases}
        self.is_raw, self.handles = bool(bases & _RAW), Handles(first)
        self.has_users_finalizer = hasattr(kind, "__del__") and is_users(kind)
        self.is_plain = containers.is_pickled_by_its_dictionary(kind)
        self.is_view = any(kind is each for each in containers.KINDS)


class Reducers:
    """The pickles of all variables have these in common."""

    def __init__(self, given: list[Any], values: list[object], changes: Any) -> None:
        self.namespace, self.changes = given[0], changes
        self.layout: list[Any] = []  # of the next buffer
        self.kinds: dict[int, _Kind] = {}
        numpy, torch = (_loaded(name, "empty") for name in ("numpy", "torch"))
        self.tensors = torch and Tensors(torch, values, set(map(id, given)), self.layout)
        self.arrays = numpy and Arrays(numpy, self.tensors, self.layout)
        self.ndarray = numpy.ndarray if numpy else ()
        finalized = (each.weakref() for each in list(vars(weakref.finalize)["_registry"].values()))
        self.finalized = {id(each) for each in finalized if _is_kept_whole(type(each))}


class NotebookPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: object, take_buffer: Callable[[Any], bool], reducers: Reducers):
        super().__init__(file, buffer_callback=take_buffer)
        self._reducers = reducers
        self.last_type: type | None = None  # After a failure, the likely cause.
        self.code: bytes | None = None  # the latest function's, which is no buffer of the user's
        self.is_raw = False
        self.packages: set[str] = set()
        self.finalized: list[int] = []  # the ids of objects that a finalizer looks after
        self.notes: set[tuple[str, str]] = set()  # each a kind of difference, and its subject

    def reducer_override(self, value: Any) -> Any:
        kind, reducers = type(value), self._reducers
        if kind is types.FunctionType:
            reduced = definitions.reduce_function(value, reducers.namespace)
            return super().reducer_override(value) if reduced is NotImplemented else reduced
        if issubclass(kind, type):
            theirs = super().reducer_override(value)
            return definitions.reduce_class(value, theirs, reducers.namespace, reducers.changes)
        if kind is types.CodeType:  # cloudpickle drops the file's name, and so the traceback.
            self.code = marshal.dumps(value)
            return marshal.loads, (self.code,)
        if kind is _CELL:
            return definitions.reduce_cell(value)
        if kind is _CACHED_FUNCTION and getattr(value, "__module__", None) == "__main__":
            typed = hasattr(value, "cache_parameters") and value.cache_parameters()["typed"]
            return rebuilding.cached_function, (value.__wrapped__, value.cache_info()[2], typed)
        if kind is _CACHED_PROPERTY:
            return kind, (value.func,), {"attrname": value.attrname}
        if kind is Storage:
            return reducers.tensors.reduce_storage(value)
        return NotImplemented if kind is types.BuiltinFunctionType else self._reduce_instance(value)

    def _reduce_instance(self, value: Any) -> Any:
        kind, reducers = type(value), self._reducers
        self.last_type = kind
        known = reducers.kinds.get(id(kind)) or reducers.kinds.setdefault(id(kind), _Kind(value))
        self.is_raw |= known.is_raw
        if known.has_users_finalizer or id(value) in reducers.finalized:
            self.finalized.append(id(value))
        if known.is_view:
            return containers.reduce_container(value)
        if issubclass(kind, resources.KINDS):
            return resources.reduce_resource(value)
        if known.handles.are_possible:
            known.handles.refuse(value)
        if known.is_raw and reducers.tensors and issubclass(kind, reducers.tensors.kind):
            is_plain = reducers.tensors.is_plain(value)
            if value.grad_fn is not None or not (is_plain or value.grad is None):
                self.notes.add(("graph", ""))
            if is_plain:
                return reducers.tensors.reduce(value)
        self.packages |= known.packages
        if kind.__name__ == "BlockValuesRefs":  # pandas's list of those who share some memory
            return kind, ()
        if issubclass(kind, reducers.ndarray):
            return reducers.arrays.reduce(value)
        is_plain = known.is_plain and kind not in self.dispatch_table
        return containers.reduce_if_dictionary_is_shared(value) if is_plain else NotImplemented


def _loaded(name: str, attribute: str) -> Any:
    module: Any = sys.modules.get(name)
    is_whole = type(module) is types.ModuleType and attribute in vars(module)
    return module if is_whole and not getattr(module.__spec__, "_initializing", False) else None


def _is_kept_whole(kind: type) -> bool:
    """A library's object may leave a resource out of its pickle, which then has to be released."""
    return is_users(kind) or kind.__name__ == "TemporaryDirectory"
