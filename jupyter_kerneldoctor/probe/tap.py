"""This module keeps what the kernel writes to descriptors 1 and 2, on its way to the notebook.

ipykernel points them at pipes that one of its own threads reads. What that thread has read but not
passed on dies with the process, and those are the last words. So a thread of ours takes its place,
and reads the same pipe into memory that the server shares. The output takes no extra step.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import os
import select
import struct
import sys
import threading
from time import monotonic, sleep
from typing import Any

from .mark import Unmarker
from .rings import OutputRing

_IPYKERNEL_NAMES = ("_fid", "_original_stdstream_copy", "_should_watch", "name", "watch_fd_thread")
_F_SETPIPE_SZ = 1031
# While native code holds the GIL nothing reads, and all that it says has to fit.
_PIPE_BYTES = 128 * 1024
_CONSOLE_STALLED_MILLISECONDS = 1000
_DRAIN_SECONDS = 0.1


def poll_request(descriptors: list[int], event: int) -> ctypes.Array[ctypes.c_char]:
    """Build the argument for libc's `poll`, which gevent and eventlet do not replace."""
    packed = b"".join(struct.pack("ihh", descriptor, event, 0) for descriptor in descriptors)
    return ctypes.create_string_buffer(packed, len(packed))


def _descriptor_of(stream: Any) -> int:
    """Return the stream's descriptor, which early releases of ipykernel 6 do not record."""
    usual = {"stdout": 1, "stderr": 2}.get(stream.name, -1)
    return getattr(stream, "_original_stdstream_fd", usual)


class Tap:
    def __init__(self, stream: Any, memory: memoryview) -> None:
        self._stream = stream
        self.descriptor = _descriptor_of(stream)
        self.pipe: int = stream._fid
        self.original: int = stream._original_stdstream_copy  # what `fileno()` answers
        self.console = self.original
        self.ring = OutputRing(memory, self.descriptor)
        self._poll = ctypes.CDLL(None).poll
        self._unechoed, self._unmark = 0, Unmarker()

    @staticmethod
    def fits(stream: Any) -> bool:
        """Return whether ipykernel redirects this stream. If not, the launch pipe carries it."""
        known = all(hasattr(stream, name) for name in _IPYKERNEL_NAMES)
        return known and stream._should_watch and _descriptor_of(stream) in (1, 2)

    def install(self) -> None:
        stream, theirs = self._stream, self._stream.watch_fd_thread
        # As ipykernel stops that thread when it closes the stream.
        stream._should_watch = False
        try:
            os.write(self.descriptor, b"\0")
            theirs.join()
        finally:
            stream._should_watch = True
            stream.watch_fd_thread = threading.Thread(None, self._run, theirs.name, daemon=True)
            stream.watch_fd_thread.start()
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                fcntl.fcntl(self.pipe, _F_SETPIPE_SZ, _PIPE_BYTES)

    def _run(self) -> None:
        stream = self._stream
        try:
            while True:
                data = self.ring.read_from(self.pipe)
                if not (data and stream._should_watch):
                    return
                stream.write(data.decode(errors="replace"))
                with contextlib.suppress(OSError):
                    self._echo(self._unmark(data))
        except Exception:
            stream._exc = sys.exc_info()

    def _echo(self, data: bytes) -> None:
        """Copy output to the console. A slow one sets the pace, and a blocked one loses output."""
        patience = 0 if self._unechoed else _CONSOLE_STALLED_MILLISECONDS
        if not self._poll(poll_request([self.console], select.POLLOUT), 1, patience):
            self._unechoed += len(data)
        elif self._unechoed:
            dropped, self._unechoed = self._unechoed, 0
            os.write(self.console, b"\n[kerneldoctor: %d bytes were dropped]\n" % dropped)
            self._echo(data)
        else:
            while data:
                data = data[os.write(self.console, data) :]


class CellEdge:
    """This class waits until what was written before a cell's start or end has been dated."""

    def __init__(self, taps: list[Tap]) -> None:
        self._rings = [tap.ring for tap in taps]
        self._pipes = poll_request([tap.pipe for tap in taps], select.POLLIN)
        # With the GIL kept: handing it to ipykernel's threads would slow every brief cell.
        self._poll = ctypes.PyDLL(None).poll
        self._flooded = False

    def cross(self) -> None:
        deadline = monotonic() + _DRAIN_SECONDS
        while self._is_behind():
            # Output that never pauses would delay every cell, so it is waited for only once.
            if self._flooded or monotonic() > deadline:
                self._flooded = True
                break
            sleep(0.0002)
        else:
            self._flooded = False
        for ring in self._rings:
            ring.begin_new_mark()

    def _is_behind(self) -> bool:
        unread = self._poll(self._pipes, len(self._rings), 0) > 0
        return unread or any(map(OutputRing.has_undated_output, self._rings))
