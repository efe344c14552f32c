"""This module takes one reading of a kernel: its memory, its limit and the count of OOM kills."""

import os
import time

import psutil

from . import oom, usage
from .cgroups import Cgroup, cgroup_of
from .gpu import Gpus
from .limits import Limits
from .track import Reading

_SHARED_SECONDS = 0.01


class Meter:
    def __init__(self) -> None:
        self._gpus = Gpus()
        self._limits = (0.0, Limits())
        self._counters: dict[Cgroup | None, oom.Counter | None] = {}

    def read(
        self,
        kernel: psutil.Process,
        family: list[int],
        declared_limit: str | None,
        used_by_other_kernels: int,
        fresh: bool,
    ) -> Reading | None:
        """Unless `fresh`, kernels that are read together share the limits and the count."""
        cgroup = cgroup_of(kernel.pid)
        if (measured := usage.measure(kernel, family)) is None:
            return None
        if fresh or time.monotonic() - self._limits[0] > _SHARED_SECONDS:
            self._limits, self._counters = (time.monotonic(), Limits()), {}
        # MEM_LIMIT covers the server as well as its kernels.
        limit = self._limits[1].of(
            kernel,
            measured,
            cgroup,
            declared_limit,
            lambda: usage.size_alone(os.getpid()) + used_by_other_kernels,
        )
        # Last, so that a worker which is missing from the reading has been counted.
        counters = self._counters
        if family or cgroup not in counters:
            counters[cgroup] = oom.read_counter(cgroup.oom_counter() if cgroup else None)
        counter = counters[cgroup]
        gpu = self._gpus.of([kernel.pid, *family])
        return Reading(time.time(), measured, limit, counter, gpu, cgroup)
