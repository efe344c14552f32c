"""This module stops processes for a while. They go on even if this process is killed."""

import contextlib
import os
import signal
import sys
from collections.abc import Collection

from .procfs import read_stat

F_SETSIG = 10


def send_when_closed(target: int, number: int) -> tuple[int, int]:
    """Return a pipe whose closing makes Linux signal a process, or a group if that is negative."""
    assert sys.platform == "linux"
    import fcntl

    ends = os.pipe()
    try:
        for end in ends:
            fcntl.fcntl(end, fcntl.F_SETOWN, target)
            fcntl.fcntl(end, F_SETSIG, number)
            fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)
    except OSError:
        for end in ends:
            os.close(end)
        raise
    return ends


class Pause:
    def __init__(self) -> None:
        self._pipes: dict[int, tuple[int, int]] = {}  # by pid

    def __contains__(self, pid: int) -> bool:
        return pid in self._pipes

    def keep_to(self, pids: Collection[int]) -> None:
        """Stop these, and continue all others. One that someone else has stopped is left alone."""
        for pid in self._pipes.keys() - set(pids):
            for end in self._pipes.pop(pid):
                os.close(end)
        for pid in (each for each in pids if each not in self._pipes):
            if (stat := read_stat(pid)) and stat.state not in "TtZ":
                with contextlib.suppress(OSError):
                    self._pipes[pid] = send_when_closed(pid, signal.SIGCONT)
                    os.kill(pid, signal.SIGSTOP)
