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
from types import FrameType, SimpleNamespace
from typing import Any, Callable

from . import isolation
from .changes import Changes
from .channel import receive_with_descriptors
from .failures import describe_failure
from .protocol import FORK_READY
from .running_functions import running_line, running_locals
from .saves_loader import saves_modules
from .user_namespace import describe, undescribed, users_names
from .variable_sizes import Sizer

_SIZING_SECONDS = 2
_STUCK_SECONDS = 2
_STARTING_SECONDS = 30
_MOST_LOST_CHILDREN = 10


class KernelFork:
    def __init__(
        self,
        shell: Any,
        changes: Changes,
        typed: list[str],
        innermost_frame: Callable[[], FrameType | None],
        link: int,
    ) -> None:
        self._shell, self._changes, self._typed, self._link = shell, changes, typed, link
        self._innermost_frame = innermost_frame
        self._values: dict[str, Any] = {}
        self._running: dict[str, Any] = {"line": None, "name": None}

    def live(self, lifeline: int, is_dying: bool) -> None:
        isolation.isolate((self._link, lifeline), is_dying)
        link = socket(fileno=self._link)
        link.setblocking(True)
        link.sendall(FORK_READY)  # The kernel may go now.
        self._values = {name: self._shell.user_ns[name] for name in users_names(self._shell)}
        if isolation.can_survive(self._add_running_functions, _STUCK_SECONDS):
            self._add_running_functions()
        variables = self._list_variables()
        listing = {
            "variables": [each for each in variables if each["role"] != "local"],
            "line": self._running["line"],
            "has_only_imported": not self._changes.has_done_more_than_import,
        }
        link.sendall(json.dumps(listing).encode() + b"\n")
        plan, descriptors = receive_with_descriptors(link)
        self._reporting_failure(lambda: self._save(variables, plan, descriptors))

    def _add_running_functions(self) -> None:
        """Each local is saved as a value of its own, and is put into `crashed` at the restore."""
        frame, namespace, values = self._innermost_frame(), self._shell.user_global_ns, self._values
        found, name = running_locals(frame, namespace), "crashed"
        self._running["line"] = running_line(frame, namespace)
        if found:
            while name in values and id(values[name]) != self._changes.carried.get("crashed"):
                name += "_"
            if name in values:
                found["earlier"] = values[name]
            values[name], self._running["name"] = SimpleNamespace(), name
            values.update((f"{name}.{path}", value) for path, value in found.items())

    def _list_variables(self) -> list[dict[str, Any]]:
        names, deadline = list(self._values), monotonic() + _SIZING_SECONDS
        found: list[dict[str, Any]] = []
        for _ in range(_MOST_LOST_CHILDREN):
            if len(found) < len(names):
                found += self._describe_in_child(names[len(found) :], deadline)
                found += map(undescribed, names[len(found) : len(found) + 1])
        found += map(undescribed, names[len(found) :])
        if self._running["name"]:
            _count_locals_together(found, self._running["name"])
        return found

    def _describe_in_child(self, names: list[str], deadline: float) -> list[dict[str, Any]]:
        """Describe the variables in a fork, up to the first one that ends that fork."""
        reading, writing = os.pipe()

        def work() -> None:
            sizer = Sizer()
            for name in names:
                signal.alarm(_STUCK_SECONDS)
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

        signal.alarm(_STARTING_SECONDS)  # Nobody else would end a fork that hangs from here on.
        streams = sys.stdout, sys.stderr
        # ipykernel's would look for the kernel's threads.
        sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
        isolation.free_import_lock()
        with saves_modules(plan["cloudpickle"], to_save=True) as load:
            given = load("rebuilding").kernels_own(self._shell, *streams)
            contents = load("contents").Contents(
                self._shell,
                self._changes,
                self._typed,
                self._values,
                variables,
                plan,
                self._innermost_frame,
            )
            if plan["most_allocated"]:
                isolation.limit_allocation(plan["most_allocated"])
            writer = load("writing").Writer(given, contents, descriptors, plan, fork)
            writer.run(self._running)
        shutil.rmtree(plan["scratch"], ignore_errors=True)
        writer.count_merge(self._link)

    def _reporting_failure(self, work: Callable[[], None]) -> None:
        try:
            work()
        except MemoryError:
            pass  # The kernel's trouble, not a fault of ours.
        except Exception as error:
            with contextlib.suppress(OSError):
                os.write(self._link, describe_failure(error).encode())


def _count_locals_together(variables: list[dict[str, Any]], name: str) -> None:
    """Give the namespace the size of the locals that no other variable holds."""
    inside = [each for each in variables if each["name"].startswith(f"{name}.")]
    for each in inside:
        each["role"] = "local"
    counted = {each["owner"] for each in variables if each["role"] != "local"}
    sizes = {each["owner"]: each["size"] for each in inside if each["owner"] not in counted}
    next(each for each in variables if each["name"] == name)["size"] = sum(sizes.values())
