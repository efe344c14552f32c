"""This module writes kernels' output to this process's own stdout or stderr."""

import contextlib
import os
import threading
import time
from collections.abc import Callable

from ...containment import start_thread
from ...probe.mark import Unmarker

_WRITE_BYTES = 65536
_BACKLOG_BYTES = 1 << 20
_STALLED_SECONDS = 1
_LINGER_SECONDS = 1


class Console:
    """A console is our stdout or stderr. A slow one sets the pace, and a blocked one loses
    output."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._changed = threading.Condition()
        self._backlog = bytearray()
        self._lost = 0
        self._progress = time.monotonic()
        self._writing = False
        self._unmark = Unmarker()

    def write(self, data: bytes) -> None:
        with self._changed:
            data = self._unmark(data)
            if not self._backlog:
                self._progress = time.monotonic()
            if self._wait_for(lambda: len(self._backlog) < _BACKLOG_BYTES):
                if self._lost:
                    self._backlog += b"\n[kerneldoctor: %d bytes were dropped]\n" % self._lost
                    self._lost = 0
                self._backlog += data
                self._changed.notify_all()
                if not self._writing:
                    self._writing = True
                    start_thread("writing to the console", self._run)
            else:
                self._lost += len(data)

    def flush(self) -> None:
        with self._changed:
            self._wait_for(lambda: not self._backlog)

    def _wait_for(self, condition: Callable[[], bool]) -> bool:
        while not condition():
            patience = self._progress + _STALLED_SECONDS - time.monotonic()
            if patience <= 0:
                return False
            self._changed.wait(patience)
        return True

    def _run(self) -> None:
        while True:
            with self._changed:
                if not self._changed.wait_for(lambda: self._backlog, _LINGER_SECONDS):
                    self._writing = False
                    return
                data = bytes(self._backlog[:_WRITE_BYTES])
            with contextlib.suppress(OSError):
                _write_all(self.descriptor, data)
            with self._changed:
                del self._backlog[: len(data)]
                self._progress = time.monotonic()
                self._changed.notify_all()


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            time.sleep(0.01)  # Someone who shares the descriptor made it non-blocking.
