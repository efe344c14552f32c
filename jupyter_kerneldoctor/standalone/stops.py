"""This module stops the kernel while its stand-in is stopped. No process can catch SIGSTOP to pass
it on."""

import contextlib
import os
import signal
import time

import psutil

from ..system.linux.threads import status_of

_LOOK_SECONDS = 0.25
_LOOKS_TO_STOP = 2  # for all threads to stop, once one has taken the signal


class StopMirror:
    def __init__(self, stand_in: int, kernel: int, is_apart: bool) -> None:
        self._stand_in, self._kernel, self._is_apart = stand_in, kernel, is_apart
        self.witness = 0  # It is stopped too when the client stops the whole group.

    def run(self) -> None:
        """Poll the stand-in until it has gone, because only its parent is told when it stops."""
        with contextlib.suppress(psutil.Error, ProcessLookupError):
            stand_in = psutil.Process(self._stand_in)
            while True:
                time.sleep(_LOOK_SECONDS)
                if _is_stopped(stand_in):
                    self._follow_stop(stand_in)

    def _follow_stop(self, stand_in: psutil.Process) -> None:
        """Return once this stop is over. The stand-in passes on the SIGCONT that ends it."""
        kernel, switches = psutil.Process(self._kernel), stand_in.num_ctx_switches()
        is_shared = self._is_apart and self.witness and _is_stopped(psutil.Process(self.witness))
        target = -self._kernel if is_shared else self._kernel
        os.kill(target, signal.SIGSTOP)
        if not _is_stopped(stand_in):  # Its SIGCONT may have come before our SIGSTOP.
            return os.kill(target, signal.SIGCONT)
        looks = 0
        while True:
            if not _is_stopped(stand_in):
                if _is_stopped(kernel):  # It was sent its own SIGCONT, before our SIGSTOP.
                    os.kill(target, signal.SIGCONT)
                return
            if stand_in.num_ctx_switches() != switches:
                return
            looks = looks + 1 if _is_past_its_stop(kernel) else 0
            if looks > _LOOKS_TO_STOP:
                # Someone has continued or killed the kernel itself, and the client must know.
                for pid in filter(None, (self.witness, self._stand_in)):
                    os.kill(pid, signal.SIGCONT)
                return
            time.sleep(_LOOK_SECONDS)


def _is_past_its_stop(process: psutil.Process) -> bool:
    status = process.status()
    is_due = status_of(process.pid, process.pid).has("ShdPnd", signal.SIGSTOP)
    may_be_stopping = is_due or status in (psutil.STATUS_STOPPED, psutil.STATUS_DISK_SLEEP)
    return bool(status == psutil.STATUS_ZOMBIE or not may_be_stopping)


def _is_stopped(process: psutil.Process) -> bool:
    return bool(process.status() == psutil.STATUS_STOPPED)
