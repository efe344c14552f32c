"""This module finds the files that ended programs have left in /dev/shm."""

import contextlib
import os
import stat
import sys

import psutil

from ... import units
from ...model import Finding
from ..installs.disk import Budget, names_in, read_text

_SMALLEST_SHARE = 0.1  # of the room
_MOST_NAMED, _LONGEST_MAP = 3, 8 << 20


def leftovers_in_shm(folder: str = "/dev/shm") -> Finding | None:
    """Look only at the user's own files, since the processes of others cannot be seen."""
    if sys.platform != "linux":
        return None
    sizes = {}
    for path in (os.path.join(folder, name) for name in names_in(folder)):
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            if status.st_uid == os.getuid() and stat.S_ISREG(status.st_mode):
                sizes[path] = status.st_blocks * 512
    if not sizes or (used := _files_in_use(folder)) is None:
        return None
    unused = sorted(sizes.keys() - used, key=sizes.__getitem__, reverse=True)
    total = sum(sizes[path] for path in unused)
    if not total or total < _SMALLEST_SHARE * psutil.disk_usage(folder).used:
        return None
    named = ", ".join(f"{path} ({units.size(sizes[path])})" for path in unused[:_MOST_NAMED])
    text = f"No running program uses {units.counted(len(unused), 'file')} of yours there: {named}."
    return Finding("shm-leftovers", text, {"file": unused[0], "leftover_size": units.size(total)})


def _files_in_use(folder: str) -> set[str] | None:
    used, budget = set[str](), Budget(2)
    for pid in psutil.pids():
        if budget.spent:
            return None
        lines = read_text(f"/proc/{pid}/maps", _LONGEST_MAP).splitlines()
        used |= {line[line.index(folder) :] for line in lines if folder in line}
        for name in names_in(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                used.add(os.readlink(f"/proc/{pid}/fd/{name}"))
    return used
