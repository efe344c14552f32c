"""This module reads a save's index, which says where each variable is. The server uses it too.

The index is lines of JSON. The first is the header, each later one is about one value, and the
last is `END`. A line is written after the bytes that it points to, so a save that is cut short at
any moment is still right.
"""

from __future__ import annotations

import json
import os
from typing import Any, NamedTuple

END = {"end": True}
_LARGEST_INDEX = 1 << 30


class Index(NamedTuple):
    header: dict[str, Any]  # as `Contents.header` describes it
    records: dict[str, dict[str, Any]]  # of the values that were saved, in the order written
    failures: dict[str, dict[str, Any]]  # of the others, with `why`
    is_finished: bool

    def saved_variables(self) -> list[str]:
        """The other values are the locals of running functions, and the kernel's state."""
        variables = {each["name"] for each in self.header["variables"]}
        return [name for name in self.records if name in variables]

    def failure(self, name: str) -> dict[str, Any]:
        return self.failures.get(name, {"why": "unsaved"})


def read_index(descriptor: int) -> Index:
    """Raise ValueError if the index has been damaged, other than by being cut short."""
    with open(descriptor, "rb", closefd=False) as file:
        size = min(file.seek(0, os.SEEK_END), _LARGEST_INDEX)
        file.seek(0)
        data = file.read(size)
    header, *entries = [json.loads(line) for line in data.split(b"\n")[:-1]] or [{"variables": []}]
    try:
        named = {each["name"]: each for each in entries if each != END}
        len(header["variables"])
    except (KeyError, TypeError):
        raise ValueError("a line of the index is incomplete") from None
    records = {name: each for name, each in named.items() if "why" not in each}
    failures = {name: each for name, each in named.items() if "why" in each}
    return Index(header, records, failures, END in entries[-1:])
