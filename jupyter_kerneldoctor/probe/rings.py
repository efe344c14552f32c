"""The probe writes events and output to rings in shared memory, and the server reads them. Writing
costs no system call and never waits, and what is written outlives the kernel."""

from __future__ import annotations

import ctypes
import mmap
import os
import tempfile
from time import time

from .protocol import (
    ALL_BYTES,
    COUNTS,
    EVENT_BYTES,
    EVENT_RING_AT,
    MARK,
    MARKS,
    OUTPUT_BYTES,
    OUTPUT_DATA_AT,
    OUTPUT_RING_AT,
    OUTPUT_RING_BYTES,
    READ_BYTES,
)

_MARK_SECONDS = 0.1
_ZEROS = memoryview(bytes(READ_BYTES))


def create_shared_memory() -> tuple[int, memoryview]:
    """Map the rings with libc. An `mmap` object would later close a descriptor it had lost."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("kerneldoctor")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, ALL_BYTES)
    map_file = ctypes.CDLL(None)["mmap"]
    map_file.restype = ctypes.c_ssize_t
    arguments = (0, ALL_BYTES, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, descriptor, 0)
    address = map_file(*map(ctypes.c_long, arguments))
    if address == -1:
        raise OSError("cannot map the rings")
    return descriptor, memoryview((ctypes.c_char * ALL_BYTES).from_address(address)).cast("B")


class EventRing:
    def __init__(self, memory: memoryview) -> None:
        self._counts = memory[EVENT_RING_AT : EVENT_RING_AT + COUNTS.size].cast("Q")
        self._data = memory[EVENT_RING_AT + COUNTS.size :]

    def write(self, line: bytes) -> None:
        """The count moves last, so an interrupt or a death never leaves half a line."""
        at = self._counts[0] % EVENT_BYTES
        head, rest = line[: EVENT_BYTES - at], line[EVENT_BYTES - at :]
        self._data[at : at + len(head)] = head
        self._data[: len(rest)] = rest
        self._counts[0] += len(line)


class OutputRing:
    """The system copies from the pipe straight into the ring, so no byte is ever only in a thread
    that waits for the GIL. The space ahead holds zeros, which shows how far such a read got."""

    def __init__(self, memory: memoryview, descriptor: int) -> None:
        ring = memory[OUTPUT_RING_AT[descriptor] :][:OUTPUT_RING_BYTES]
        self._counts = ring[: COUNTS.size].cast("Q")
        self._marks, self._data = ring[COUNTS.size : OUTPUT_DATA_AT], ring[OUTPUT_DATA_AT:]
        self._marked_at = 0.0

    def read_from(self, pipe: int) -> bytes:
        total = self._counts[0]
        space = self._space_at(total)
        data = bytes(space[: os.readv(pipe, [space])])
        now = time()
        if not 0 <= now - self._marked_at < _MARK_SECONDS:
            MARK.pack_into(self._marks, self._counts[1] % MARKS * MARK.size, total, now)
            self._counts[1] += 1
            self._marked_at = now
        ahead = self._space_at(total + len(data))
        ahead[:] = _ZEROS[: len(ahead)]
        self._counts[0] = total + len(data)
        return data

    def has_undated_output(self) -> bool:
        return bool(self._data[self._counts[0] % OUTPUT_BYTES])

    def begin_new_mark(self) -> None:
        self._marked_at = 0.0

    def _space_at(self, total: int) -> memoryview:
        return self._data[total % OUTPUT_BYTES :][:READ_BYTES]
