"""This module tells whether a value in the new kernel is as good as a saved one."""

from __future__ import annotations

import hashlib
import types
from typing import Any

import _kerneldoctor_cloudpickle as cloudpickle

from .objects.definitions import source_digest
from .parts import FLAT

_MOST_COMPARED_BYTES = 1 << 20


def is_equal(one: Any, other: Any) -> bool:
    try:
        return one is other or (type(one) is type(other) and bool(one == other))
    except Exception:
        return False


def is_interchangeable(one: Any, other: Any) -> bool:
    """A cell that was run again often sets a name to the constant or the function that it had."""
    if type(one) is type(other) is types.FunctionType:
        if one.__closure__ or other.__closure__ or vars(one) != vars(other):
            return one is other
        is_same_code = source_digest(one.__code__) == source_digest(other.__code__)
        defaults = ((each.__defaults__, each.__kwdefaults__) for each in (one, other))
        return is_same_code and is_equal(*defaults)
    is_constant = type(one) in (*FLAT, types.MethodType, types.BuiltinFunctionType)
    return one is other or (is_constant and is_equal(one, other))


def has_same_contents(one: object, other: object) -> bool:
    """Compare two small values by their pickles. Large ones count as different."""
    try:
        return _digest(one) == _digest(other)
    except Exception:
        return False


class _Digest:
    def __init__(self) -> None:
        self.hash, self._room = hashlib.sha256(), _MOST_COMPARED_BYTES

    def write(self, data: Any) -> None:
        view = data.raw() if hasattr(data, "raw") else memoryview(data)
        self._room -= len(view)
        if self._room < 0:
            raise OverflowError
        self.hash.update(view)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def persistent_id(self, value: object) -> object:
        """Write each string out, since equal strings may or may not be one object."""
        return value.encode(errors="replace") if type(value) is str else None


def _digest(value: object) -> bytes:
    digest = _Digest()
    _Pickler(digest).dump(value)
    return digest.hash.digest()
