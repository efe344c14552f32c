"""This is the monitor's end of the link to the probe. The loop reads it, and never has to wait."""

import asyncio
import contextlib
import math
import os
import shutil
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Mapping

import psutil

from ...containment import report_failure
from ...probe.channel import peer_pid, receive_with_descriptors, send_bytes, send_with_descriptors
from ...probe.protocol import (
    ASK_AFTER_CRASH,
    ASK_FOR_STACK,
    ASK_FOR_THREADS,
    QUIET_SECONDS,
    STACK_SIGNAL,
    ForkSlots,
)
from ...system.descriptors import poll, read_available
from ...system.linux.procfs import read_text
from ...system.memory.oom import has_ended
from ..concurrency.loop import MonitorLoop
from ..rescue.save_link import Passed
from ..state import events
from ..state.events import Emit, Event
from ..state.output import CapturedOutput, CapturedStream
from .base import Source
from .exit_line import ExitLine
from .probe_messages import ProbeMessages, attached, probe_variables
from .ring_reader import FileRings

_LONGEST_ADDRESS = 100  # macOS allows 104 bytes, Linux 108.
_GATHER_SECONDS = 2 * QUIET_SECONDS
# A probe hangs up as its kernel dies, a moment before the exit is known.
_DYING_SECONDS = 2
_ANSWER_SECONDS = 0.025
_SIGNAL_ANSWER_SECONDS = 0.5


