"""This module describes what one line of a running frame uses: types, shapes and sizes, never
values. None of the user's code runs. Names come from the bytecode, attributes from instance
dictionaries, and only the exact types below are asked for their shape."""

from __future__ import annotations

import dis
import inspect
import itertools
import types
from typing import Any, Iterator

from .variable_sizes import NOT_DATA, Sizer, loaded_type, type_name

MOST_ARGUMENTS = 8
_MOST_INSTRUCTIONS = 20_000
_ENDS_A_STATEMENT = ("STORE_", "POP_", "JUMP", "FOR_ITER", "RETURN_", "DELETE_", "PRINT_EXPR")
_LOADS_A_NAME = ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_FAST", "LOAD_DEREF")
_HAS_LENGTH: tuple[Any, ...] = (list, tuple, dict, set, str, bytes, bytearray)
_SPARSE = [
    f"{form}_{kind}" for form in ("csr", "csc", "coo", "bsr") for kind in ("matrix", "array")
]
_HAS_SHAPE = {
    "pandas": ("DataFrame", "Series"),
    "polars": ("DataFrame", "Series"),
    "pyarrow": ("Table", "RecordBatch"),
    "scipy.sparse": _SPARSE,
    "torch": ("Tensor",),
    "torch.nn": ("Parameter",),
    "xarray": ("DataArray",),
    "cupy": ("ndarray",),
    "dask.array": ("Array",),
    "tensorflow.python.framework.ops": ("EagerTensor",),
}
_MISSING = object()


def describe_line(frame: types.FrameType, has_crashed: bool) -> list[dict[str, Any]]:
    # Polars locks an object while it works on it, and a cell that lives must never wait for us.
    untouched = () if has_crashed else ("polars",)
    sizer = Sizer(untouched)
    found: dict[str, dict[str, Any]] = {}
    for name, value in values_on_line(frame, has_crashed):
        if name not in found and len(found) < MOST_ARGUMENTS:
            found[name] = {"name": name[:80], **_describe(value, sizer, untouched)}
    return list(found.values())


def values_on_line(frame: types.FrameType, has_crashed: bool) -> Iterator[tuple[str, Any]]:
    """Yield the data that the running statement uses, with its names."""
    code, paths = frame.f_code, list(_paths(frame))
    is_function = bool(code.co_flags & inspect.CO_OPTIMIZED)
    # Reading a function's locals leaves a copy on its frame, which keeps each of them alive.
    local = frame.f_locals if has_crashed or not is_function else {}
    own = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    if is_function:
        local = dict(local)  # A proxy, from Python 3.13.
    for name, *attributes in paths:
        value = local.get(name, _MISSING) if type(local) is dict else _MISSING
        if value is _MISSING and name not in own:
            value = dict.get(frame.f_globals, name, _MISSING)
        for attribute in attributes:
            inner = _stored_attribute(value, attribute)
            if inner is _MISSING:
                break
            name, value = f"{name}.{attribute}", inner
        is_code = issubclass(type(value), (*NOT_DATA, types.BuiltinFunctionType))
        if value is not _MISSING and not is_code:
            yield name, value


def _paths(frame: types.FrameType) -> Iterator[list[str]]:
    """Yield each name in the statement, with the attributes that are taken of it."""
    path: list[str] = []
    for instruction in _statement(frame):
        name, argument = instruction.opname, instruction.argval
        if name == "LOAD_ATTR" and path:
            path.append(argument)
        elif name != "EXTENDED_ARG":
            yield from [path] if path else []
            path = []
        if name.startswith(_LOADS_A_NAME):
            *first, last = argument if type(argument) is tuple else (argument,)
            yield from ([each] for each in first)
            path = [last]
    yield from [path] if path else []


def _statement(frame: types.FrameType) -> list[dis.Instruction]:
    """Return the running statement's instructions, which can span several lines."""
    starts, line = dict(dis.findlinestarts(frame.f_code)), None
    statement: list[dis.Instruction] = []
    for instruction in itertools.islice(dis.get_instructions(frame.f_code), _MOST_INSTRUCTIONS):
        line = starts.get(instruction.offset, line)
        ends = instruction.opname.startswith(_ENDS_A_STATEMENT)
        if instruction.offset > frame.f_lasti and (ends or line != frame.f_lineno):
            return statement
        statement.append(instruction)
        if ends and instruction.offset < frame.f_lasti and line != frame.f_lineno:
            statement = []
    return statement if statement and statement[-1].offset >= frame.f_lasti else []


def _stored_attribute(owner: object, name: str) -> object:
    """Return an attribute from an instance's `__dict__`, without running a property."""
    if owner is _MISSING or issubclass(type(owner), NOT_DATA):
        return _MISSING
    classes = type.__dict__["__mro__"].__get__(type(owner))
    for each in classes:
        descriptor = type.__dict__["__dict__"].__get__(each).get("__dict__")
        if type(descriptor) is types.GetSetDescriptorType:
            return dict.get(descriptor.__get__(owner), name, _MISSING)
    return _MISSING


def _describe(value: Any, sizer: Sizer, untouched: tuple[str, ...]) -> dict[str, Any]:
    shape, dtype = None, None
    kind, ndarray = type(value), loaded_type("numpy", "ndarray")
    shaped = (loaded_type(m, n) for m in _HAS_SHAPE if m not in untouched for n in _HAS_SHAPE[m])
    if ndarray is not None and issubclass(kind, ndarray):
        shape, dtype = ndarray.shape.__get__(value), ndarray.dtype.__get__(value).name
    elif any(kind is each for each in _HAS_LENGTH):
        shape = (len(value),)
    elif any(kind is each for each in shaped):
        shape, dtype = _library_shape(value)
    return {
        "type": type_name(value)[:80],
        "shape": shape and [int(length) for length in shape][:32],
        "dtype": dtype and dtype[:40],
        "size": sizer.variable(value) or None,
    }


def _library_shape(value: Any) -> tuple[Any, str | None]:
    try:
        shape = [int(length) for length in value.shape]
        # On the type, since a table would answer with its column called dtype.
        dtype = value.dtype if hasattr(type(value), "dtype") else None
        # Up to the bracket: a categorical type goes on to list its values.
        return shape, None if dtype is None else getattr(dtype, "name", str(dtype)).split("(")[0]
    except Exception:
        return None, None  # Half made, or of a size that is not known yet.
