"""This module holds our end of the link to whatever writes a save: a fork of the kernel, or the
kernel itself (see probe.kernel_save)."""

import contextlib
import json
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence

from ...containment import report_failure
from ...incidents import rescue_reasons
from ...incidents.store.saves import RescueError
from ...probe.channel import send_with_descriptors
from ...probe.protocol import FORK_REFUSED, SAVING_INSIDE
from ...serial import Json
from ...system.descriptors import poll

if sys.platform == "win32":
    from ...system.windows.handles import copy_into

Passed = Sequence[int | socket.socket]  # Each number is the descriptor of a file or a pipe.
AskProbe = Callable[[bytes, Passed], bool]  # from any thread; false if there is no probe
_LISTING_SECONDS, _LOOK_SECONDS = 60, 0.5
_LONGEST_LISTING = 256 << 20


def send_with_files(link: socket.socket, pid: int, message: Json, files: Sequence[int]) -> None:
    """`pid` is the process at the other end."""
    if sys.platform == "win32":
        link.sendall(json.dumps({**message, "handles": copy_into(pid, files)}).encode() + b"\n")
    else:
        send_with_descriptors(link, message, files)


class SaveLink:
    def __init__(self, kernel_pid: int, memory: int, programs: tuple[str, ...]) -> None:
        """`programs` are the names of the kernel's child processes."""
        self.kernel_pid, self.memory, self.programs = kernel_pid, memory, programs
        self.fork_pid, self.is_inside = 0, False
        self.merge_rows: int | None = None
        self.is_closed = threading.Event()
        self._link, self._kernels_end = socket.socketpair()
        self._link.setblocking(True)

    def ask(self, ask: AskProbe, request: bytes) -> None:
        with self._kernels_end:
            ask(request, [self._kernels_end])

    def is_ready(self, seconds: float) -> bool:
        """Return whether the writer has begun. A fork then holds nothing of the kernel's any more,
        so the kernel may end."""
        with contextlib.suppress(OSError):
            word = poll(self._link.fileno(), max(seconds, 0)) and self._link.recv(1)
            if word == FORK_REFUSED:
                self.close()
                raise RescueError(rescue_reasons.FORK_REFUSED)
            self.is_inside = word == SAVING_INSIDE
            return bool(word)
        return False

    def listing(self) -> Json:
        """Wait for the list of variables. A fork's kernel need not be alive for this."""
        data, deadline = bytearray(), time.monotonic() + _LISTING_SECONDS
        with contextlib.suppress(OSError):
            while len(data) < _LONGEST_LISTING and not data.endswith(b"\n"):
                has_more = poll(self._link.fileno(), max(deadline - time.monotonic(), 0))
                if not (piece := has_more and self._link.recv(1 << 20)):
                    break
                data += piece
        if not data.endswith(b"\n"):
            raise RescueError(rescue_reasons.FORK_LOST)
        listing = dict(json.loads(data))
        if not (self.is_inside or self.fork_pid) and listing["kernel_pid"] == self.kernel_pid:
            self.fork_pid = listing["pid"]  # The kernel is in no pid namespace of its own.
        return listing

    def begin_saving(self, plan: Json, files: Sequence[int], stays_tied: bool) -> None:
        """Unless it `stays_tied`, the writer now goes on whatever becomes of this process."""
        try:
            send_with_files(self._link, self.kernel_pid, plan, files)
        except OSError:
            raise RescueError(rescue_reasons.FORK_LOST) from None

    def wait(self, is_writing: Callable[[], bool]) -> None:
        """Wait for the writer's end. It may say how many rows a merge would make, and anything
        else is a failure of ours. A worker that a living kernel forked would keep the link open."""
        with contextlib.suppress(OSError, RescueError):
            while poll(self._link.fileno(), _LOOK_SECONDS) or is_writing():
                if poll(self._link.fileno(), 0):
                    if not (words := self._link.recv(4000)):
                        return
                    if words.isdigit():
                        self.merge_rows = int(words)
                    else:
                        report_failure("saving variables", words.decode(errors="replace"))

    def close(self) -> None:
        self._link.close()
        self.fork_pid = 0
        self.is_closed.set()
