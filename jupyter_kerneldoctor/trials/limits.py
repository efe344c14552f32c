"""A trial's limits of time, memory and files, and the check that keeps the first two."""

import contextlib
import os
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from .. import units
from ..model import Incident
from ..system.memory import usage
from ..system.memory.cgroups import cgroup_of
from ..system.memory.limits import parse_size
from ..system.memory.systems import machine_limit

START_SECONDS, VERDICT_SECONDS = 120, 70
_LEAST_SECONDS, _TIMES_AS_LONG = 120, 3
_SHARE_OF_ROOM = 0.6  # The rest is for what a trial takes between two looks, and for other kernels.


@dataclass(frozen=True)
class TrialLimits:
    seconds: float
    memory: int
    files: int

    def __str__(self) -> str:
        memory, files = units.size(self.memory), units.size(self.files)
        return f"{units.duration(self.seconds)}, {memory} of memory or {files} of files"


def limits_for(
    incident: Incident, folder: Path, seconds: float | None, memory: int | None
) -> TrialLimits:
    last = incident.memory.timeline[-1].time if incident.memory.timeline else 0
    took = sum(max((cell.end or last) - cell.start, 0) for cell in incident.memory.cells)
    _, size, used = machine_limit()
    cgroup = cgroup_of(os.getpid())
    rooms = [size - used, *(size - used for size, used in (cgroup.limits() if cgroup else ()))]
    known = [incident.memory.limit, parse_size(os.environ.get("MEM_LIMIT"))]
    room = min([*rooms, *filter(None, known)])
    files = shutil.disk_usage(folder).free // 2
    if _is_in_memory(folder):
        files = min(files, int((1 - _SHARE_OF_ROOM) * room / 2))
    seconds = seconds or _LEAST_SECONDS + _TIMES_AS_LONG * took
    return TrialLimits(seconds, memory or int(_SHARE_OF_ROOM * room), files)


def _is_in_memory(folder: Path) -> bool:
    types = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    return next(filter(None, map(types.get, folder.resolve().parents)), None) == "tmpfs"


class Overrun(Exception):
    def __init__(self, limit: str, is_of_memory: bool) -> None:
        super().__init__(f"It was stopped at its limit of {limit}.")
        self.is_of_memory = is_of_memory


class LimitChecker:
    def __init__(self, pid: int, seconds: float, memory: int) -> None:
        self._pid, self._seconds, self._memory = pid, seconds, memory
        self._deadline = time.monotonic() + seconds

    def check(self) -> None:
        if time.monotonic() > self._deadline:
            raise Overrun(units.duration(self._seconds), is_of_memory=False)
        with contextlib.suppress(psutil.Error):
            used = usage.measure(psutil.Process(self._pid), usage.descendants(self._pid))
            if used and used.total > self._memory:
                raise Overrun(units.size(self._memory), is_of_memory=True)


def limit_this_process() -> None:
    """Set the limits that every trial inherits from the runner."""
    with contextlib.suppress(OSError):  # Should we be too slow, Linux ends a trial first.
        Path("/proc/self/oom_score_adj").write_text("1000")
    if sys.platform != "win32":
        import resource

        # A limit of 1 also stops a system that hands its core dumps to a program, as 0 does not.
        most = min(resource.getrlimit(resource.RLIMIT_CORE)[1] % (1 << 64), 1)
        resource.setrlimit(resource.RLIMIT_CORE, (most, most))
