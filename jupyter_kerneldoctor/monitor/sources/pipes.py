"""This module reads a kernel's stdout and stderr pipes. Each has a thread, so it stalls alone."""

import collections
import contextlib
import os
import re
import select
import sys
import threading
import time
from collections.abc import Mapping
from typing import Any

from ...containment import contained, report_failure, start_thread
from ...probe.handover import hand_over
from ...system.descriptors import poll, read_available
from ..state.events import Emit, HandlerRaised
from ..state.output import CapturedOutput, CapturedStream, Tail
from .base import Source
from .console import Console

if sys.platform == "win32":
    from ...probe.windows.link import now
else:
    from time import time as now

_READ_BYTES = 65536
_DRAIN_SECONDS = 0.25
_GATHER_SECONDS = 0.002
_TRICKLE_RATE = 4 << 20  # bytes a second
_HANDLER = b" in message handler"
_RAISED_FOR_A_CELL = re.compile(rb", in (?:execute_request|do_execute)\r?\n")
_CAN_POLL = sys.platform != "win32"


def _pipe() -> tuple[int, int]:
    if sys.platform != "win32":
        return os.pipe()
    import _winapi
    import msvcrt

    ends = _winapi.CreatePipe(None, _READ_BYTES)  # `os.pipe` holds only 4 KB there.
    source, inlet = (msvcrt.open_osfhandle(end, os.O_NOINHERIT) for end in ends)
    return source, inlet


class Trickle:
    """This class recognises a steady stream of small writes, which is cheaper to read in batches. A
    flood is read at once, because a pause would let it fill the pipe and stall the writer."""

    def __init__(self) -> None:
        self._reads: collections.deque[tuple[float, int]] = collections.deque(maxlen=32)

    def goes_on(self, size: int, now: float) -> bool:
        self._reads.append((now, size))
        if len(self._reads) != self._reads.maxlen or size >= _READ_BYTES // 2:
            return False
        seconds = now - self._reads[0][0]
        is_steady = seconds < 2 * _GATHER_SECONDS * len(self._reads)
        return is_steady and sum(size for _, size in self._reads) < seconds * _TRICKLE_RATE


class PipeReader:
    """This class reads a pipe until its end, keeping the last of it and passing all of it on."""

    def __init__(self, source: int, console: Console, emit: Emit) -> None:
        self._source, self._console, self._emit = source, console, emit
        self.tail = Tail()
        self._lock, self._forwarding = threading.Lock(), threading.Lock()
        self._unforwarded: collections.deque[bytes] = collections.deque()
        self._ended = self._handed_over = False
        self._thread = start_thread("relaying output", self._run)

    def duplicate_source(self) -> int | None:
        with self._lock:
            return None if self._ended else os.dup(self._source)

    def drain(self) -> None:
        """Return once all that is in the pipe now has been kept. A child of the kernel may hold the
        pipe open, so there may be no end to wait for."""
        if not _CAN_POLL:
            self._thread.join(_DRAIN_SECONDS)
            return
        with self._lock:
            if not self._ended:
                self._take(most_reads=16)
        self._forward()

    def hand_over_to(self, console: int) -> None:
        """Hand the pipe over to `cat`, if a process that the kernel started still has it open."""
        if not _CAN_POLL:
            return  # Its thread holds the lock while it waits, for as long as that child lives.
        with self._lock:
            if not self._ended and not poll(self._source, 0) & select.POLLHUP:
                self._handed_over = True
                hand_over(self._source, console)

    def _take(self, most_reads: int = 1) -> int | None:
        """Read from the pipe, and return the number of bytes, or None at the end of the file."""
        if _CAN_POLL:
            moment = now()
            data, ended = read_available(self._source, most_reads)
        else:
            data = os.read(self._source, _READ_BYTES)
            moment, ended = now(), not data
        if data:
            self._unforwarded.append(data)
            with contained("keeping output"):
                self.tail.add(moment, data)
                if _HANDLER in data and _RAISED_FOR_A_CELL.search(data):
                    self._emit(HandlerRaised())
        return None if ended else len(data)

    def _forward(self) -> None:
        with self._forwarding:
            while self._unforwarded:
                self._console.write(self._unforwarded.popleft())

    def _run(self) -> None:
        try:
            self._relay()
        except Exception:
            report_failure("relaying output")
            while data := os.read(self._source, _READ_BYTES):
                self._console.write(data)
        finally:
            with self._lock:
                self._ended = True
                os.close(self._source)

    def _relay(self) -> None:
        trickle = Trickle()
        while True:
            if _CAN_POLL:
                poll(self._source, None)
            with self._lock:
                size = None if self._handed_over else self._take()
            self._forward()
            if size is None:
                return
            if trickle.goes_on(size, time.monotonic()):
                time.sleep(_GATHER_SECONDS)


class LaunchPipes(Source):
    def __init__(self, consoles: Mapping[int, Console], emit: Emit) -> None:
        self._consoles, self._emit = consoles, emit
        self._readers: dict[int, PipeReader] = {}
        self._inlets: list[int] = []

    def added_to(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return Popen's `options` with our pipes as stdout and stderr."""
        options = dict(options)
        for number, name in ((1, "stdout"), (2, "stderr")):
            if options.get(name) is None:  # Otherwise the caller has plans for it.
                source, options[name] = _pipe()
                self._inlets.append(options[name])
                self.read(number, source)
        return options

    def read(self, number: int, source: int) -> None:
        self._readers[number] = PipeReader(source, self._consoles[number], self._emit)

    def close_inlets(self) -> None:
        while self._inlets:
            os.close(self._inlets.pop())

    def routes(self) -> list[int]:
        """Return duplicates of each pipe and of its console, for the caller to close."""
        routes = []
        for number, reader in self._readers.items():
            with contextlib.suppress(OSError):  # The server may have no console.
                os.fstat(console := self._consoles[number].descriptor)
                if (source := reader.duplicate_source()) is not None:
                    routes += [source, os.dup(console)]
        return routes

    def catch_up(self) -> None:
        for reader in self._readers.values():
            reader.drain()

    def output(self) -> CapturedOutput:
        readers = (self._readers.get(number) for number in (1, 2))
        return CapturedOutput(
            *(CapturedStream(reader.tail.pieces() if reader else ()) for reader in readers)
        )

    def close(self) -> None:
        for number, reader in self._readers.items():
            reader.hand_over_to(number)
