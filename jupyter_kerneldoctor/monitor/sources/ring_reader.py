"""This module reads the rings that the probe writes (see probe.rings). The kernel may be writing
meanwhile."""

import abc
import itertools
import mmap
import os
import struct

from ...probe.protocol import (
    COUNTS,
    EVENT_BYTES,
    EVENT_RING_AT,
    FORK_SLOTS,
    FORK_SLOTS_AT,
    MARK,
    MARKS,
    NOTE,
    NOTE_AT,
    OUTPUT_BYTES,
    OUTPUT_DATA_AT,
    OUTPUT_RING_AT,
    READ_BYTES,
)
from ..state.output import KEPT_BYTES, Piece

_TRIES = 3


class Rings(abc.ABC):
    _events_read = 0

    @abc.abstractmethod
    def _get(self, size: int, offset: int) -> bytes: ...

    @abc.abstractmethod
    def _put(self, data: bytes, offset: int) -> None: ...

    def leave_note(self, cell_start: float, words: str) -> None:
        self._put(NOTE.pack(cell_start, words.encode()), NOTE_AT)

    def permit_fork(self, is_permitted: bool) -> None:
        """The last fork's pid is cleared before a permission, and stays if one is taken back."""
        if is_permitted:
            self._put(bytes(4), FORK_SLOTS_AT + 4)
        self._put(struct.pack("i", is_permitted), FORK_SLOTS_AT)

    def fork_slots(self) -> tuple[int, ...]:
        return FORK_SLOTS.unpack(self._get(FORK_SLOTS.size, FORK_SLOTS_AT))

    def new_event_lines(self) -> list[bytes]:
        """Return the new lines. After a long pause the oldest are lost, and the first may be
        cut."""
        total, _ = self._counts(EVENT_RING_AT)
        first = max(self._events_read, total - EVENT_BYTES)
        data = self._read(EVENT_RING_AT + COUNTS.size, EVENT_BYTES, first, total)
        overwritten = max(self._counts(EVENT_RING_AT)[0] - EVENT_BYTES - first, 0) if data else 0
        self._events_read = total
        return data[overwritten:].split(b"\n")[:-1]

    def output(self, number: int, now: float, unread: bytes) -> tuple[Piece, ...]:
        """Return the output with its times. `unread` and any undated output get the time `now`."""
        ring = OUTPUT_RING_AT[number]
        for _ in range(_TRIES):
            total, marked = self._counts(ring)
            first = max(total - KEPT_BYTES, 0)
            last = total + min(READ_BYTES, OUTPUT_BYTES - total % OUTPUT_BYTES)
            data = self._read(ring + OUTPUT_DATA_AT, OUTPUT_BYTES, first, last)
            marks = self._get(min(marked, MARKS) * MARK.size, ring + COUNTS.size)
            if self._counts(ring)[0] == total:
                break
        # Bytes older than the oldest mark are older than any cell that matters.
        edges = [(0, 0.0), *sorted(MARK.iter_unpack(marks)), (total, now)]
        pieces = [
            (time, data[max(start - first, 0) : max(end - first, 0)])
            for (start, time), (end, _) in itertools.pairwise(edges)
        ]
        pieces.append((now, data[total - first :].rstrip(b"\0") + unread))
        return tuple(piece for piece in pieces if piece[1])

    def _counts(self, ring: int) -> tuple[int, int]:
        return COUNTS.unpack(self._get(COUNTS.size, ring))

    def _read(self, data_at: int, size: int, first: int, last: int) -> bytes:
        if last <= first:
            return b""
        at = first % size
        data = self._get(min(last - first, size - at), data_at + at)
        return data + self._get(last - first - len(data), data_at)


class FileRings(Rings):
    """These rings are read without a mapping, because a kernel could truncate the file."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def close(self) -> None:
        os.close(self._descriptor)

    def _get(self, size: int, offset: int) -> bytes:
        return os.pread(self._descriptor, size, offset)

    def _put(self, data: bytes, offset: int) -> None:
        os.pwrite(self._descriptor, data, offset)


class MappedRings(Rings):
    def __init__(self, memory: mmap.mmap) -> None:
        self._memory = memory

    def _get(self, size: int, offset: int) -> bytes:
        return self._memory[offset : offset + size]

    def _put(self, data: bytes, offset: int) -> None:
        self._memory[offset : offset + len(data)] = data
