"""On Linux, a fork has a lifeline besides its link. That tells us its pid, and ends it with us."""

import contextlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from ...containment import start_thread
from ...serial import Json
from ...system.descriptors import poll
from ...system.linux.pause import F_SETSIG
from .save_link import AskProbe, SaveLink


class Fork(SaveLink):
    """Until it has begun to save, a fork lives only as long as our end of its lifeline pipe."""

    def ask(self, ask: AskProbe, request: bytes) -> None:
        assert sys.platform == "linux"
        import fcntl

        self._their_lifeline, self._lifeline = (io.FileIO(end, "r") for end in os.pipe())
        fcntl.fcntl(self._their_lifeline, F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(self._their_lifeline, fcntl.F_SETFL, os.O_ASYNC)
        with self._kernels_end:
            ask(request, [self._kernels_end, self._their_lifeline.fileno()])

    def has_forked(self, seconds: float) -> bool:
        """Return whether the kernel has forked, or has closed the link and so never will."""
        assert sys.platform == "linux"
        import fcntl

        has_spoken = bool(poll(self._link.fileno(), seconds))
        self.fork_pid = fcntl.fcntl(self._their_lifeline, fcntl.F_GETOWN)
        return has_spoken or self.fork_pid > 0

    def is_ready(self, seconds: float) -> bool:
        return super().is_ready(seconds) and self.has_forked(0)

    def begin_saving(self, plan: Json, files: Sequence[int], stays_tied: bool) -> None:
        assert sys.platform == "linux"
        import fcntl

        if not stays_tied:
            fcntl.fcntl(self._their_lifeline, fcntl.F_SETFL, 0)
        super().begin_saving(plan, files, stays_tied)

    def close(self) -> None:
        self._lifeline.close()
        self._their_lifeline.close()
        if (pid := self.fork_pid) > 0 and os.getpid() == 1:  # With no init, orphans are ours.
            start_thread("waiting for a kernel's fork", lambda: _reap(pid))
        super().close()


def _reap(pid: int) -> None:
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, 0)
