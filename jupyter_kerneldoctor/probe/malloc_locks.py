"""This module frees glibc's allocator in a fork of a kernel that crashed inside it. The crashed
thread holds the lock of its arena for good, and the fork's next `free` there would wait for it."""

from __future__ import annotations

import ctypes
import os

_libc = ctypes.PyDLL(None)
_WORD = ctypes.sizeof(ctypes.c_size_t)
_IN_A_THREADS_ARENA = 4  # a bit in the size that comes before each block
_HEAP_BYTES = 64 << 20  # A thread's heap is aligned to this, and begins with its arena's address.
_BEYOND_THE_CACHE_BYTES = 4000
# An arena begins with its lock. The place of its link to the next arena differs between releases.
_LINK_OFFSETS = range(2040, 2200, _WORD)
_MOST_ARENAS = 4096


def heap_of_this_thread() -> int:
    """Return the address of this thread's own heap, or 0 if it has none."""
    if not hasattr(_libc, "gnu_get_libc_version"):
        return 0
    allocate = _libc["__libc_malloc"]
    allocate.restype = ctypes.c_size_t
    block = allocate(ctypes.c_size_t(_BEYOND_THE_CACHE_BYTES))
    is_own = block and ctypes.c_size_t.from_address(block - _WORD).value & _IN_A_THREADS_ARENA
    _libc["__libc_free"](ctypes.c_size_t(block))
    return block & -_HEAP_BYTES if is_own else 0


def unlock_arenas(heap: int) -> None:
    """Nothing is changed unless the links form a ring, as glibc's do."""
    reading, writing = os.pipe()

    def word_at(address: int) -> int:
        """Read through a pipe, so that a wrong address gives 0 and not a crash."""
        if _libc.write(writing, ctypes.c_size_t(address), ctypes.c_size_t(_WORD)) != _WORD:
            return 0
        return int(memoryview(os.read(reading, _WORD)).cast("P")[0])

    for offset in _LINK_OFFSETS:
        ring = [word_at(heap)]
        while ring[-1] and len(ring) < _MOST_ARENAS and ring[-1] not in ring[:-1]:
            ring.append(word_at(ring[-1] + offset))
        if len(ring) > 2 and ring[-1] == ring[0]:
            for arena in ring:
                ctypes.c_int.from_address(arena).value = 0
            return