class ProbeSource(Source):
    def __init__(
        self,
        loop: MonitorLoop,
        emit: Emit,
        launch_routes: Callable[[], list[int]],
        listening: tuple[socket.socket, str],
    ) -> None:
        self._loop, self._emit, self._launch_routes = loop, emit, launch_routes
        self._lock = threading.RLock()  # `catch_up` comes from a thread pool.
        self._messages = ProbeMessages()
        self._signalled_at = -math.inf
        self._listener: socket.socket | None
        self._listener, self._address = listening
        self._link: socket.socket | None = None
        self._fork_line: socket.socket | None = None
        self._exit_line: ExitLine | None = None
        self._rings: FileRings | None = None
        self._dumps: int | None = None
        self._taps: dict[int, int] = {}  # ipykernel's pipes, which we read only once it cannot
        self._unread = {1: b"", 2: b""}
        self._timer: asyncio.TimerHandle | None = None
        self._awaits_stack = False

    def environment(self, env: Mapping[str, str], hold: bool) -> dict[str, str]:
        return probe_variables(env, self._address, hold)

    def start(self) -> None:
        assert self._listener is not None
        self._loop.when_readable(self._listener.fileno(), self._advance)

    def emit_gathered(self) -> None:
        with self._lock:
            self._read_events()

    def catch_up(self) -> None:
        with self._lock:
            self._read_events()
            self._read_dumps()
            for number, pipe in self._taps.items():
                self._unread[number] += read_available(pipe, most_reads=4)[0]

    def output(self) -> CapturedOutput:
        with self._lock:
            if self._rings is None:
                return CapturedOutput()
            pieces = (self._rings.output(n, time.time(), self._unread[n]) for n in (1, 2))
            return CapturedOutput(*(CapturedStream(tap=each) for each in pieces))

    def on_event(self, event: Event) -> None:
        if isinstance(event, events.StackSeen | events.CellFinished):
            self._awaits_stack = False
        # A thread that has never run Python exits with no dump, and is noticed at the next sample.
        line = self._exit_line
        if line and isinstance(event, events.StackSeen | events.Sampled) and line.is_waited_on():
            self._emit(events.ExitBegun(line.let_go))

    def request_stack(self, insist: bool) -> None:
        self._awaits_stack = self._ask(ASK_FOR_STACK)
        if self._awaits_stack and insist:
            self._loop.later(_ANSWER_SECONDS + 0.002, self._signal_for_stack)

    def explain_interrupt(self, cell_start: float, words: str) -> None:
        if self._rings:
            self._rings.leave_note(cell_start, words)

    def request_threads(self) -> None:
        self._ask(ASK_FOR_THREADS)

    def request_last_line(self) -> None:
        self._ask(ASK_AFTER_CRASH)

    def ask_probe(self, request: bytes, passed: Passed) -> bool:
        with self._lock:
            if not (self._link and self._rings):
                return False
            with contextlib.suppress(OSError):
                send_bytes(self._link, request, _descriptors_of(passed))
            return True

    def permit_fork(self, is_permitted: bool) -> bool:
        with self._lock:
            if self._link and self._rings:
                self._rings.permit_fork(is_permitted)
            return bool(self._link and self._rings)

    def fork_slots(self) -> ForkSlots:
        with self._lock:
            return (
                ForkSlots(*self._rings.fork_slots())
                if self._link and self._rings
                else ForkSlots(child=-1)
            )

    def ask_fork(self, request: bytes, passed: Passed) -> bool:
        with self._lock, contextlib.suppress(OSError):
            if self._fork_line:
                send_bytes(self._fork_line, request, _descriptors_of(passed))
                return True
        return False

    def _ask(self, request: bytes) -> bool:
        if not self.ask_probe(request, ()):
            return False
        self._look_later(_ANSWER_SECONDS / 5)
        self._look_later(_ANSWER_SECONDS)
        return True

    def _signal_for_stack(self) -> None:
        """Ask for the stack with a signal, because native code holds the GIL and the probe is
        silent. The signal could interrupt a system call, so it goes only to a kernel that is
        running or waiting for a lock."""
        if self._awaits_stack and self._link:
            with contextlib.suppress(psutil.Error):
                kernel = psutil.Process(self._pid)
                is_locked = "futex" in read_text(f"/proc/{self._pid}/wchan")
                if is_locked or kernel.status() == psutil.STATUS_RUNNING:
                    self._signalled_at = time.monotonic()
                    kernel.send_signal(STACK_SIGNAL)

    def close(self) -> None:
        with self._lock:
            self._stop_listening()
            self._hang_up()
            self._close_dumps()
            if self._fork_line:
                self._fork_line.close()
            if self._exit_line:
                self._exit_line.close()
            while self._taps:
                os.close(self._taps.popitem()[1])
            if self._rings:
                self._rings.close()
                self._rings = None

    def _advance(self) -> None:
        """Take the next step with the probe. After any failure, hang up and leave the kernel
        alone."""
        with self._lock:
            try:
                if self._listener:
                    self._accept(self._listener)
                elif self._link and self._rings is None:
                    self._read_hello(self._link)
                else:
                    self._answer_call()
            except (ConnectionError, TimeoutError):
                self._hang_up()  # The kernel died half way.
            except Exception:
                report_failure("following the probe")
                self._stop_listening()
                self._hang_up()
                self._emit(events.ProbeLost())

    def _accept(self, listener: socket.socket) -> None:
        self._link = listener.accept()[0]
        self._link.settimeout(_GATHER_SECONDS)
        self._stop_listening()
        self._loop.when_readable(self._link.fileno(), self._advance)
        if poll(self._link.fileno(), 0):
            self._read_hello(self._link)

    def _read_hello(self, link: socket.socket) -> None:
        hello, descriptors = receive_with_descriptors(link)
        if "failure" in hello:
            report_failure("starting the probe in a kernel", hello["failure"])
            return self._hang_up()
        memory, self._dumps, fork_line, *pipes = descriptors
        pipes, exit_line = pipes[: len(hello["taps"])], pipes[len(hello["taps"]) :]
        self._exit_line = ExitLine(*exit_line) if exit_line else None
        self._fork_line = socket.socket(fileno=fork_line)
        self._fork_line.setblocking(False)
        self._rings, self._taps = FileRings(memory), dict(zip(hello["taps"], pipes, strict=True))
        self._pid: int = peer_pid(link) or hello["pid"]
        self._emit(events.KernelProcessFound(self._pid))
        self._emit(attached(hello))
        self._loop.when_readable(self._dumps, self._on_dump)
        self._read_events()
        self._look_later(_GATHER_SECONDS)
        routes = self._launch_routes()
        try:
            send_with_descriptors(link, {}, routes)
        finally:
            for descriptor in routes:
                os.close(descriptor)

    def _answer_call(self) -> None:
        if self._link is None:
            return
        _, has_hung_up = read_available(self._link.fileno())
        self._read_events()
        if has_hung_up:
            self._hang_up()
            self._timer = self._loop.later(_DYING_SECONDS, self._give_up)
        else:
            # The events of quick cells gather meanwhile, and do not each wake the server.
            self._loop.ignore(self._link.fileno())
            self._look_later(_GATHER_SECONDS)

    def _give_up(self) -> None:
        """Report the probe as lost, unless its kernel has ended behind a wrapper that lives on."""
        if not has_ended(self._pid):
            self._emit(events.ProbeLost())

    def _look_later(self, seconds: float) -> None:
        def look() -> None:
            with self._lock:
                if self._link:
                    self._loop.when_readable(self._link.fileno(), self._advance)
                    self._read_events()

        self._loop.later(seconds, look)

    def _on_dump(self) -> None:
        with self._lock:
            self._read_events()
            if self._read_dumps():
                self._close_dumps()

    def _read_events(self) -> None:
        for line in self._rings.new_event_lines() if self._rings else ():
            for event in self._messages.events_in(line):
                self._emit(event)

    def _read_dumps(self) -> bool:
        """Read what faulthandler has written, and return whether its pipe has closed."""
        data, ended = read_available(self._dumps) if self._dumps is not None else (b"", True)
        was_asked = time.monotonic() - self._signalled_at < _SIGNAL_ANSWER_SECONDS
        for event in self._messages.from_dump(data):
            self._emit(event)
            if isinstance(event, events.StackSeen) and not was_asked:
                self._emit(events.ExitSuspected(event.frames))
        return ended

    def _close_dumps(self) -> None:
        if self._dumps is not None:
            self._loop.ignore(self._dumps)
            os.close(self._dumps)
            self._dumps = None

    def _stop_listening(self) -> None:
        if self._listener:
            self._loop.ignore(self._listener.fileno())
            self._listener.close()
            self._listener = None
            shutil.rmtree(os.path.dirname(self._address), ignore_errors=True)

    def _hang_up(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._link:
            self._loop.ignore(self._link.fileno())
            self._link.close()
            self._link = None


def _descriptors_of(passed: Passed) -> list[int]:
    return [each if isinstance(each, int) else each.fileno() for each in passed]


def listen_privately() -> tuple[socket.socket, str]:
    """Return a listening Unix socket and its path, in a folder that only this user can enter."""
    parent = tempfile.gettempdir()
    if len(os.fsencode(f"{parent}/kerneldoctor-12345678/probe")) > _LONGEST_ADDRESS:
        parent = "/tmp"
    address = os.path.join(tempfile.mkdtemp(prefix="kerneldoctor-", dir=parent), "probe")
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(address)
        listener.listen(1)
    except OSError:
        listener.close()
        shutil.rmtree(os.path.dirname(address), ignore_errors=True)
        raise
    return listener, address
