"""This is the monitor's end of the socket on which a library's `exit()` waits, under POSIX alone
(see probe.posix_hold). Any thread may call it."""

import contextlib
import socket
import threading
import time

from ...system.descriptors import poll

_TAKING_SECONDS = 0.05


class ExitLine:
    def __init__(self, kernels_end: int, ours: int) -> None:
        self._kernels_end, self._ours = (socket.socket(fileno=e) for e in (kernels_end, ours))
        self._lock = threading.Lock()

    def is_waited_on(self) -> bool:
        """An exit begins by taking the byte that lies ready."""
        with self._lock:
            descriptor = self._kernels_end.fileno()
            return descriptor >= 0 and not poll(descriptor, 0)

    def let_go(self) -> None:
        """End the wait. If it was a fork's, the kernel's own exit needs a byte to take."""
        for _ in range(2):
            with contextlib.suppress(OSError):
                if self.is_waited_on():
                    self._ours.send(b".")
            time.sleep(_TAKING_SECONDS)

    def close(self) -> None:
        with self._lock:
            self._kernels_end.close()
            self._ours.close()
