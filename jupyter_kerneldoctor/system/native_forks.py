"""A fork that compiled code makes skips the probe's fork hooks. So if it crashes or exits, it dumps
its stack and waits just as its kernel would."""

import contextlib
import time

import psutil

from ..probe.protocol import STACK_SIGNAL
from .memory.oom import has_ended
from .memory.usage import descendants

_ENDING_SECONDS, _LOOK_SECONDS = 0.5, 0.01


def wake_native_forks(kernel: int) -> bool:
    """End any such wait, and return whether a fork has ended. Python's forks ignore the signal."""
    forks = []
    for pid in descendants(kernel):
        with contextlib.suppress(psutil.Error):
            if (fork := psutil.Process(pid)).cmdline() == psutil.Process(kernel).cmdline():
                forks.append(fork)
    deadline = time.monotonic() + _ENDING_SECONDS
    while forks and time.monotonic() < deadline:
        for fork in forks:  # Again each time, since it may not have begun to wait.
            with contextlib.suppress(psutil.Error):
                fork.send_signal(STACK_SIGNAL)
        time.sleep(_LOOK_SECONDS)
        if any(has_ended(fork.pid) for fork in forks):
            return True
    return False
