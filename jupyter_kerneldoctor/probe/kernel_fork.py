"""A kernel's fork lists its variables, is told where to save them, and ends when they are saved. It
never touches a variable itself. Further forks do, since any object may be the one that crashed."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import shutil
import signal
import sys
from socket import socket
from time import monotonic
from typing import Any, Callable

from . import isolation
from .channel import receive_with_descriptors
from .failures import describe_failure
from .protocol import FORK_READY
from .saves_loader import saves_modules
from .user_namespace import describe, undescribed, users_names
from .variable_sizes import Sizer

_SIZING_SECONDS = 2
_STUCK_SECONDS = 2
_STARTING_SECONDS = 30
_MOST_LOST_CHILDREN = 10


class KernelFork:
    def __init__(self, shell: Any, at_start: dict[str, Any], typed: list[str], link: int) -> None:
        self._shell, self._at_start, self._typed, self._link = shell, at_start, typed, link

    def live(self, lifeline: int, is_dying: bool) -> None:
        isolation.isolate((self._link, lifeline), is_dying)
        link = socket(fileno=self._link)
        link.setblocking(True)
        link.sendall(FORK_READY)  # The kernel may go now.
        variables = self._list_variables()
        link.sendall(json.dumps(variables).encode() + b"\n")
        plan, descriptors = receive_with_descriptors(link)
        self._reporting_failure(lambda: self._save(variables, plan, descriptors))

    def _list_variables(self) -> list[dict[str, Any]]:
        names, deadline = users_names(self._shell), monotonic() + _SIZING_SECONDS
        found: list[dict[str, Any]] = []
        for _ in range(_MOST_LOST_CHILDREN):
            if len(found) < len(names):
                found += self._describe_in_child(names[len(found) :], deadline)
                found += map(undescribed, names[len(found) : len(found) + 1])
        return found + list(map(undescribed, names[len(found) :]))

    def _describe_in_child(self, names: list[str], deadline: float) -> list[dict[str, Any]]:
        """Describe the variables in a fork, up to the first one that ends that fork."""
        reading, writing = os.pipe()

        def work() -> None:
            sizer = Sizer()
            for name in names:
                signal.alarm(_STUCK_SECONDS)
                in_time = monotonic() < deadline
                found = describe(name, self._shell.user_ns[name], sizer if in_time else None)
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

        signal.alarm(_STARTING_SECONDS)  # Nobody else would end a fork that hangs from here on.
        streams = sys.stdout, sys.stderr
        # ipykernel's would look for the kernel's threads.
        sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
        isolation.free_import_lock()
        with saves_modules(plan["cloudpickle"], to_save=True) as load:
            given = load("rebuilding").kernels_own(self._shell, *streams)
            writer = load("writing").Writer(given, variables, self._typed, descriptors, plan, fork)
            writer.run(self._shell, self._at_start)
        shutil.rmtree(plan["scratch"], ignore_errors=True)

    def _reporting_failure(self, work: Callable[[], None]) -> None:
        try:
            work()
        except MemoryError:
            pass  # The kernel's trouble, not a fault of ours.
        except Exception as error:
            with contextlib.suppress(OSError):
                os.write(self._link, describe_failure(error).encode())
