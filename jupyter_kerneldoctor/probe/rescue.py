"""In a rescue, one kernel makes a copy of itself, and a later one takes variables from it."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
from queue import Empty, SimpleQueue
from socket import socket
from typing import Any

from . import isolation
from .channel import Channel, send_with_descriptors
from .forker import Forker
from .kernel_copy import KernelCopy
from .protocol import RESTORE_MESSAGE
from .transfer_loader import transfer_module

_LINKS_SECONDS = 5


class Rescue:
    def __init__(self, shell: Any, channel: Channel) -> None:
        self._shell, self._channel = shell, channel
        # What cells change is told from this. `imports` are those that an earlier life made.
        self._at_start = {"path": sys.path[:], "environment": dict(os.environ), "imports": []}
        self._copies: list[int] = []
        self._forker = Forker()
        self._links: SimpleQueue[list[int]] = SimpleQueue()
        shell.kernel.shell_handlers[RESTORE_MESSAGE] = channel.contained(self._restore)

    def copy(self, link: int, lifeline: int, is_dying: bool) -> None:
        """Fork a copy of the kernel. This runs on the probe's thread."""
        try:
            copy = KernelCopy(self._shell, self._at_start, link, lifeline)
            pid = self._forker.fork(functools.partial(copy.live, is_dying))
            if pid > 0:
                self._copies.append(pid)
                isolation.kill_when_closed(lifeline, pid)
        finally:
            os.close(link)
            os.close(lifeline)

    def forget_copies(self) -> None:
        """End the copies, so that a kernel which lives on finds no child of ours among its own."""
        while self._copies:
            isolation.end(self._copies.pop())

    def expect_restore(self, descriptors: list[int]) -> None:
        """Queue the descriptors for a restore, which then runs on the cells' thread."""
        self._links.put(descriptors)

    def _restore(self, stream: object, identities: object, message: dict[str, Any]) -> None:
        with contextlib.suppress(Empty):
            while not self._restore_over(self._links.get(True, _LINKS_SECONDS), message["content"]):
                pass

    def _restore_over(self, links: list[int], request: dict[str, Any]) -> bool:
        """Restore over these sockets, and return False if the server has given up on them."""
        with socket(fileno=links[0]) as server, socket(fileno=links[1]) as copy:
            server.setblocking(True)

            def report(**news: object) -> None:
                server.sendall(json.dumps(news).encode() + b"\n")

            def start_sender(descriptor: int) -> None:
                send_with_descriptors(copy, {"cloudpickle": request["cloudpickle"]}, [descriptor])

            try:
                report(began=True)
            except OSError:
                return False
            receiver = transfer_module("receiving", request["cloudpickle"])
            with contextlib.suppress(ConnectionError, KeyboardInterrupt), receiver as receiving:
                receiving.Receiver(self._shell, self._at_start, start_sender, report).run(request)
        return True
