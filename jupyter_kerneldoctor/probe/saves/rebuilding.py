"""The pickles call these functions in the new kernel, for objects that we reduce ourselves.
Stored saves name them, so each must keep its name and its arguments."""

from __future__ import annotations

import functools
import importlib
import os
from typing import Any


def kernels_own(shell: Any, stdout: object, stderr: object) -> list[object]:
    """Return the objects that are never saved. The new kernel's take their places, by position."""
    return [shell.user_global_ns, shell, stdout, stderr, shell.kernel]


def empty_cell() -> Any:
    content = None
    cell = (lambda: content).__closure__[0]  # type: ignore[index]
    del cell.cell_contents
    return cell


def set_attributes(target: object, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def cached_function(function: Any, size: int | None, typed: bool) -> Any:
    return functools.lru_cache(size, typed)(function)


def array_view(base: Any, kind: type, *layout: Any) -> Any:
    shape, dtype, offset, strides, writeable = layout
    view = importlib.import_module("numpy").ndarray.__new__(
        kind, shape, dtype, base, offset, strides
    )
    view.flags.writeable = writeable
    return view


def mapped_array(file: str, end: int, *arguments: Any) -> Any:
    if os.path.getsize(file) < end:
        raise EOFError  # numpy would lengthen it.
    return importlib.import_module("numpy").memmap(file, *arguments)
