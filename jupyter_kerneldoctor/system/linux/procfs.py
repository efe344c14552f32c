"""This module reads small files under /proc and /sys, which may vanish or not exist here."""

import os
import sys
from typing import NamedTuple

_LONGEST = 16 << 20


def read_text(path: str) -> str:
    """Return a file's text, or "" on a failure. This is several times cheaper than `open`."""
    if sys.platform == "win32":
        return ""  # There the path would be on the current drive, which may be a slow one.
    data = bytearray()
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            while len(data) < _LONGEST and (piece := os.read(descriptor, 16384)):
                data += piece
        finally:
            os.close(descriptor)
    except OSError:
        return ""
    return os.fsdecode(bytes(data))


class Stat(NamedTuple):
    name: str
    state: str
    major_faults: int
    started: int  # in clock ticks since boot
    wait_status: int  # of a zombie


def read_stat(pid: int | str, thread: int | None = None) -> Stat | None:
    folder = f"/proc/{pid}" if thread is None else f"/proc/{pid}/task/{thread}"
    name, _, rest = read_text(f"{folder}/stat").partition("(")[2].rpartition(") ")
    if not (fields := rest.split()):
        return None
    return Stat(name, fields[0], int(fields[9]), int(fields[19]), int(fields[49]))


def read_command(pid: int) -> list[str]:
    return read_text(f"/proc/{pid}/cmdline").rstrip("\0").split("\0")


def number_after(name: str, text: str) -> int | None:
    """Return the number from a line such as `oom_kill 2` or `Pss_Anon: 120 kB`."""
    _, found, rest = f"\n{text}".partition(f"\n{name}")
    words = rest.split(None, 1) if found else []
    return int(words[0]) if words and words[0].isdigit() else None
