"""This module looks inside containers, for the parts that cannot be saved or did not come back."""

from __future__ import annotations

import collections
import gc
import re
import sys
import types
from typing import Any, Callable, Collection, Iterator

from .rebuilding import empty_cell

_SEQUENCES: tuple[Any, ...] = (list, tuple, collections.deque)
_CELL = type(empty_cell())
_PLAIN_CONTAINERS = {
    *(dict, set, frozenset, types.SimpleNamespace, _CELL, *_SEQUENCES),
    *(collections.OrderedDict, collections.defaultdict),
}
_IN_A_LIBRARY = re.compile(r"-packages[/\\]|/lib(?:64)?/python\d|\\[Ll]ib\\")
_PLAIN_KEY = re.compile(r"[\w .-]{1,30}")
LONGEST_PATH = 120
CODE = (type, types.FunctionType, types.CodeType, _CELL)
FLAT = frozenset((int, float, bool, type(None), str, bytes))


def is_container(value: Any) -> bool:
    """Return whether a value is still of use without one of its parts. A library's object is not,
    since it may rely on that part anywhere."""
    owner = value if isinstance(value, (type, types.FunctionType)) else type(value)
    return type(value) in _PLAIN_CONTAINERS or is_users(owner)


def is_users(code: Any) -> bool:
    """Return whether a class or a function comes from a cell or from the user's own module."""
    module = getattr(code, "__module__", None)
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    is_ours = str(module).startswith("_kerneldoctor")
    return module == "__main__" or bool(file and not (is_ours or _IN_A_LIBRARY.search(file)))


def parts_of(value: Any) -> Iterator[tuple[str, Any]]:
    """Yield each part, with what is written after the value's name to reach it, if that is known.
    A part may come twice."""
    kind = type(value)
    if issubclass(kind, dict):
        for key, item in dict.items(value):
            is_plain = type(key) is int or (type(key) is str and _PLAIN_KEY.fullmatch(key))
            yield f"[{key!r}]" if is_plain else "[...]", item
    for base in _SEQUENCES:
        if issubclass(kind, base):
            yield from ((f"[{at}]", item) for at, item in enumerate(base.__iter__(value)))
    if kind.__dictoffset__:
        yield from ((f".{name}", item) for name, item in getattr(value, "__dict__", {}).items())
    if kind.__name__ == "ndarray" and value.dtype.kind == "O":  # The collector does not see in.
        yield from (("[...]", item) for item in value.flat)
    if not issubclass(kind, (type, *_SEQUENCES)):
        yield from (("", item) for item in gc.get_referents(value))


def find_parts(
    value: Any, is_wanted: Callable[[Any], bool], seen: set[int], outside: Collection[int]
) -> Iterator[tuple[str, Any]]:
    """Yield the wanted parts with their paths. Neither `seen` nor `outside` ids are entered."""
    waiting = collections.deque([("", value)])
    while waiting:
        path, part = waiting.popleft()
        if id(part) in seen or id(part) in outside:
            continue
        seen.add(id(part))
        is_code = issubclass(type(part), (type, types.FunctionType))
        if is_wanted(part):
            yield path, part
        elif type(part) is not types.ModuleType and (not is_code or part.__module__ == "__main__"):
            inside = (each for each in parts_of(part) if type(each[1]) not in FLAT)
            waiting += (((path + step)[:LONGEST_PATH], item) for step, item in inside)
