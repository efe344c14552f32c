"""This module estimates which variables are largest, without running any of the user's code. Only
methods of exact, known types are called. Other objects are followed through the garbage collector's
view of them, so properties, `__sizeof__` and lazy computations stay untouched."""

from __future__ import annotations

import collections
import gc
import itertools
import sys
import types
from time import monotonic
from typing import Any, Callable, Iterable

from .failures import raise_if_users

_REPORTED = 5
_SMALLEST_REPORTED = 1 << 20
_SECONDS = 0.02
_OBJECTS_FOR_EACH_VARIABLE = 600
_SAMPLE = 24
_DEEPEST = 10

NOT_DATA = (type, types.ModuleType, types.FunctionType, types.MethodType, types.FrameType)
_FLAT: tuple[Any, ...] = (bytes, bytearray, str, int, float)
_SEQUENCES: tuple[Any, ...] = (list, tuple, set, frozenset, collections.deque)
# These keep their data where the garbage collector cannot see it.
_LIBRARY_TYPES: dict[tuple[str, str], Callable[[Any], int]] = {
    ("array", "array"): sys.getsizeof,
    ("_io", "BytesIO"): sys.getsizeof,
    ("pyarrow", "Table"): lambda table: table.get_total_buffer_size(),
    ("pyarrow", "ChunkedArray"): lambda column: column.get_total_buffer_size(),
    ("polars", "DataFrame"): lambda frame: frame.estimated_size(),
    ("polars", "Series"): lambda series: series.estimated_size(),
    ("torch", "Tensor"): lambda tensor: _tensor_size(tensor),
    ("torch.nn", "Parameter"): lambda tensor: _tensor_size(tensor),
}


def type_name(value: object) -> str:
    """Return the name of a value's type, without running any code of a metaclass."""
    return str(type.__dict__["__name__"].__get__(type(value)))


def largest_variables(namespace: dict[str, Any], hidden: dict[str, Any]) -> list[dict[str, Any]]:
    """Size the newest variables first until the time is up, each object under one name."""
    deadline = monotonic() + _SECONDS
    sizer = Sizer()
    found: dict[int, dict[str, Any]] = {}
    for name, value in reversed(list(namespace.items())):
        if type(name) is not str or name.startswith("_") or hidden.get(name, sizer) is value:
            continue
        size = sizer.variable(value)
        if size >= _SMALLEST_REPORTED:
            found[id(value)] = {"name": name[:80], "type": type_name(value)[:80], "size": size}
        if monotonic() > deadline:
            break
    return sorted(found.values(), key=lambda variable: -variable["size"])[:_REPORTED]


def _nothing(value: Any) -> int:
    return 0


def _tensor_size(tensor: Any) -> int:
    return int(tensor.nelement() * tensor.element_size()) if tensor.device.type == "cpu" else 0


def loaded_type(module: str, name: str) -> Any:
    loaded = sys.modules.get(module)
    return vars(loaded).get(name) if type(loaded) is types.ModuleType else None


class Sizer:
    def __init__(self, untouched: tuple[str, ...] = ()) -> None:
        """The types of the `untouched` libraries count as empty."""
        self._ndarray = loaded_type("numpy", "ndarray")
        known = (
            (loaded_type(*where), _nothing if where[0] in untouched else size)
            for where, size in _LIBRARY_TYPES.items()
        )
        self._known = {id(kind): size for kind, size in known if kind is not None}
        self._seen: dict[int, object] = {}

    def variable(self, value: object) -> int:
        self._seen = {}
        try:
            return int(self._size(value, 0))
        except Exception as error:
            raise_if_users(error)
            return 0  # Changed by another thread meanwhile, or of a version that we do not know.

    def _size(self, value: Any, depth: int) -> float:
        kind = type(value)
        if id(value) in self._seen or depth > _DEEPEST or issubclass(kind, NOT_DATA):
            return 0
        self._seen[id(value)] = value
        if id(kind) in self._known:
            return self._known[id(kind)](value)
        if self._ndarray is not None and issubclass(kind, self._ndarray):
            return self._array_size(value, depth)
        for base in _FLAT:
            if issubclass(kind, base):
                return int(base.__sizeof__(value))
        if issubclass(kind, dict):
            parts = (dict.keys(value), dict.values(value))
            inside = sum(self._sampled(part, dict.__len__(value), depth) for part in parts)
            return dict.__sizeof__(value) + inside
        for base in _SEQUENCES:
            if issubclass(kind, base):
                length = base.__len__(value)
                return 8 * int(length) + self._sampled(_spread(base, value, length), length, depth)
        referents = gc.get_referents(value)
        return 48 + self._sampled(referents, len(referents), depth)

    def _sampled(self, items: Iterable[Any], length: int, depth: int) -> float:
        sizes = []
        for item in itertools.islice(items, _SAMPLE):
            if len(self._seen) > _OBJECTS_FOR_EACH_VARIABLE:
                break
            sizes.append(self._size(item, depth + 1))
        if len(sizes) == length or len(sizes) < 3:
            return sum(sizes)
        # The median, so that one huge or shared item is not multiplied.
        return sum(sizes) + sorted(sizes)[len(sizes) // 2] * (length - len(sizes))

    def _array_size(self, array: Any, depth: int) -> float:
        ndarray = self._ndarray
        base = ndarray.base.__get__(array)
        # The second holds the array behind `as_strided` and `sliding_window_view`.
        if issubclass(type(base), ndarray) or type_name(base) == "DummyArray":
            return self._size(base, depth)
        if type_name(base) == "mmap":
            return 0
        size = float(ndarray.nbytes.__get__(array))
        if ndarray.dtype.__get__(array).kind == "O":
            length = ndarray.size.__get__(array)
            places = range(0, length, length // _SAMPLE + 1)
            size += self._sampled((ndarray.item(array, at) for at in places), length, depth)
        return size


def _spread(base: Any, items: Any, length: int) -> Iterable[Any]:
    if base is list or base is tuple:
        return list(base.__getitem__(items, slice(0, length, length // _SAMPLE + 1)))
    return list(itertools.islice(base.__iter__(items), _SAMPLE))
