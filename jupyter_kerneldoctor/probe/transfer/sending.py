"""The sender runs in a throw-away fork of the copy, so any object may crash or hang it."""

from __future__ import annotations

import collections
import resource
import socket
import sys
from time import monotonic
from typing import Any

from . import surroundings
from .pickling import NotebookPickler, Uncopyable
from .wire import Wire

_SMALLEST_APART = 1 << 16
_SIGN_OF_LIFE_SECONDS = 0.5
_SOCKET_BYTES = 4 << 20


class Sender:
    def __init__(
        self,
        shell: Any,
        streams: tuple[object, object],
        variables: list[dict[str, Any]],
        at_start: dict[str, Any],
    ) -> None:
        self._shell, self._variables, self._at_start = shell, variables, at_start
        self._pieces: list[memoryview] = []
        self._buffers: list[memoryview] = []
        # An object can pickle without end. No true one is much larger than the kernel was.
        self._most_bytes = 4096 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        self._written, self._spoke_at = 0, 0.0
        owners = collections.Counter(each["owner"] for each in variables)
        shared = {owner for owner, count in owners.items() if count > 1}
        self._pickler = NotebookPickler(self, self._take_buffer, shell.user_global_ns, shared)
        # These stand for the new kernel's own, which the receiver puts in the same places.
        stdout, stderr = streams
        given = (shell.user_global_ns, shell, stdout, object() if stderr is stdout else stderr)
        self._pickler.memo = {id(each): (index, each) for index, each in enumerate(given)}
        self._last: list[Any] = []

    def serve(self, link: socket.socket) -> None:
        link.setblocking(True)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        self._wire = Wire(link)
        self._wire.send(
            python=sys.version_info[:2],
            variables=self._variables,
            surroundings=surroundings.describe(self._shell, self._at_start),
        )
        while True:
            request = self._wire.receive()
            if "name" in request:
                self._send(request["name"])
            else:
                self._wire.send(remembered=self._forget_last())

    def write(self, data: Any) -> None:
        """Collect the pickler's output without copying it, until the variable is whole."""
        self._pieces.append(data.raw() if hasattr(data, "raw") else memoryview(data))
        self._written += len(self._pieces[-1])
        if self._written > self._most_bytes:
            raise Uncopyable("endless")
        if monotonic() - self._spoke_at > _SIGN_OF_LIFE_SECONDS:
            self._spoke_at = monotonic()
            self._wire.send(working=True)

    def _take_buffer(self, buffer: Any) -> bool:
        """Return True to leave the buffer inside the pickle, or else send it separately."""
        raw = buffer.raw()
        if len(raw) >= _SMALLEST_APART:
            self._buffers.append(raw)
        return len(raw) < _SMALLEST_APART

    def _send(self, name: str) -> None:
        self._pieces, self._buffers, self._written, self._spoke_at = [], [], 0, monotonic()
        self._last = [self._shell.user_ns[name]]
        self._pickler.last_type = None
        try:
            self._pickler.dump(self._last)
        except BaseException as error:
            self._forget_last()
            return self._wire.send(failure=self._explain(error))
        self._wire.send(length=self._written, buffers=[len(each) for each in self._buffers])
        for piece in (*self._buffers, *self._pieces):
            self._wire.send_bytes(piece)

    def _forget_last(self) -> int:
        """Forget the last variable, so that no later one refers to an object that was never built.
        The list around a value is the first thing that was remembered of it."""
        memo = self._pickler.memo.copy()
        count: int = memo.get(id(self._last), (len(memo),))[0]
        self._pickler.memo = {key: entry for key, entry in memo.items() if entry[0] < count}
        return count

    def _explain(self, error: BaseException) -> dict[str, Any]:
        """Explain a failure by types alone, since an error's message may quote a value."""
        kind, why = self._pickler.last_type, "unpicklable"
        if isinstance(error, Uncopyable):
            why = error.args[0]
        elif isinstance(error.__cause__ or error, RecursionError):
            why = "deep"
        elif isinstance(error, MemoryError):
            why = "memory"
        return {
            "why": why,
            "subject": kind and f"{kind.__module__}.{kind.__name__}",
            "is_part": kind is not type(self._last[0]),
        }
