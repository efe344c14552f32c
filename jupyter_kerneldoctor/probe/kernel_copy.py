"""A kernel's copy lists its variables, and then waits to be asked for them. It never touches a
variable itself. A further fork does, since any object may be the one that crashed the kernel."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
from socket import socket
from time import monotonic
from typing import Any

from . import isolation
from .channel import receive_with_descriptors
from .transfer_loader import transfer_module
from .user_namespace import describe, undescribed, users_names
from .variable_sizes import Sizer

_SIZING_SECONDS = 0.5
_STUCK_SECONDS = 1
_MOST_LOST_CHILDREN = 10


class KernelCopy:
    def __init__(self, shell: Any, at_start: dict[str, Any], link: int, lifeline: int) -> None:
        self._shell, self._at_start, self._link, self._lifeline = shell, at_start, link, lifeline

    def live(self, is_dying: bool) -> None:
        isolation.kill_when_closed(self._lifeline, os.getpid())
        self._folder = "/"
        with contextlib.suppress(OSError):
            self._folder = os.getcwd()
        isolation.isolate((self._link, self._lifeline), is_dying)
        link = socket(fileno=self._link)
        link.setblocking(True)
        link.sendall(b"\n")  # The kernel may go now.
        self._variables = self._list_variables()
        link.sendall(json.dumps(self._variables).encode() + b"\n")
        child = 0
        while True:
            request, descriptors = receive_with_descriptors(link)
            isolation.end(child)
            child = self._start_sending(request, descriptors[0]) if descriptors else 0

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

    def _start_sending(self, request: dict[str, Any], descriptor: int) -> int:
        def work() -> None:
            streams = sys.stdout, sys.stderr
            # ipykernel's would look for the dead kernel's threads.
            sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
            with contextlib.suppress(OSError):
                os.chdir(self._folder)
            isolation.resume_python()
            with transfer_module("sending", request["cloudpickle"], to_send=True) as sending:
                sender = sending.Sender(self._shell, streams, self._variables, self._at_start)
                sender.serve(socket(fileno=descriptor))

        child = isolation.fork_child(work)
        os.close(descriptor)
        return child
