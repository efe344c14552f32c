"""This process watches a standalone kernel. The stand-in tells it when the kernel ends."""

import contextlib
import functools
import json
import os
import queue
import signal
import socket
import sys
import time
from concurrent.futures import wait

from traitlets.config import Config

from ..containment import contained, start_thread
from ..monitor.batch import start_batch_monitor
from ..monitor.sources.pipes import LaunchPipes
from ..monitor.sources.probe import ProbeSource
from ..monitor.state import events
from ..probe.protocol import FATAL_SIGNALS
from ..serial import Json
from .command import connection_file_in
from .connection_source import ConnectionSource
from .http_server import serving_http
from .launch import describe
from .stops import StopMirror

_TREE_SECONDS = 0.1  # for a client to signal each process of a tree
_VERDICT_SECONDS, _TELLING_SECONDS, _CLOSING_SECONDS = 1, 5, 60
_SETTLED_SECONDS, _TIDYING_SECONDS = 60, 3600
_ENDINGS = (signal.SIGTERM, signal.SIGHUP)


def main() -> None:
    with contained("watching a kernel"):
        _WatcherProcess(json.loads(os.environ.pop("KERNELDOCTOR_PLAN"))).run()


class _WatcherProcess:
    def __init__(self, plan: Json) -> None:
        self._plan, self._pid = plan, plan["kernel"]
        self._link = socket.socket(fileno=plan["link"])
        self._news: queue.SimpleQueue[tuple[str, int]] = queue.SimpleQueue()
        self._own_endings: set[int] = set()
        self._stops = StopMirror(plan["stand_in"], self._pid, plan["is_apart"])
        env, cwd = dict(os.environ), os.getcwd()
        for name in [name for name in env if name.startswith("PYTHON")]:
            del os.environ[name]  # They are for the kernel's Python, and not for our helpers'.
        monitor = self._monitor = start_batch_monitor(Config())
        launch = describe(plan["argv"], env, cwd, monitor.settings.hold_seconds > 0)
        # jupyter_client restarts a kernel, and should not wait for the native stack.
        verdict_seconds = 0 if plan["is_apart"] else _VERDICT_SECONDS
        self._kernel = monitor.watch(launch, self._interrupt, verdict_seconds)
        self._add_sources()
        tidy = functools.partial(monitor.keep_saves_tidy, _TIDYING_SECONDS)
        monitor.loop.post(monitor.loop.later, _SETTLED_SECONDS, tidy)

    def _add_sources(self) -> None:
        plan, kernel, monitor = self._plan, self._kernel, self._monitor
        pipes = LaunchPipes(monitor.consoles, kernel.emit)
        for number, outlet in enumerate(plan["pipes"], 1):
            pipes.read(number, outlet)
        kernel.add_source(pipes)
        kernel.emit(events.Launched(self._pid))
        kernel.add_source(ConnectionSource(monitor, kernel, connection_file_in(plan["argv"])))
        if plan["listener"]:
            listening = socket.socket(fileno=plan["listener"]), plan["address"]
            kernel.add_source(ProbeSource(monitor.loop, kernel.emit, pipes.routes, listening))

    def run(self) -> None:
        # The others stay blocked: a real fault ends this process even so, and one that a client
        # sends to the kernel's tree does not.
        handled = {*self._plan["signals"]} - {*FATAL_SIGNALS}
        for number in handled:
            signal.signal(number, self._on_own_signal)
        # These threads start with the signals still blocked.
        start_thread("listening to the stand-in", self._listen)
        start_thread("passing on a stop", self._stops.run)
        with contextlib.suppress(OSError):
            self._link.send(b"ready")
        signal.pthread_sigmask(signal.SIG_UNBLOCK, handled)
        with serving_http(self._monitor, self._kernel.state.launch.kernel_id):
            code = self._await_end()
        if code is None:
            return self._monitor.close()
        self._kernel.emit(events.Exited(code))
        wait([self._kernel.death.drained], _TELLING_SECONDS)
        wait([self._kernel.cell_message.was_heard], _TELLING_SECONDS)
        while not self._kernel.cell_message.stop():
            time.sleep(0.005)
        for console in self._monitor.consoles.values():
            console.flush()
        self._monitor.close_after_last_kernel()
        if self._plan["stand_in"] == 1:  # Its end is the container's.
            self._monitor.closed.wait(_TELLING_SECONDS)
        with contextlib.suppress(OSError):
            self._link.send(b"done")
        self._monitor.closed.wait(_CLOSING_SECONDS)

    def _await_end(self) -> int | None:
        """Return the kernel's exit status, or None if this process alone has been told to end."""
        leave_at: float | None = None
        while True:
            try:
                word, number = self._news.get(timeout=leave_at and max(leave_at - time.time(), 0))
            except queue.Empty:
                return None
            if word == "signal":
                self._on_stand_ins_signal(number)
                leave_at = None if number in _ENDINGS else leave_at
            elif word == "own" and not self._kernel.state.asked_to_end:
                leave_at = time.time() + 1
            elif word == "witness":
                self._stops.witness = number
            elif word == "orphaned":
                self._kernel.emit(events.EndRequested())
            elif word in ("exit", "lost"):
                return self._on_end(word == "lost", number)

    def _on_end(self, was_stand_in_killed: bool, code: int) -> int:
        if -code in _ENDINGS:
            time.sleep(_TREE_SECONDS)
        if was_stand_in_killed or -code in self._own_endings:
            self._kernel.emit(events.EndRequested())
        # Only Linux can pass on the client's SIGKILL, which ends a kernel's workers at a restart.
        if sys.platform != "linux" and (was_stand_in_killed or (code and self._plan["is_apart"])):
            self._send(signal.SIGKILL)
        for _ in range(3):  # Turns of the monitor's loop, to meet the probe of a short life.
            self._monitor.loop.ask(lambda: None).result()
        return code

    def _on_stand_ins_signal(self, number: int) -> None:
        if number in _ENDINGS:
            self._kernel.emit(events.EndRequested())
        elif number == signal.SIGINT:
            self._kernel.emit(events.Interrupted(time.time()))

    def _on_own_signal(self, number: int, frame: object) -> None:
        if number in _ENDINGS:
            self._own_endings.add(number)
            self._news.put(("own", number))

    def _listen(self) -> None:
        with contextlib.suppress(OSError), self._link.makefile() as lines:
            for line in lines:
                word, number = line.split()
                self._news.put((word, int(number)))
        self._news.put(("lost", -signal.SIGKILL))

    def _interrupt(self) -> None:
        self._kernel.emit(events.Interrupted(time.time()))
        self._send(signal.SIGINT)

    def _send(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            (os.killpg if self._plan["is_apart"] else os.kill)(self._pid, number)
