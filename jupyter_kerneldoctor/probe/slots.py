"""A *slot* is a place where a module or a class keeps a value, such as `RATE` or `Box.count`. A
fingerprint tells later whether that value has changed. None of this runs the user's code."""

from __future__ import annotations

import collections
import contextlib
import types
from itertools import islice
from typing import Any, Iterator, Tuple

Fingerprint = Tuple[int, int]  # the value's id, and a hash of what it holds
_FLAT = (int, float, bool, complex, type(None))
_SEQUENCES: tuple[Any, ...] = (list, tuple, set, frozenset, collections.deque)
_MOST_PARTS, _LONGEST_TEXT, _MOST_SLOTS = 300, 10_000, 5000
_attributes_of_class = type.__dict__["__dict__"].__get__


def fingerprints(holder: Any) -> dict[str, Fingerprint]:
    return {path: (id(value), _digest(value)) for path, value in slots_of(holder).items()}


def slots_of(holder: Any) -> dict[str, Any]:
    """Return the values of a module or a class, by their dotted paths."""
    is_class = issubclass(type(holder), type)
    own = _attributes_of_class(holder) if is_class else vars(holder)
    module = own.get("__module__" if is_class else "__name__")
    return dict(islice(_slots(own, module, "", {id(holder)}), _MOST_SLOTS))


def _slots(own: Any, module: object, prefix: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    for name, value in list(own.items()):
        is_function = type(value) is types.FunctionType
        if type(name) is not str or not name.isidentifier() or name == "_abc_impl":
            continue
        if name[0] == name[-1] == "_" and not is_function:  # These belong to Python and to enum.
            continue
        yield prefix + name, value
        if id(value) in seen:
            continue
        if is_function and value.__module__ == module:
            seen.add(id(value))
            yield from _kept_by_function(value, f"{prefix}{name}.")
        elif issubclass(type(value), type):
            seen.add(id(value))
            if _attributes_of_class(value).get("__module__") == module:
                yield from _slots(_attributes_of_class(value), module, f"{prefix}{name}.", seen)


def _kept_by_function(function: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    if any(type(each) not in (*_FLAT, str) for each in function.__defaults__ or ()):
        yield f"{prefix}__defaults__", function.__defaults__
    yield from ((prefix + k, v) for k, v in list(vars(function).items()) if k.isidentifier())
    for at, cell in enumerate(function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # The cell is empty.
            yield f"{prefix}__closure__.{at}.cell_contents", cell.cell_contents


def _digest(value: Any) -> int:
    """Hash the first few hundred parts of plain containers and instances. Others count by id."""
    parts, found = [value], []
    for part in parts:
        kind, room = type(part), _MOST_PARTS - len(parts)
        if any(kind is each for each in _FLAT):
            found.append(hash((kind, part if part == part else None)))
        elif kind is str or kind is bytes:
            found.append(hash((len(part), part[:_LONGEST_TEXT])))
        elif issubclass(kind, dict):
            found.append(dict.__len__(part))
            parts += (e for item in list(islice(dict.items(part), max(room // 2, 0))) for e in item)
        elif any(kind is each for each in _SEQUENCES):
            found.append(len(part))
            parts += list(islice(part, max(room, 0)))
        else:
            found.append(id(part))
            if room > 0 and not issubclass(kind, (type, types.ModuleType, types.FunctionType)):
                parts += _attributes_of_instance(part)
    return hash(tuple(found))


def _attributes_of_instance(value: object) -> list[object]:
    for kind in type.__dict__["__mro__"].__get__(type(value)):
        getter = _attributes_of_class(kind).get("__dict__")
        if type(getter) is types.GetSetDescriptorType:
            return [getter.__get__(value)]
    return []
