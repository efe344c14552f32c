"""A kernel's fork saves its variables, and ends. It never touches a variable itself. Further forks
do, since any object may be the one that crashed."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import resource
import signal
import sys
from time import monotonic
from typing import Any, Callable

from . import isolation
from .failures import describe_failure
from .kernel_save import STUCK_SECONDS, KernelSave
from .protocol import FORK_READY
from .user_namespace import describe
from .variable_sizes import Sizer

_PLAN_SECONDS = 120


class KernelFork(KernelSave):
    def live(self) -> None:
        self._link.setblocking(True)
        self._link.sendall(FORK_READY)  # The kernel may go now.
        signal.alarm(_PLAN_SECONDS)
        self._reporting_failure(functools.partial(self._save, *self._await_plan()))

    def _if_survivable(self, work: Callable[[], None]) -> None:
        if isolation.can_survive(work, STUCK_SECONDS):
            work()

    def _within(self, seconds: int, work: Callable[[], None]) -> None:
        signal.alarm(seconds)  # Nobody else would end a fork that hangs from here on.
        work()

    def _describe(self, names: list[str], deadline: float) -> list[dict[str, Any]]:
        reading, writing = os.pipe()

        def work() -> None:
            sizer = Sizer()
            for name in names:
                signal.alarm(STUCK_SECONDS)
                in_time = monotonic() < deadline
                found = describe(name, self._values[name], sizer if in_time else None)
                os.write(writing, json.dumps(found).encode() + b"\n")

        child = isolation.fork_child(work)
        os.close(writing)
        with open(reading, "rb") as lines:
            found = [json.loads(line) for line in lines]
        isolation.end(child)
        return found

    def _save(self, variables: list[Any], plan: dict[str, Any], descriptors: list[int]) -> None:
        def fork(work: Callable[[], None]) -> int:
            signal.alarm(0)
            return isolation.fork_child(functools.partial(self._reporting_failure, work))

        def make_writer(load: Callable[[str], Any], given: list[Any], contents: Any) -> Any:
            if plan["most_allocated"]:
                isolation.limit_allocation(plan["most_allocated"])
            return load("fork_writer").ForkWriter(given, contents, descriptors, plan, fork)

        streams = sys.stdout, sys.stderr
        # ipykernel's would look for the kernel's threads.
        sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
        isolation.free_import_lock()
        if sys.platform == "linux":
            plan["memory"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
        self._write(variables, plan, streams, make_writer).count_merge(self._link.fileno())

    def _reporting_failure(self, work: Callable[[], None]) -> None:
        try:
            work()
        except MemoryError:
            pass  # The kernel's trouble, not a fault of ours.
        except Exception as error:
            with contextlib.suppress(OSError):
                self._link.sendall(describe_failure(error).encode())
