"""This module tells the user's variables from IPython's, and describes them without running the
user's code."""

from __future__ import annotations

import re
import types
from typing import Any

from .variable_sizes import Sizer, loaded_type, type_name

_IPYTHONS_OWN = re.compile(r"_+|__\w+__|_i+|_i?\d+|_[dio]h|_exit_code")


def users_names(shell: Any) -> list[str]:
    hidden, absent = shell.user_ns_hidden, object()
    return [
        name
        for name, value in list(shell.user_ns.items())
        if type(name) is str
        and not _IPYTHONS_OWN.fullmatch(name)
        and hidden.get(name, absent) is not value
    ]


def describe(name: str, value: Any, sizer: Sizer | None) -> dict[str, Any]:
    """Describe one variable. `owner` is the same for variables that share their memory."""
    kind, ndarray, owner = type(value), loaded_type("numpy", "ndarray"), value
    while ndarray and issubclass(type(owner), ndarray):
        base = ndarray.base.__get__(owner)
        if not issubclass(type(base), ndarray):
            break
        owner = base
    is_code = kind is types.FunctionType or issubclass(kind, type)
    return {
        "name": name,
        "type": type_name(value)[:80],
        "size": sizer.variable(value) if sizer else 0,
        "owner": id(owner),
        "role": "module" if issubclass(kind, types.ModuleType) else "code" if is_code else "data",
    }


def undescribed(name: str) -> dict[str, Any]:
    return {"name": name, "type": "unknown", "size": 0, "owner": name, "role": "data"}
