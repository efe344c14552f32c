"""A save lists the kernel's variables, is told by the monitor where to put them, and writes them.
Any object may be the one that crashed, so each subclass has its own way to survive reading one."""

from __future__ import annotations

import abc
import contextlib
import json
import os
import shutil
from socket import socket
from time import monotonic
from types import FrameType, SimpleNamespace
from typing import Any, Callable, NamedTuple

from .changes import Changes
from .channel import receive_with_descriptors
from .running_functions import running_line, running_locals
from .saves_loader import saves_modules
from .user_namespace import undescribed, users_names

STUCK_SECONDS, STARTING_SECONDS = 2, 30
_SIZING_SECONDS = 2
_MOST_LOST_TRIES = 10


class Kernel(NamedTuple):
    shell: Any
    changes: Changes
    typed: list[str]  # at `getpass`
    innermost_frame: Callable[[], FrameType | None]
    pid: int


class KernelSave(abc.ABC):
    def __init__(self, kernel: Kernel, link: socket) -> None:
        self._kernel, self._link = kernel, link
        self._values: dict[str, Any] = {}
        self._running: dict[str, Any] = {"line": None, "name": None}

    @abc.abstractmethod
    def _if_survivable(self, work: Callable[[], None]) -> None: ...

    @abc.abstractmethod
    def _within(self, seconds: int, work: Callable[[], None]) -> None:
        """Do work that reads no variable, but may wait for a lock."""

    @abc.abstractmethod
    def _describe(self, names: list[str], deadline: float) -> list[dict[str, Any]]:
        """Describe the variables up to the first one that crashes or hangs. They get a size only
        until the deadline."""

    def _await_plan(self) -> tuple[list[dict[str, Any]], dict[str, Any], list[int]]:
        """Return the variables' descriptions, the monitor's plan, and the save's open files."""
        shell = self._kernel.shell
        self._values = {name: shell.user_ns[name] for name in users_names(shell)}
        self._if_survivable(self._add_running_functions)
        variables = self._list_variables()
        listing = {
            "variables": [each for each in variables if each["role"] != "local"],
            "line": self._running["line"],
            "has_only_imported": not self._kernel.changes.has_done_more_than_import,
            "pid": os.getpid(),
            "kernel_pid": self._kernel.pid,
        }
        self._link.sendall(json.dumps(listing).encode() + b"\n")
        plan, descriptors = receive_with_descriptors(self._link)
        return variables, plan, descriptors

    def _write(
        self,
        variables: list[dict[str, Any]],
        plan: dict[str, Any],
        streams: tuple[object, object],
        make_writer: Callable[[Callable[[str], Any], list[Any], Any], Any],
    ) -> Any:
        """`make_writer` gets the loader of modules, the kernel's own objects and the contents."""
        shell, changes, typed, innermost_frame, _ = self._kernel
        writer: Any = None

        def prepare() -> None:
            nonlocal writer
            load = loading.enter_context(saves_modules(plan["cloudpickle"], to_save=True))
            given = load("rebuilding").kernels_own(shell, *streams)
            contents = load("contents").Contents(
                shell, changes, typed, self._values, variables, plan, innermost_frame
            )
            writer = make_writer(load, given, contents)

        with contextlib.ExitStack() as loading:
            self._within(STARTING_SECONDS, prepare)
            if writer:
                writer.run(self._running)
        shutil.rmtree(plan["scratch"], ignore_errors=True)
        return writer

    def _add_running_functions(self) -> None:
        """Each local is saved as a value of its own, and is put into `crashed` at the restore."""
        shell, changes, _, innermost_frame, _ = self._kernel
        frame, namespace, values = innermost_frame(), shell.user_global_ns, self._values
        found, name = running_locals(frame, namespace), "crashed"
        self._running["line"] = running_line(frame, namespace)
        if found:
            while name in values and id(values[name]) != changes.carried.get("crashed"):
                name += "_"
            if name in values:
                found["earlier"] = values[name]
            values[name], self._running["name"] = SimpleNamespace(), name
            values.update((f"{name}.{path}", value) for path, value in found.items())

    def _list_variables(self) -> list[dict[str, Any]]:
        names, deadline = list(self._values), monotonic() + _SIZING_SECONDS
        found: list[dict[str, Any]] = []
        for _ in range(_MOST_LOST_TRIES):
            if len(found) < len(names):
                found += self._describe(names[len(found) :], deadline)
                found += map(undescribed, names[len(found) : len(found) + 1])
        found += map(undescribed, names[len(found) :])
        if self._running["name"]:
            _count_locals_together(found, self._running["name"])
        return found


def _count_locals_together(variables: list[dict[str, Any]], name: str) -> None:
    """Give the namespace the size of the locals that no other variable holds."""
    inside = [each for each in variables if each["name"].startswith(f"{name}.")]
    for each in inside:
        each["role"] = "local"
    counted = {each["owner"] for each in variables if each["role"] != "local"}
    sizes = {each["owner"]: each["size"] for each in inside if each["owner"] not in counted}
    next(each for each in variables if each["name"] == name)["size"] = sum(sizes.values())
