"""This module saves a numpy array as its memory, or as a view of the memory that it shares."""

from __future__ import annotations

import array as standard_array
import mmap
import pickle
import sys
from typing import Any

from .. import rebuilding

_PLAIN_KINDS = "biufcmMSU"


def address_of(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def memory_under(array: Any) -> tuple[Any, Any]:
    """Return the last array among the bases, and the object that lends it its memory, if any."""
    ndarray = sys.modules["numpy"].ndarray
    root = holder = array
    while True:
        if issubclass(type(holder), ndarray):
            root, holder = holder, ndarray.base.__get__(holder)
        elif type(holder) is memoryview:
            holder = holder.obj
        elif type(holder).__name__ == "DummyArray":  # It is behind `as_strided`.
            holder = holder.base
        else:
            return root, holder


class Arrays:
    def __init__(self, numpy: Any, tensors: Any, layout: list[Any]) -> None:
        """`layout` gets the form in which the next buffer is to be read back."""
        self._numpy, self._tensors, self._layout = numpy, tensors, layout
        self._plain: dict[int, Any] = {}  # a plain array over an odd one's memory, by either's id

    def reduce(self, array: Any) -> Any:
        if self._plain.get(id(array)) is array:
            return self._reduce_memory(array)
        root, holder = memory_under(array)
        is_mapped = isinstance(holder, mmap.mmap) and getattr(root, "filename", None)
        is_mapped = is_mapped and root.mode != "c"  # Its changes would be in memory alone.
        if root is array and is_mapped:
            mode, order = "r" if array.mode == "r" else "r+", "F" if array.flags.fnc else "C"
            layout = (array.dtype, mode, array.offset, array.shape, order)
            file, end = str(array.filename), array.offset + array.nbytes
            return rebuilding.mapped_array, (file, end, *layout)
        if not (array.size and self._can_be_a_view(array)):
            return NotImplemented
        base, start, length = self._shared_memory(root, holder, bool(is_mapped))
        if base is array or base is None or not _fits(array, start, length):
            return self._reduce_memory(array)
        if array.dtype.hasobject and not array.dtype == base.dtype == object:
            return NotImplemented
        view = (array.shape, array.dtype, address_of(array) - start, array.strides)
        arguments = (base, type(array), *view, array.flags.writeable)
        own = {k: v for k, v in getattr(array, "__dict__", {}).items() if k != "_mmap"}
        return rebuilding.array_view, arguments, own or None, None, None, rebuilding.set_dictionary

    def _can_be_a_view(self, array: Any) -> bool:
        """A subclass that pickles in its own way may hold more than we see."""
        kind = type(array)
        is_masked = kind.__name__ == "MaskedArray" and kind.__module__.startswith("numpy")
        return is_masked or kind.__reduce__ is self._numpy.ndarray.__reduce__

    def _shared_memory(self, root: Any, holder: Any, is_mapped: bool) -> tuple[Any, int, int]:
        """Return what is saved for this memory, with its address and its length."""
        if type(holder) in (bytearray, standard_array.array):
            whole = self._numpy.frombuffer(holder, "u1")
            return holder, address_of(whole), whole.nbytes
        if self._tensors and not root.dtype.hasobject and self._tensors.is_plain(holder):
            storage = self._tensors.storage_of(holder)
            return storage, storage.address, storage.length
        if not (is_mapped or (type(root) is self._numpy.ndarray and root.flags.forc)):
            if id(root) not in self._plain:
                axes = sorted(range(root.ndim), key=lambda axis: -root.strides[axis])
                plain = self._numpy.ndarray.view(root, self._numpy.ndarray).transpose(axes)
                self._plain[id(root)] = self._plain[id(plain)] = plain
            root = self._plain[id(root)]
        return root if root.flags.forc else None, address_of(root), root.nbytes

    def _reduce_memory(self, array: Any) -> Any:
        """numpy's own way gives an array that does not own its memory, and so cannot be resized."""
        dtype, order = array.dtype, "F" if array.flags.fnc else "C"
        is_plain = dtype.kind in _PLAIN_KINDS and dtype.itemsize and not dtype.metadata
        is_plain = is_plain and type(array) is self._numpy.ndarray and array.flags.forc
        if not is_plain:
            return NotImplemented
        self._layout[:] = ["numpy", array.shape, dtype.str, order]
        memory = getattr(pickle, "PickleBuffer", bytes)(array.ravel(order).view("u1").data)
        return rebuilding.array, (memory, *self._layout[1:], array.flags.writeable)


def _fits(array: Any, start: int, length: int) -> bool:
    reaches = [(count - 1) * stride for count, stride in zip(array.shape, array.strides)]
    first = address_of(array) + sum(each for each in reaches if each < 0)
    last = address_of(array) + sum(each for each in reaches if each > 0) + array.itemsize
    return bool(start <= first and last <= start + length)
