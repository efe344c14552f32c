"""This module saves functions and classes that cannot be imported by their names."""

from __future__ import annotations

import dis
import enum
import hashlib
import sys
import types
from typing import Any, Iterator

from .. import rebuilding
from ..paths import ABSENT, find, find_loaded, follow

_OF_A_FUNCTION = ("qualname", "module", "doc", "defaults", "kwdefaults", "dict", "type_params")


def source_digest(statement: Any) -> str:
    """Return what is the same for the same code, wherever in a cell it stands."""
    if isinstance(statement, str):
        return statement
    return hashlib.sha256(ascii(list(_without_places(statement))).encode()).hexdigest()


def _without_places(code: types.CodeType) -> Iterator[object]:
    steps = [each for each in dis.get_instructions(code) if each.opname != "NOP"]
    yield code.co_varnames, code.co_argcount, code.co_kwonlyargcount
    for step, following in zip(steps, steps[1:]):
        value = step.argval
        if isinstance(value, types.CodeType):
            yield list(_without_places(value))
        elif following.argval != "__firstlineno__":
            yield step.opname, sorted(map(repr, value)) if isinstance(value, frozenset) else value
    yield steps[-1].opname, steps[-1].argval


def reduce_function(function: Any, namespace: dict[str, Any]) -> Any:
    """Bind a function to the new kernel's globals, where cloudpickle would freeze a copy."""
    if function.__globals__ is not namespace:
        module = sys.modules.get(function.__globals__.get("__name__"))
        current = find_loaded(function.__module__, function.__qualname__)
        is_imported = current is function and function.__module__ != "__main__"
        if is_imported or getattr(module, "__dict__", None) is not function.__globals__:
            return NotImplemented
        # `%autoreload` gives an older function the code of the one that has taken its name.
        if not function.__closure__ and getattr(current, "__code__", None) is function.__code__:
            return find, (function.__module__, function.__qualname__)
    arguments = (function.__code__, function.__globals__, function.__name__, None)
    names = [f"__{name}__" for name in (*_OF_A_FUNCTION, "annotations")]
    state = {name: getattr(function, name) for name in names if hasattr(function, name)}
    arguments += (function.__closure__,)  # type: ignore[assignment]
    return types.FunctionType, arguments, state, None, None, rebuilding.set_attributes


def reduce_cell(cell: Any) -> Any:
    try:
        state = {"cell_contents": cell.cell_contents}
    except ValueError:
        state = {}
    return rebuilding.empty_cell, (), state, None, None, rebuilding.set_attributes


def reduce_class(kind: Any, theirs: Any, namespace: dict[str, Any], changes: Any) -> Any:
    """Extend `theirs`, which is cloudpickle's way to rebuild the class."""
    if theirs is NotImplemented or len(theirs) < 6:
        return theirs
    is_reloaded = kind.__module__ in changes.own_modules and is_autoreloading()
    if is_reloaded and isinstance(find_loaded(kind.__module__, kind.__qualname__), type):
        return find, (kind.__module__, kind.__qualname__)
    make, arguments, state, _, _, set_state = theirs
    members = {}
    if issubclass(kind, enum.Enum):  # cloudpickle drops aliases, and what `__init__` has set.
        values = {name: each.value for name, each in kind.__members__.items()}
        arguments = (*arguments[:3], values, *arguments[4:])
        for name, member in kind.__members__.items():
            state[0].pop(name, None)
            members[name] = {k: v for k, v in vars(member).items() if not k[0] == k[-1] == "_"}
    elif "__slots__" in vars(kind):
        arguments[3]["__slots__"] = vars(kind)["__slots__"]
    digest = digest_if_current(kind, namespace, changes)
    making = (rebuilding.RESTORE, kind.__qualname__, digest, make, arguments)
    filling = (rebuilding.RESTORE, set_state, state, members)
    return rebuilding.make_class, making, filling, None, None, rebuilding.fill_class


def digest_if_current(kind: type, namespace: dict[str, Any], changes: Any) -> str | None:
    """Return the digest of the statement that made a class, if its name still stands for it."""
    definition = changes.definitions.get(id(namespace.get(kind.__qualname__.partition(".")[0])))
    is_current = definition and class_named(kind.__qualname__, namespace) is kind
    return source_digest(definition.statement) if is_current else None


def class_named(name: str, namespace: dict[str, Any]) -> Any:
    outer, _, inner = name.partition(".")
    try:
        return follow(namespace[outer], inner)
    except (KeyError, AttributeError):
        return ABSENT


def autoreloader() -> Any:
    magics = sys.modules["IPython"].get_ipython().magics_manager.registry.get("AutoreloadMagics")
    return getattr(magics, "_reloader", None)


def is_autoreloading() -> bool:
    return bool(getattr(autoreloader(), "enabled", False))
