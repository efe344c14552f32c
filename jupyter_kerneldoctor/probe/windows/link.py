"""The probe and the server share named memory, four events and a file for dumps. Only this user can
open them. Setting an event never waits."""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
import sys
from typing import Any

assert sys.platform == "win32"
from ..protocol import ALL_BYTES

FOR_EVER = 0xFFFFFFFF
_TICKS_BEFORE_1970, _TICKS_A_SECOND = 116_444_736_000_000_000, 1e7

# Our own copies, since `windll`'s functions are shared with the user's code.
kernel32: Any = ctypes.WinDLL("kernel32")
_with_gil: Any = ctypes.PyDLL("kernel32")
kernel32.CreateEventW.restype = kernel32.GetCurrentProcess.restype = ctypes.c_size_t


class Event:
    def __init__(self, name: str, stays_set: bool = False) -> None:
        self.handle: int = kernel32.CreateEventW(None, stays_set, False, name)
        if not self.handle:
            raise OSError(f"cannot open the event {name}")

    def set(self) -> None:
        _with_gil.SetEvent(ctypes.c_size_t(self.handle))

    def wait(self, milliseconds: int) -> bool:
        arguments = ctypes.c_size_t(self.handle), ctypes.c_uint(milliseconds)
        return bool(kernel32.WaitForSingleObject(*arguments) == 0)

    def close(self) -> None:
        kernel32.CloseHandle(ctypes.c_size_t(self.handle))


class Link:
    """`address` is the path of the file for dumps, which is deleted with its last handle."""

    def __init__(self, address: str, is_new: bool) -> None:
        flags = os.O_RDWR | os.O_BINARY | os.O_NOINHERIT | os.O_TEMPORARY
        self.dumps = os.open(address, flags | (os.O_CREAT | os.O_EXCL) * is_new)
        name = f"Local\\{os.path.basename(address)}"
        self.memory = mmap.mmap(-1, ALL_BYTES, tagname=name)
        self.call, self.ask = Event(f"{name}-call"), Event(f"{name}-ask")
        self.release, self.exiting = Event(f"{name}-release"), Event(f"{name}-exit", True)

    def slot(self, at: int) -> int:
        return int(struct.unpack_from("q", self.memory, at)[0])

    def set_slot(self, at: int, value: int) -> None:
        # `pack_into` clears the bytes first, and a handler could read them then.
        self.memory[at : at + 8] = struct.pack("q", value)

    def close(self) -> None:
        for each in (self.call, self.ask, self.release, self.exiting, self.memory):
            each.close()
        os.close(self.dumps)


def now() -> float:
    """Return the precise time. Before Python 3.13, `time.time` moves only every 16 ms."""
    ticks = ctypes.c_uint64()
    _with_gil.GetSystemTimePreciseAsFileTime(ctypes.byref(ticks))
    return (ticks.value - _TICKS_BEFORE_1970) / _TICKS_A_SECOND


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0
