"""This module finds the memory limit that binds a kernel."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import psutil

from ...model import LimitSource
from .cgroups import Cgroup
from .systems import machine_limit
from .usage import Usage

_PRESSING = 0.8


@dataclass(frozen=True)
class Limit:
    source: LimitSource
    size: int
    used: int  # by everything that counts against it

    @property
    def pressure(self) -> float:
        return self.used / self.size

    @property
    def room(self) -> int:
        return self.size - self.used


def binding(limits: Iterable[Limit]) -> Limit:
    """Return the lowest limit or, once any is nearly reached, the one with the least room."""
    limits = list(limits)
    if any(limit.pressure >= _PRESSING for limit in limits):
        return min(limits, key=lambda limit: limit.room)
    return min(limits, key=lambda limit: limit.size)


def parse_size(text: str | None) -> int | None:
    """Parse MEM_LIMIT, which JupyterHub sets in bytes and people also write as 4G."""
    match = re.fullmatch(r"(?i)\s*(\d{1,20}(?:\.\d+)?)\s*([KMGT]?)i?B?\s*", text or "")
    return (
        (int(float(match[1]) * 1024 ** " KMGT".find(match[2].upper())) or None) if match else None
    )


class Limits:
    """Kernels that are sampled at the same moment share this one reading of the limits."""

    def __init__(self) -> None:
        self._cgroups: dict[Cgroup, list[Limit]] = {}

    def of(
        self,
        kernel: psutil.Process,
        usage: Usage,
        cgroup: Cgroup | None,
        declared: str | None,
        used_by_others: Callable[[], int],
    ) -> Limit:
        if cgroup and cgroup not in self._cgroups:
            self._cgroups[cgroup] = [Limit(cgroup.version, *level) for level in cgroup.limits()]
        limits = list(self._cgroups[cgroup]) if cgroup else []
        # Where a cgroup enforces MEM_LIMIT, the cgroup's own figures are the better ones.
        if (size := parse_size(declared)) and all(size < 0.99 * each.size for each in limits):
            limits.append(Limit("MEM_LIMIT", size, usage.total + used_by_others()))
        if hasattr(kernel, "rlimit"):
            with contextlib.suppress(psutil.Error):
                if (size := kernel.rlimit(psutil.RLIMIT_AS)[0]) > 0:
                    limits.append(Limit("RLIMIT_AS", size, usage.address_space))
                if (size := kernel.rlimit(psutil.RLIMIT_DATA)[0]) > 0:
                    limits.append(Limit("RLIMIT_DATA", size, usage.reserved))
        return binding([*limits, self._host])

    @functools.cached_property
    def _host(self) -> Limit:
        return Limit(*machine_limit())
