"""This module reads a process's memory mappings, and the bytes in them."""

import os
import sys
from typing import NamedTuple

from .procfs import read_text


class Mapping(NamedTuple):
    """A mapping is a tuple and not a dataclass, because a verdict waits for thousands of them."""

    start: int
    length: int
    offset: int
    inode: int
    path: str
    is_writable: bool
    is_code: bool

    @property
    def end(self) -> int:
        return self.start + self.length


def read_mappings(pid: int) -> tuple[Mapping, ...]:
    mappings = []
    for line in read_text(f"/proc/{pid}/maps").splitlines():
        addresses, access, offset, _, inode, *path = line.split(None, 5)
        first, _, last = addresses.partition("-")
        start = int(first, 16)
        place = (start, int(last, 16) - start, int(offset, 16), int(inode))
        mappings.append(Mapping(*place, sys.intern("".join(path)), "w" in access, "x" in access))
    return tuple(mappings)


def mapping_at(mappings: tuple[Mapping, ...], address: int) -> Mapping | None:
    return next((each for each in mappings if each.start <= address < each.end), None)


def read_memory(pid: int, address: int, size: int) -> bytes:
    """Return as much of the range as can be read."""
    try:
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, address)
    except (OSError, OverflowError):
        return b""
