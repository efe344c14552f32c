"""This module writes a few x86-64 instructions that fork on whichever thread holds the GIL. As a
signal handler, they work while native code holds it, and the parent runs no Python for them."""

from __future__ import annotations

import ctypes
import mmap
import os
import signal
import struct
import sys
from typing import Any

from .forker import find_gil_locks
from .protocol import FORK_NAME

_SIZE_OF_GIL_LOCKS = 2 * (48 + 40)  # two conditions, each with its mutex
_PR_SET_NAME = 15
_LOAD_ARGUMENT = (b"\x48\xbf", b"\x48\xbe", b"\x48\xba", b"\x48\xb9")  # rdi, rsi, rdx and rcx
_RETURN = b"\x5b\xc3"  # pop rbx; ret
_RETURN_IF_ZERO = b"\x85\xc0\x75\x02" + _RETURN  # test eax, eax; jnz past the return
_TAKE_PERMISSION = b"\x31\xc0\x87\x03"  # xor eax, eax; xchg [rbx], eax
_CLONE = bytes.fromhex("b838000000 31ff 31f6 31d2 4531d2 4531c0 0f05")  # with no flag or signal
_REPORT_IN_PARENT = b"\x85\xc0\x74\x05\x89\x43\x04" + _RETURN  # jz past; mov [rbx + 4], eax
_process = ctypes.PyDLL(None)


class ForkCode:
    def __init__(self, slots: int, child: Any) -> None:
        """`slots` is the address of `FORK_SLOTS`. `address` is 0 where this cannot be done."""
        self.address = 0
        is_known = os.uname().machine == "x86_64" and sys.maxsize > 1 << 32
        gil_locks = is_known and "t" not in sys.abiflags and find_gil_locks()
        if gil_locks:
            self._child = ctypes.CFUNCTYPE(None)(child)
            self._texts = [
                b"\xff" * 128,
                FORK_NAME.encode(),
                os.devnull.encode(),
                bytes(bytearray(8)),
            ]
            self.address = _make_executable(self._write(slots, gil_locks))

    def _write(self, slots: int, gil_locks: int) -> bytes:
        all_signals, name, nothing, thread = map(ctypes.c_char_p, self._texts)
        # The child's one thread may have been asked to hand the GIL over, and would wait for ever
        # for a taker. So a new thread takes it, and does the work.
        in_child = [
            _call(_process.sigprocmask, signal.SIG_SETMASK, all_signals, 0),
            _call(_process.prctl, _PR_SET_NAME, name),
            _call(_process.signal, signal.SIGABRT, signal.SIG_DFL),
            _call(_process.close, 2),
            _call(_process.open, nothing, os.O_WRONLY),
            _call(_process.memset, gil_locks, 0, _SIZE_OF_GIL_LOCKS),
            _call(_process.pthread_create, thread, 0, self._child, 0),
            _call(_process.PyEval_SaveThread),
            _call(_process.pause),
            _call(_process._exit, 0),
        ]
        start = b"\x53\x48\xbb" + _word(slots)  # push rbx; mov rbx, slots
        checks = [_call(_process.PyGILState_Check), _RETURN_IF_ZERO]
        checks += [_TAKE_PERMISSION, _RETURN_IF_ZERO]
        return b"".join([start, *checks, _CLONE, _REPORT_IN_PARENT, *in_child])


def _call(function: Any, *arguments: Any) -> bytes:
    loads = b"".join(load + _word(each) for load, each in zip(_LOAD_ARGUMENT, arguments))
    return loads + b"\x49\xbb" + _word(function) + b"\x31\xc0\x41\xff\xd3"  # through r11


def _word(value: Any) -> bytes:
    number = value if isinstance(value, int) else ctypes.cast(value, ctypes.c_void_p).value
    return struct.pack("Q", number)


def _make_executable(code: bytes) -> int:
    map_memory, size = _process["mmap"], ctypes.c_size_t(mmap.PAGESIZE)
    map_memory.restype = ctypes.c_ssize_t
    access, kind = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    address: int = map_memory(None, size, access, kind, -1, ctypes.c_size_t(0))
    if address == -1:
        return 0
    ctypes.memmove(address, code, len(code))
    is_refused = _process.mprotect(ctypes.c_void_p(address), size, mmap.PROT_READ | mmap.PROT_EXEC)
    return 0 if is_refused else address
