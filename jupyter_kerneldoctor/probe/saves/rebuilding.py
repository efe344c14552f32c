"""The pickles call these functions in the new kernel, for objects that we reduce ourselves.
Stored saves name them, and `paths.find`, so each must keep its name and its arguments."""

from __future__ import annotations

import functools
import importlib
import logging
import os
import types
import weakref
from typing import Any

from .errors import Gone

RESTORE = object()  # In the new kernel, a `Successor` takes its place.


def kernels_own(shell: Any, stdout: object, stderr: object) -> list[object]:
    """Return the objects that are never saved. The new kernel's take their places, by position."""
    return [shell.user_global_ns, shell, stdout, stderr, shell.kernel, RESTORE]


def empty_cell() -> Any:
    content = None
    cell = (lambda: content).__closure__[0]  # type: ignore[index]
    del cell.cell_contents
    return cell


def set_attributes(target: object, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def set_dictionary(target: object, attributes: dict[str, Any]) -> None:
    vars(target).update(attributes)


def share_dictionary(target: object, attributes: dict[str, Any]) -> None:
    object.__setattr__(target, "__dict__", attributes)


def read_only_view(mapping: Any) -> Any:
    return types.MappingProxyType(mapping)


def memory_view(memory: Any, *layout: Any) -> memoryview:
    whole = memoryview(memory)
    return whole if (whole.format, whole.shape) == layout else whole.cast("B").cast(*layout)


def cached_function(function: Any, size: int | None, typed: bool) -> Any:
    return functools.lru_cache(size, typed)(function)


def make_class(successor: Any, *arguments: Any) -> Any:
    return successor.classes.make(*arguments)


def fill_class(kind: type, state: tuple[Any, ...]) -> None:
    state[0].classes.fill(kind, *state[1:])


def array(memory: Any, shape: tuple[int, ...], dtype: str, order: str, writeable: bool) -> Any:
    """A large array has been read into its own memory already."""
    made = getattr(getattr(memory, "obj", memory), "base", None)
    if made is None:
        made = (
            importlib.import_module("numpy").ndarray(shape, dtype, memory, order=order).copy(order)
        )
    made.flags.writeable = writeable
    return made


def array_view(base: Any, kind: type, *layout: Any) -> Any:
    shape, dtype, offset, strides, writeable = layout
    numpy = importlib.import_module("numpy")
    base = base.numpy() if type(base).__name__ == "Tensor" else base
    is_locked = writeable and isinstance(base, numpy.ndarray) and not base.flags.writeable
    if is_locked:
        base.flags.writeable = True
    if dtype.hasobject:
        rest = base.ravel("K")[offset // dtype.itemsize :]
        view = numpy.lib.stride_tricks.as_strided(rest, shape, strides).view(kind)
    else:
        view = numpy.ndarray.__new__(kind, shape, dtype, base, offset, strides)
    view.flags.writeable = writeable
    if is_locked:
        base.flags.writeable = False
    return view


def mapped_array(file: str, end: int, *arguments: Any) -> Any:
    if os.path.getsize(file) < end:
        raise EOFError  # numpy would lengthen it.
    return importlib.import_module("numpy").memmap(file, *arguments)


def storage(memory: Any) -> Any:
    torch = importlib.import_module("torch")
    if hasattr(memory, "tensor"):  # A large one has been read into its own memory already.
        return memory.tensor
    return torch.frombuffer(memory, dtype=torch.uint8).clone()


def storage_in_array(lender: Any, offset: int, length: int) -> Any:
    byte = importlib.import_module("numpy").dtype("u1")
    part = array_view(lender, type(lender), length, byte, offset, (1,), True)
    return importlib.import_module("torch").from_numpy(part)


def tensor(memory: Any, dtype: str, layout: tuple[Any, ...], is_parameter: bool) -> Any:
    torch = importlib.import_module("torch")
    made = torch.empty(0, dtype=getattr(torch, dtype), device="cpu")
    made.set_(memory.untyped_storage(), *layout)
    return torch.nn.Parameter(made, False) if is_parameter else made


def fill_tensor(made: Any, state: tuple[Any, ...]) -> None:
    made.requires_grad, made.grad, hooks, attributes = state
    vars(made).update(attributes or {})
    for hook in hooks:
        made.register_hook(hook)


def library(kind: Any, file: str | None, signatures: dict[str, tuple[Any, Any]]) -> Any:
    loaded = kind(file)
    for name, (arguments, result) in signatures.items():
        getattr(loaded, name).argtypes, getattr(loaded, name).restype = arguments, result
    return loaded


def temporary_folder(kind: Any, folder: str) -> Any:
    """Only `cleanup` removes the folder now, since the save still refers to it."""
    if not os.path.isdir(folder):
        raise Gone
    made = kind.__new__(kind)
    made._finalizer = weakref.finalize(made, int)
    return made


def log_handler(kind: Any) -> Any:
    made = kind.__new__(kind)
    logging.Handler.__init__(made)
    return made
