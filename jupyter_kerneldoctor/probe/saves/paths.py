"""A *path* leads from a module to a value, as `Box.sizes` or `count.__closure__.0` do."""

from __future__ import annotations

import importlib
import sys
from typing import Any

SHELL = "get_ipython()"  # This stands for the shell, where a module's name would be.
ABSENT = object()


def follow(start: Any, path: str) -> Any:
    for step in filter(None, path.split(".")):
        start = start[int(step)] if step.isdigit() else getattr(start, step)
    return start


def find(module: str, path: str) -> Any:
    """Import the module if need be, and raise an error if the path leads nowhere."""
    if module == SHELL:
        return follow(sys.modules["IPython"].get_ipython(), path)
    return follow(importlib.import_module(module), path)


def find_loaded(module: str, path: str) -> Any:
    """Return the value or ABSENT, and import nothing."""
    try:
        return find(module, path) if module in (SHELL, *sys.modules.keys() & {module}) else ABSENT
    except Exception:
        return ABSENT


def put(module: str, path: str, value: object) -> None:
    if find_loaded(module, path) is not value:
        holder, _, name = path.rpartition(".")
        setattr(find(module, holder), name, value)
