"""Converts the model's dataclasses to JSON values and back, checking types on the way in."""

import dataclasses
import functools
import json
import types
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")
Json = dict[str, Any]
_PLAIN = (str, int, float, type(None))


def to_json(value: Any) -> Any:
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, (tuple, list)):
        return [to_json(item) for item in value]
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    return {name: to_json(getattr(value, name)) for name in _field_types(type(value))}


def from_json(model: type[T], value: object) -> T:
    """Build `model`, ignoring fields that it lacks. Raise ValueError, naming a bad field."""
    return cast(T, _decode(model, value, model.__name__.lower()))


def parse_body(data: bytes, *fields: str) -> Json:
    """Return a request's JSON object. Raise ValueError if it is none, or has other fields."""
    try:
        body = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"The body is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise ValueError(f"The body must be a JSON object with {' or '.join(fields)}.")
    if unknown := body.keys() - set(fields):
        raise ValueError(f"Unknown field {min(unknown)[:50]!r}; expected {', '.join(fields)}.")
    return body


_field_types: Callable[[Any], dict[str, Any]] = functools.cache(get_type_hints)


def _decode(expected: Any, value: object, where: str) -> object:
    origin, arguments = get_origin(expected), get_args(expected)
    if origin in (Union, types.UnionType):
        return None if value is None else _decode(arguments[0], value, where)
    if origin is Literal:
        # A later release may add values, so any string will do.
        return _decode(str, value, where)
    if origin is tuple and isinstance(value, list):
        return tuple(_decode(arguments[0], item, where) for item in value)
    if origin is Mapping and isinstance(value, dict):
        return {key: _decode(arguments[1], item, where) for key, item in value.items()}
    if dataclasses.is_dataclass(expected) and isinstance(value, dict):
        fields = {
            name: _decode(field_type, value[name], f"{where}.{name}")
            for name, field_type in _field_types(expected).items()
            if name in value
        }
        try:
            return cast(Any, expected)(**fields)
        except TypeError as error:
            raise ValueError(f"{where} is incomplete: {error}") from None
    if type(value) is expected or (expected is float and type(value) is int):
        return value
    raise ValueError(f"{where} cannot be a {type(value).__name__}")
