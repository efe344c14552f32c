"""This module holds the server's handle on a kernel's copy (see probe.kernel_copy) on Linux."""

import contextlib
import io
import json
import os
import socket
import sys
import time
from collections.abc import Callable, Sequence

from ...containment import start_thread
from ...incidents import rescue_reasons
from ...model import Variable
from ...serial import Json
from ...system.descriptors import poll

AskProbe = Callable[[bytes, Sequence[int]], bool]  # from any thread; false if there is no probe
_LISTING_SECONDS = 20
_LONGEST_LISTING = 64 << 20


class NoCopy(Exception):
    """There is no copy to use. The argument is the reason, in words for the user."""


class Copy:
    """A copy lives as long as our end of its lifeline pipe is open."""

    def __init__(self, ask: AskProbe, request: bytes, memory: int) -> None:
        self.memory, self.pid = memory, 0
        self.variables: tuple[Variable, ...] = ()
        self.size, self.has_data = 0, False
        self.link, theirs = socket.socketpair()
        self.link.setblocking(True)
        self._their_lifeline, self._lifeline = (io.FileIO(end, "r") for end in os.pipe())
        with theirs:
            ask(request, [theirs.fileno(), self._their_lifeline.fileno()])

    def has_forked(self, seconds: float) -> bool:
        """Return whether the kernel has forked, or has closed the link and so never will."""
        assert sys.platform == "linux"
        import fcntl

        has_spoken = bool(poll(self.link.fileno(), seconds))
        self.pid = fcntl.fcntl(self._their_lifeline, fcntl.F_GETOWN)
        return has_spoken or self.pid > 0

    def is_ready(self, seconds: float) -> bool:
        """Return whether the copy holds nothing of the kernel's any more, so the kernel may end."""
        with contextlib.suppress(OSError):
            has_spoken = poll(self.link.fileno(), max(seconds, 0)) and self.link.recv(1)
            return bool(has_spoken) and self.has_forked(0)
        return False

    def listed(self) -> "Copy":
        """Wait for the copy's list of variables. The kernel need not be alive for this."""
        self._their_lifeline.close()
        data, deadline = bytearray(), time.monotonic() + _LISTING_SECONDS
        with contextlib.suppress(OSError):
            while len(data) < _LONGEST_LISTING and not data.endswith(b"\n"):
                has_more = poll(self.link.fileno(), max(deadline - time.monotonic(), 0))
                if not (piece := has_more and self.link.recv(1 << 20)):
                    break
                data += piece
        if not data.endswith(b"\n"):
            self.end()
            raise NoCopy(rescue_reasons.NO_ANSWER)
        self._take_listing(json.loads(data))
        return self

    def rest(self) -> None:
        """End whatever the copy was doing for a restore."""
        with contextlib.suppress(OSError):
            self.link.send(b"{}\n", socket.MSG_DONTWAIT)

    def end(self) -> None:
        for each in (self._lifeline, self._their_lifeline, self.link):
            each.close()
        pid, self.pid = self.pid, 0
        if pid > 0 and os.getpid() == 1:  # In a container with no init, orphans are ours.
            start_thread("ending a kernel's copy", lambda: _reap(pid))

    def _take_listing(self, listing: list[Json]) -> None:
        self.variables = tuple(Variable(v["name"], v["type"], v["size"]) for v in listing)
        self.size = sum({each["owner"]: each["size"] for each in listing}.values())
        self.has_data = any(each["role"] != "module" for each in listing)


def _reap(pid: int) -> None:
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, 0)
