"""pandas lets a copy share its memory until either side is written to. Since restored arrays share
what they did, each side must know of the other again, or a write would change both."""

from __future__ import annotations

import sys
from typing import Any


def loaded_kinds() -> tuple[type, ...]:
    managers = sys.modules.get("pandas.core.internals.managers")
    indexes = sys.modules.get("pandas.core.indexes.base")
    found = (getattr(managers, "BaseBlockManager", None), getattr(indexes, "Index", None))
    return tuple(each for each in found if each)


def links_of(value: Any) -> list[object]:
    """Return pandas's own records of sharing, one for each block, if any memory is shared."""
    links = [getattr(each, _attribute(value), None) for each in _sharers(value)]
    return links if any(each is not None and each.has_reference() for each in links) else []


def link(value: Any, links: list[Any]) -> None:
    for sharer, record in zip(_sharers(value), links):
        setattr(sharer, _attribute(value), record)
        (record.add_index_reference if sharer is value else record.add_reference)(sharer)


def _sharers(value: Any) -> Any:
    return getattr(value, "blocks", [value])


def _attribute(value: Any) -> str:
    return "refs" if hasattr(value, "blocks") else "_references"
