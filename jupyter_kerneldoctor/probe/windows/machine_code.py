"""This module puts a few x86-64 instructions together, by the Windows calling convention."""

from __future__ import annotations

import ctypes
import struct
import sys
from typing import Any, Sequence

assert sys.platform == "win32"

from .link import address_of, kernel32

EQUAL, UNEQUAL, GREATER = 0x84, 0x85, 0x8F  # the second byte of each conditional jump
_JUMP_BYTES = 6
_PAGE, _COMMIT_AND_RESERVE, _WRITABLE, _RUNNABLE = 4096, 0x3000, 0x04, 0x20
_FUNCTION_BYTES, _UNWINDING_AT, _TABLE_AT = 1024, 3072, 3088

_ENTER = bytes.fromhex("53 4883ec20 4889cb")  # push rbx; sub rsp, 32; mov rbx, rcx
_LEAVE = bytes.fromhex("4883c420 5b c3")  # add rsp, 32; pop rbx; ret
_UNWINDING = bytes.fromhex("01 05 02 00 0532 0130")  # how to undo _ENTER, for a walk of the stack

kernel32.VirtualAlloc.restype = ctypes.c_size_t


def call(function: Any, *arguments: int) -> bytes:
    """Load rcx, rdx, r8 and r9, and call through rax."""
    loads = zip(("48b9", "48ba", "49b8", "49b9"), arguments)
    steps = [*loads, ("48b8", address_of(function))]
    code = b"".join(bytes.fromhex(load) + struct.pack("<Q", value) for load, value in steps)
    return code + bytes.fromhex("ffd0")


def store(address: int) -> bytes:
    return bytes.fromhex("48a3") + struct.pack("<Q", address)  # mov [address], rax


def put(address: int, value: int) -> bytes:
    return bytes.fromhex("b8") + struct.pack("<I", value) + store(address)  # mov eax, value


def point_at(address: int) -> bytes:
    return bytes.fromhex("48ba") + struct.pack("<Q", address)  # mov rdx, address


def unless(condition: int, *steps: bytes) -> bytes:
    body = b"".join(steps)
    return struct.pack("<BBi", 0x0F, condition, len(body)) + body


def repeat(before: bytes, stop_if: int, after: bytes, again_if: int) -> bytes:
    """Run `before` and `after` in turn. Each is followed by one of the two conditions."""
    length = len(before) + len(after) + 2 * _JUMP_BYTES
    return before + unless(stop_if, after, struct.pack("<BBi", 0x0F, again_if, -length))


def as_functions(bodies: Sequence[bytes]) -> list[int]:
    """Make up to three functions, each with its first argument in rbx. Return their addresses, or
    none if a policy forbids that."""
    page: int = kernel32.VirtualAlloc(None, ctypes.c_size_t(_PAGE), _COMMIT_AND_RESERVE, _WRITABLE)
    if not page:
        return []
    functions = {at * _FUNCTION_BYTES: _ENTER + body + _LEAVE for at, body in enumerate(bodies)}
    rows = (struct.pack("<3I", at, at + len(code), _UNWINDING_AT) for at, code in functions.items())
    for offset, part in {**functions, _UNWINDING_AT: _UNWINDING, _TABLE_AT: b"".join(rows)}.items():
        ctypes.memmove(page + offset, part, len(part))
    start, size, earlier = ctypes.c_size_t(page), ctypes.c_size_t(_PAGE), ctypes.c_uint()
    if not kernel32.VirtualProtect(start, size, _RUNNABLE, ctypes.byref(earlier)):
        return []
    kernel32.RtlAddFunctionTable(ctypes.c_size_t(page + _TABLE_AT), len(bodies), start)
    return [page + at for at in functions]
