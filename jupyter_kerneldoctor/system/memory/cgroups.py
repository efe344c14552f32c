"""This module reads the memory controller of a process's cgroup, v2 or v1."""

import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ..linux.procfs import number_after, read_text
from .oom import HOST_COUNTER

_NO_LIMIT = 1 << 60  # v1 says "none" with a huge number


@dataclass(frozen=True)
class Cgroup:
    version: Literal["cgroup-v2", "cgroup-v1"]
    mount: str
    folder: str

    def limits(self) -> Iterator[tuple[int, int]]:
        """Yield the limit and the usage at each level, up to the root, that has a limit."""
        v2 = self.version == "cgroup-v2"
        for folder in self._levels():
            limit = _number(f"{folder}/memory.{'max' if v2 else 'limit_in_bytes'}")
            if limit and limit < _NO_LIMIT:
                yield limit, self._used(folder)
        if not v2:
            # In a container the level that sets the limit can be out of sight.
            stat = read_text(f"{self.folder}/memory.stat")
            limit = number_after("hierarchical_memory_limit ", stat) or 0
            if limit and limit < _NO_LIMIT:
                yield limit, self._used(self.folder)

    def throttling_limits(self) -> Iterator[tuple[int, int]]:
        """Above `memory.high`, Linux slows everything down, and systemd-oomd may then kill it."""
        for folder in self._levels() if self.version == "cgroup-v2" else ():
            if limit := _number(f"{folder}/memory.high"):
                yield limit, self._used(folder)

    def oom_counter(self) -> str:
        """Return the file that counts this cgroup's OOM kills."""
        if self.version == "cgroup-v1":
            return f"{self.folder}/memory.oom_control"
        files = (f"{folder}/memory.events" for folder in self._levels())
        # The true root has no such file: its kills are the host's.
        return next(filter(os.path.exists, files), HOST_COUNTER)

    def kills_all(self) -> bool:
        """Return whether a kill for memory takes every process, as Kubernetes has it."""
        return any(_number(f"{folder}/memory.oom.group") for folder in self._levels())

    def _levels(self) -> Iterator[str]:
        folder = self.folder
        yield folder
        while len(folder) > len(self.mount):
            folder = os.path.dirname(folder)
            yield folder

    def _used(self, folder: str) -> int:
        """Return the usage without page cache. Linux reclaims active page cache too."""
        v2 = self.version == "cgroup-v2"
        stat, total = read_text(f"{folder}/memory.stat"), "" if v2 else "total_"
        names = (f"{total}inactive_file ", f"{total}active_file ", "slab_reclaimable ")
        cache = sum(number_after(name, stat) or 0 for name in names)
        return max(_number(f"{folder}/memory.{'current' if v2 else 'usage_in_bytes'}") - cache, 0)


def _number(path: str) -> int:
    text = read_text(path).strip()
    return int(text) if text.isdigit() else 0


def cgroup_of(pid: int) -> Cgroup | None:
    return locate(read_text(f"/proc/{pid}/cgroup"), _mounts())


@functools.cache
def _mounts() -> str:
    lines = read_text("/proc/self/mountinfo").splitlines()
    return "\n".join(line for line in lines if " - cgroup" in line)


@functools.lru_cache(maxsize=64)
def locate(membership: str, mounts: str) -> Cgroup | None:
    """Find the cgroup from the text of /proc/PID/cgroup and of /proc/self/mountinfo."""
    paths = {}
    for line in membership.splitlines():
        _, controllers, path = line.split(":", 2)
        paths.update(dict.fromkeys(controllers.split(","), path))
    v1 = "memory" in paths
    path = paths.get("memory" if v1 else "", "/..")
    for line in mounts.splitlines():
        place, _, filesystem = line.partition(" - ")
        kind, *_, options = filesystem.split()
        if kind == ("cgroup" if v1 else "cgroup2") and (not v1 or "memory" in options.split(",")):
            root, mount = place.split()[3:5]
            inside = os.path.relpath(path, root)
            if not inside.startswith("..") and not path.startswith("/.."):
                folder = os.path.normpath(os.path.join(mount, inside))
                return Cgroup("cgroup-v1" if v1 else "cgroup-v2", mount, folder)
    return None
