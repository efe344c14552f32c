"""This source waits for the launched process to exit, and finds the kernel behind a wrapper."""

import contextlib
import subprocess

import psutil

from ...containment import start_thread
from ...system.memory.usage import descendants
from ..concurrency.thread_pool import ThreadPool
from ..state import events
from ..state.events import Emit, Event
from .base import Source


class ProcessSource(Source):
    def __init__(
        self, emit: Emit, process: "subprocess.Popen[bytes]", port: int | None, pool: ThreadPool
    ) -> None:
        """`port` is one that the kernel listens on."""
        self._emit, self._process, self._port, self._pool = emit, process, port, pool

    def start(self) -> None:
        start_thread(
            "waiting for a kernel", lambda: self._emit(events.Exited(self._process.wait()))
        )

    def on_event(self, event: Event) -> None:
        if isinstance(event, events.Ready) and (port := self._port):
            self._pool.run(lambda: self._find_listener(port))
        if isinstance(event, events.Ready | events.ProbeAttached):
            self._port = None

    def _find_listener(self, port: int) -> None:
        """Find the kernel by its port. Parents come first, since a fork has the same sockets."""
        children = descendants(self._process.pid)
        for pid in [self._process.pid, *children] if children else ():
            with contextlib.suppress(psutil.Error):
                sockets = psutil.Process(pid).net_connections("tcp")
                if any(each.status == "LISTEN" and each.laddr.port == port for each in sockets):
                    return self._emit(events.KernelProcessFound(pid))
