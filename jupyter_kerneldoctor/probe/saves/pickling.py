"""This module extends cloudpickle to put a notebook's objects back where they were."""

from __future__ import annotations

import functools
import io
import marshal
import mmap
import sys
import types
from typing import Any, Callable

import _kerneldoctor_cloudpickle as cloudpickle

from . import rebuilding
from .errors import Unsavable

_CELL = type(rebuilding.empty_cell())
_CACHED_FUNCTION = type(functools.lru_cache()(len))
_CACHED_PROPERTY = getattr(functools, "cached_property", None)
_OF_A_FUNCTION = ("qualname", "module", "doc", "defaults", "kwdefaults", "dict", "type_params")


class NotebookPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(
        self,
        file: object,
        take_buffer: Callable[[Any], bool],
        namespace: dict[str, Any],
        shared_owners: set[int],
    ) -> None:
        """`shared_owners` are the ids of the arrays that more than one variable is a view of."""
        super().__init__(file, buffer_callback=take_buffer)
        self._namespace, self._shared_owners = namespace, shared_owners
        self._numpy: Any = sys.modules.get("numpy")
        self.last_type: type | None = None  # After a failure, the likely cause.

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is types.FunctionType and value.__globals__ is self._namespace:
            return _reduce_function(value)
        if kind is types.CodeType:  # cloudpickle drops the file's name, and so the traceback.
            return marshal.loads, (marshal.dumps(value),)
        if kind is _CELL:
            return _reduce_cell(value)
        if kind is _CACHED_FUNCTION and getattr(value, "__module__", None) == "__main__":
            typed = hasattr(value, "cache_parameters") and value.cache_parameters()["typed"]
            return rebuilding.cached_function, (value.__wrapped__, value.cache_info()[2], typed)
        if kind is _CACHED_PROPERTY:
            return kind, (value.func,), {"attrname": value.attrname}
        if not issubclass(kind, (type, types.FunctionType, types.BuiltinFunctionType)):
            self.last_type = kind
            _refuse_if_bound_to_process(value)
        if self._numpy and (kind is self._numpy.ndarray or kind is self._numpy.memmap):
            return self._reduce_array(value)
        return super().reducer_override(value)

    def _reduce_array(self, array: Any) -> Any:
        base = array
        while isinstance(base.base, self._numpy.ndarray):
            base = base.base
        is_mapped = isinstance(base.base, mmap.mmap) and getattr(base, "filename", None)
        is_mapped = is_mapped and base.mode != "c"  # Its changes would be in memory alone.
        if base is array and is_mapped:
            mode, order = "r" if array.mode == "r" else "r+", "F" if array.flags.fnc else "C"
            layout = (array.dtype, mode, array.offset, array.shape, order)
            file, end = str(array.filename), array.offset + array.nbytes
            return rebuilding.mapped_array, (file, end, *layout)
        is_shared = base is not array and (is_mapped or id(base) in self._shared_owners)
        if not (is_shared and base.flags.forc and array.size) or base.dtype.hasobject:
            # numpy would copy times twice, where it passes on the memory of numbers.
            is_times = array.dtype.kind in "mM" and array.flags.forc
            return (
                (type(array).view, (array.view("i8"), array.dtype)) if is_times else NotImplemented
            )
        offset = array.__array_interface__["data"][0] - base.__array_interface__["data"][0]
        view = (array.shape, array.dtype, offset, array.strides, array.flags.writeable)
        return rebuilding.array_view, (base, type(array), *view)


def _reduce_function(function: Any) -> Any:
    """Bind a function to the new namespace, where cloudpickle would freeze its globals."""
    arguments = (function.__code__, function.__globals__, function.__name__, None)
    names = [f"__{name}__" for name in (*_OF_A_FUNCTION, "annotations")]
    state = {name: getattr(function, name) for name in names if hasattr(function, name)}
    arguments += (function.__closure__,)  # type: ignore[assignment]
    return types.FunctionType, arguments, state, None, None, rebuilding.set_attributes


def _reduce_cell(cell: Any) -> Any:
    try:
        state = {"cell_contents": cell.cell_contents}
    except ValueError:
        state = {}
    return rebuilding.empty_cell, (), state, None, None, rebuilding.set_attributes


def _refuse_if_bound_to_process(value: Any) -> None:
    kind = type(value)
    # cloudpickle would turn a file into a StringIO.
    if kind.__module__ == "_io" and kind not in (io.BytesIO, io.StringIO):
        raise Unsavable("closed-file" if getattr(value, "closed", False) else "file")
    if kind.__name__ == "NotRestored" and kind.__module__.startswith("_kerneldoctor"):
        raise Unsavable("gap")
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    if tensor and issubclass(kind, tensor):
        if value.device.type not in ("cpu", "meta"):
            raise Unsavable("gpu")
    elif hasattr(kind, "__cuda_array_interface__") and kind.__module__.startswith("cu"):
        raise Unsavable("gpu")
