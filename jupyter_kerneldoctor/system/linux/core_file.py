"""This module copies a few threads' stacks into a small ELF core file, which can be unwound at
leisure."""

import contextlib
import mmap
import os
import platform
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

from .memory_map import Mapping, mapping_at

STACK_WINDOW_BYTES = 512 * 1024
# For each machine: its number in ELF, and the place of the stack pointer among its registers.
MACHINES = {"x86_64": (62, 19), "aarch64": (183, 31)}
_MOST_LIBRARIES = 2000
_PAGE = 4096
_HEADER = struct.Struct("<16s2HI3QI6H")
_SEGMENT = struct.Struct("<2I6Q")
_CORE, _LOAD, _NOTES, _READ_WRITE = 4, 1, 4, 6
_THREAD_NOTE, _PROCESS_NOTE, _AUXV_NOTE, _FILES_NOTE = 1, 3, 6, 0x46494C45


def copy_core(
    pid: int,
    registers: dict[int, bytes],
    mappings: tuple[Mapping, ...],
    pointers: Iterable[int],
    copied: dict[int, bytes] | None = None,
) -> mmap.mmap:
    """`pointers` are further places where a stack goes on, beneath a signal's handler.
    `copied` holds, by address, the stacks of threads that have run on since."""
    machine, pointer_at = MACHINES[platform.machine()]
    tops = [struct.unpack_from("<Q", each, 8 * pointer_at)[0] for each in registers.values()]
    libraries = _libraries(mappings)
    ranges = [*_stack_windows(mappings, [*tops, *pointers])]
    ranges += [(each.start, each.start + _PAGE) for each in libraries if not each.offset]
    ranges += [(each.start, each.end) for each in mappings if each.path == "[vdso]"]
    loads = _merged(ranges)
    notes = b"".join(_notes(pid, registers, libraries))

    at = _HEADER.size + _SEGMENT.size * (1 + len(loads))
    table = [_SEGMENT.pack(_NOTES, 0, at, 0, 0, len(notes), 0, 4)]
    notes += bytes(-(at + len(notes)) % _PAGE)
    at += len(notes)
    # Not bytes: glibc would keep megabytes for each thread that had ever copied a stack.
    core = mmap.mmap(-1, at + sum(end - start for start, end in loads), flags=mmap.MAP_PRIVATE)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end in loads:
            size = 0
            with contextlib.suppress(OSError, OverflowError):
                size = os.preadv(memory.fileno(), [memoryview(core)[at : at + end - start]], start)
            for top, stack in (copied or {}).items():
                if start <= top < start + size:
                    part = stack[: start + size - top]
                    core[at + top - start : at + top - start + len(part)] = part
            table.append(_SEGMENT.pack(_LOAD, _READ_WRITE, at, start, 0, size, size, _PAGE))
            at += size
    sizes = (_HEADER.size, _SEGMENT.size, len(table), 0, 0, 0)
    header = _HEADER.pack(b"\x7fELF\2\1\1", _CORE, machine, 1, 0, _HEADER.size, 0, 0, *sizes)
    core.write(b"".join([header, *table, notes]))
    return core


def _libraries(mappings: tuple[Mapping, ...]) -> list[Mapping]:
    """Return the mappings of libraries. A data file or device may be huge, remote or cut short."""
    paths = list(dict.fromkeys(each.path for each in mappings if each.is_code and each.inode))
    wanted = set(paths[:_MOST_LIBRARIES])
    return [each for each in mappings if each.path in wanted]


def _stack_windows(mappings: tuple[Mapping, ...], tops: list[int]) -> Iterator[tuple[int, int]]:
    for top in tops:
        # After an overflow, the pointer lies just short of the stack.
        for place in (top, top + 16 * _PAGE):
            if (mapping := mapping_at(mappings, place)) and mapping.is_writable:
                start = max(top - top % _PAGE, mapping.start)
                yield start, min(start + STACK_WINDOW_BYTES, mapping.end)
                break
    for each in mappings:
        if each.path == "[stack]":
            yield max(each.end - STACK_WINDOW_BYTES, each.start), each.end


def _merged(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(ranges):
        if merged and start < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _notes(pid: int, registers: dict[int, bytes], files: list[Mapping]) -> Iterator[bytes]:
    for thread, values in registers.items():
        yield _note(_THREAD_NOTE, struct.pack("<32xI76x", thread) + values + bytes(8))
    yield _note(_PROCESS_NOTE, struct.pack("<24xI108x", pid))
    yield _note(_AUXV_NOTE, Path(f"/proc/{pid}/auxv").read_bytes())
    places = (struct.pack("<3Q", each.start, each.end, each.offset // _PAGE) for each in files)
    names = (os.fsencode(each.path) + b"\0" for each in files)
    yield _note(_FILES_NOTE, b"".join([struct.pack("<2Q", len(files), _PAGE), *places, *names]))


def _note(kind: int, data: bytes) -> bytes:
    return struct.pack("<3I8s", 5, len(data), kind, b"CORE") + data + bytes(-len(data) % 4)
