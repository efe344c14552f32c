"""This module rebuilds one variable after another, straight from the wire."""

from __future__ import annotations

import collections
import io
import pickle
import sys
from typing import Any, Iterator

from .wire import Wire

_SKIP_BYTES = 1 << 20
_REMEMBER_ONE = pickle.NONE + pickle.BINPERSID + pickle.MEMOIZE + pickle.POP


class Loader:
    def __init__(self, wire: Wire, given: list[object]) -> None:
        self._wire = wire
        self._buffers: collections.deque[Any] = collections.deque()
        self._unread = 0
        self._begin(given)

    def load(self, header: dict[str, Any]) -> Any:
        self._unread = header["length"] + sum(header["buffers"])
        for length in header["buffers"]:
            self._buffers.append(_allocate(length))
            self.readinto(self._buffers[-1])
        return self._unpickler.load()[0]

    def forget_last(self) -> None:
        """After a failure, both sides go back to what they knew before that variable."""
        self._buffers.clear()
        while self._unread:
            self.read(_SKIP_BYTES)
        self._wire.send(forget=True)
        count, memo = self._wire.receive()["remembered"], self._unpickler.memo.copy()
        self._begin([memo[index] for index in range(count)])

    def _begin(self, remembered: list[object]) -> None:
        """Start an unpickler. Its memo cannot be set, but it can be filled by a pickle."""
        items = iter(remembered)

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, _: object) -> object:
                return next(items)

        options = {"buffers": self._next_buffers()} if pickle.HIGHEST_PROTOCOL >= 5 else {}
        self._opening: io.BytesIO | None = io.BytesIO(_REMEMBER_ONE * len(remembered) + b"N.")
        self._unpickler = Unpickler(self, **options)  # type: ignore[arg-type]
        self._unpickler.load()
        self._opening = None

    def _next_buffers(self) -> Iterator[Any]:
        while True:
            yield self._buffers.popleft()

    # The rest is the file that the unpickler reads.

    def read(self, length: int) -> bytes:
        if self._opening:
            return self._opening.read(length)
        data = bytearray(min(length, self._unread))
        self.readinto(data)
        return bytes(data)

    def readinto(self, buffer: Any) -> int:
        self._wire.receive_into(buffer)
        self._unread -= len(buffer)
        return len(buffer)

    def readline(self) -> bytes:
        raise pickle.UnpicklingError("no protocol from 4 on has lines")


def _allocate(length: int) -> Any:
    """Allocate a buffer. numpy is preferred, as it asks for huge pages and does not clear them."""
    numpy = sys.modules.get("numpy")
    return numpy.empty(length, "u1") if numpy else bytearray(length)
