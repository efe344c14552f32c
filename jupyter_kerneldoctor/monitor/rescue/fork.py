"""This module holds our end of the link to a kernel's fork (see probe.kernel_fork), on Linux."""

import contextlib
import io
import json
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Sequence

from ...containment import report_failure, start_thread
from ...incidents import rescue_reasons
from ...incidents.store.saves import RescueError
from ...probe.channel import send_with_descriptors
from ...probe.protocol import FORK_REFUSED
from ...serial import Json
from ...system.descriptors import poll

AskProbe = Callable[[bytes, Sequence[int]], bool]  # from any thread; false if there is no probe
_LISTING_SECONDS, _LOOK_SECONDS = 60, 0.5
_LONGEST_LISTING = 256 << 20
_F_SETSIG = 10


class Fork:
    """Until it has begun to save, a fork lives only as long as our end of its lifeline pipe."""

    def __init__(self, ask: AskProbe, request: bytes, memory: int, programs: tuple[str, ...]):
        """`programs` are the names of the kernel's child processes."""
        assert sys.platform == "linux"
        import fcntl

        self.memory, self.programs, self.pid = memory, programs, 0
        self.merge_rows: int | None = None
        self._link, theirs = socket.socketpair()
        self._link.setblocking(True)
        self._their_lifeline, self._lifeline = (io.FileIO(end, "r") for end in os.pipe())
        fcntl.fcntl(self._their_lifeline, _F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(self._their_lifeline, fcntl.F_SETFL, os.O_ASYNC)
        with theirs:
            ask(request, [theirs.fileno(), self._their_lifeline.fileno()])

    def has_forked(self, seconds: float) -> bool:
        """Return whether the kernel has forked, or has closed the link and so never will."""
        assert sys.platform == "linux"
        import fcntl

        has_spoken = bool(poll(self._link.fileno(), seconds))
        self.pid = fcntl.fcntl(self._their_lifeline, fcntl.F_GETOWN)
        return has_spoken or self.pid > 0

    def is_ready(self, seconds: float) -> bool:
        """Return whether the fork holds nothing of the kernel's any more, so the kernel may end."""
        with contextlib.suppress(OSError):
            word = poll(self._link.fileno(), max(seconds, 0)) and self._link.recv(1)
            if word == FORK_REFUSED:
                self.close()
                raise RescueError(rescue_reasons.FORK_REFUSED)
            return bool(word) and self.has_forked(0)
        return False

    def listing(self) -> Json:
        """Wait for the fork's list of variables. The kernel need not be alive for this."""
        data, deadline = bytearray(), time.monotonic() + _LISTING_SECONDS
        with contextlib.suppress(OSError):
            while len(data) < _LONGEST_LISTING and not data.endswith(b"\n"):
                has_more = poll(self._link.fileno(), max(deadline - time.monotonic(), 0))
                if not (piece := has_more and self._link.recv(1 << 20)):
                    break
                data += piece
        if not data.endswith(b"\n"):
            raise RescueError(rescue_reasons.FORK_LOST)
        return dict(json.loads(data))

    def begin_saving(self, plan: Json, descriptors: Sequence[int], stays_tied: bool) -> None:
        """Unless it `stays_tied`, the fork now goes on whatever becomes of this process."""
        assert sys.platform == "linux"
        import fcntl

        if not stays_tied:
            fcntl.fcntl(self._their_lifeline, fcntl.F_SETFL, 0)
        try:
            send_with_descriptors(self._link, plan, descriptors)
        except OSError:
            raise RescueError(rescue_reasons.FORK_LOST) from None

    def wait(self, is_writing: Callable[[], bool]) -> None:
        """Wait for the end of the fork. It may say how many rows a merge would make, and anything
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

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            if pid := self.pid:
                os.kill(pid, signal.SIGKILL)

    def close(self) -> None:
        for each in (self._lifeline, self._their_lifeline, self._link):
            each.close()
        pid, self.pid = self.pid, 0
        if pid > 0 and os.getpid() == 1:  # In a container with no init, orphans are ours.
            start_thread("waiting for a kernel's fork", lambda: _reap(pid))


def _reap(pid: int) -> None:
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, 0)
