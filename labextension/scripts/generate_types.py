"""Writes src/server/generated.ts from the Python model. A test fails while that file is stale."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from pathlib import Path
from types import NoneType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from jupyter_kerneldoctor.incidents.store.incidents import BULKY_FIELDS, BULKY_MEMORY_FIELDS
from jupyter_kerneldoctor.model import Incident

PROJECT = Path(__file__).resolve().parents[2]
GENERATED = PROJECT / "labextension/src/server/generated.ts"
RELEASED = PROJECT / "tests/incidents/released/incidents"
PRIMITIVES = {str: "string", int: "number", float: "number", bool: "boolean", NoneType: "null"}


def generate() -> str:
    """The server sends incidents as they were stored, so a field that a released one lacks is
    optional."""
    examples: dict[type, list[dict[str, Any]]] = {}
    collect(Incident, [json.loads(file.read_text()) for file in RELEASED.glob("*.json")], examples)
    lines = [
        "// Generated from model.py by labextension/scripts/generate_types.py. Do not edit.",
        f"export type BulkyField = {one_of(sorted(BULKY_FIELDS))};",
        f"export type BulkyMemoryField = {one_of(sorted(BULKY_MEMORY_FIELDS))};",
    ]
    for model, stored in examples.items():
        lines.append(f"export interface {model.__name__} {{")
        for name, hint in get_type_hints(model).items():
            mark = "" if all(name in each for each in stored) else "?"
            lines.append(f"  {name}{mark}: {typescript(hint)};")
        lines.append("}")
    return "\n".join([*lines, ""])


def collect(hint: Any, values: list[Any], examples: dict[type, list[dict[str, Any]]]) -> None:
    """Add each dataclass within `hint` to `examples`, with its stored values."""
    values = [value for value in values if value is not None]
    if is_dataclass(hint):
        examples.setdefault(hint, []).extend(values)
        for name, inner in get_type_hints(hint).items():
            collect(inner, [value.get(name) for value in values], examples)
    elif get_origin(hint) is tuple:
        collect(get_args(hint)[0], [item for value in values for item in value], examples)
    else:
        for inner in get_args(hint):
            collect(inner, values, examples)


def typescript(hint: Any) -> str:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return one_of(arguments)
    if origin is tuple:
        return f"Array<{typescript(arguments[0])}>"
    if origin is Mapping:
        return f"Record<string, {typescript(arguments[1])}>"
    if origin:
        return " | ".join(map(typescript, arguments))
    return hint.__name__ if is_dataclass(hint) else PRIMITIVES[hint]


def one_of(words: Iterable[str]) -> str:
    return " | ".join(map(repr, words))


if __name__ == "__main__":
    GENERATED.write_text(generate())
