"""This module finds the objects that modules own, so that a name for one is that object again."""

from __future__ import annotations

import sys
import types
from typing import Any, Collection, NamedTuple

from ..parts import FLAT
from ..paths import ABSENT, find_loaded

# The new kernel's own take their place unchanged. Other parts of a save have what they hold.
_OF_THE_KERNEL = {
    "os": "environ environb",
    "sys": "modules path meta_path stdin __stdin__ __stdout__ __stderr__",
    "random": "_inst",
    "warnings": "filters",
    "logging": "lastResort",
    "matplotlib": "rcParams",
    "numpy.random.mtrand": "_rand _rand._bit_generator",
    "pandas": "options",
    "torch": "default_generator",
}
_NOT_OWNERS = ("__main__", "__mp_main__", "builtins")
_HAVE_NO_IDENTITY = {
    *FLAT,
    *(complex, tuple, frozenset, types.ModuleType, types.BuiltinFunctionType, types.MethodType),
}
_qualified_name = type.__dict__["__qualname__"].__get__


class Owner(NamedTuple):
    module: str
    path: str
    # "same": the new kernel's object is taken as it is. "changed": it gets the saved contents.
    # "equal": it is taken only if it has those already, as the user has never named it.
    how: str


def find_owners(
    own: dict[int, Owner],
    skipped: Collection[str],
    named: Collection[str],
    assigned: Collection[Any],
) -> dict[int, Owner]:
    """Return the owners by their objects' ids. `own` are those in the user's modules, which are
    `skipped` here. `named` are the cells' words, and `assigned` the paths that cells have set."""
    owners: dict[int, Owner] = {}
    # A module comes after those that it imported, so the first that has an object has made it.
    for name, module in list(sys.modules.items())[::-1]:
        if issubclass(type(module), types.ModuleType) and name not in _NOT_OWNERS:
            attributes = types.ModuleType.__getattribute__(module, "__dict__")
            owners[id(attributes)] = Owner(name, "__dict__", "same")
            if name not in skipped and not name.startswith("_kerneldoctor"):
                _add_library(owners, name, attributes, named, assigned)
    owners = {**own, **owners}
    for name, paths in _OF_THE_KERNEL.items():
        for path in paths.split():
            owners[id(find_loaded(name, path))] = Owner(name, path, "same")
    owners.pop(id(ABSENT), None)
    return owners


def _add_library(
    owners: dict[int, Owner],
    module: str,
    attributes: dict[str, Any],
    named: Collection[str],
    assigned: Collection[Any],
) -> None:
    for path, value in list(attributes.items()):
        if can_be_owned(value) and type(path) is str and (module, path) not in assigned:
            is_named = path in named and not path.startswith("_")
            later = owners.get(id(value))
            if not path.startswith("__") and (is_named or not later or later.how == "equal"):
                owners[id(value)] = Owner(module, path, "changed" if is_named else "equal")


def can_be_owned(value: Any) -> bool:
    """Most functions and classes are found by their names, and need no owner."""
    kind = type(value)
    if kind is types.FunctionType:
        return "<" in value.__qualname__ and value.__module__ != "__main__"
    if issubclass(kind, type):
        return "<" in _qualified_name(value)
    return not (type(kind) is type and kind in _HAVE_NO_IDENTITY)
