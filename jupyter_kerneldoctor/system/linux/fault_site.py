"""This module reads from a held thread's signal frames where it crashed, in a millisecond. It works
only on x86-64, and stands in for the native stack when pystack cannot give one."""

import platform
import signal
import struct
import time
from collections.abc import Iterator
from typing import NamedTuple

from ...probe.protocol import NULL_BYTES
from .hold import HeldProcess
from .memory_map import read_memory
from .procfs import read_text

# struct ucontext: flags, link, 3 words of stack, the registers, the trap's number and its address.
_CONTEXT = struct.Struct("<2Q24x120x2Q8xH6x8xQ8xQ")
_USER_CODE_SEGMENT = 0x33
_BAD_ADDRESS_TRAPS, _PAGE_FAULT = (12, 13), 14  # The first two do not say which address.
_STACK_GAP_BYTES = 64 << 10
_HANDLER_STACK_BYTES = 2048
_STOP_SECONDS = 0.3


class Interruption(NamedTuple):
    stack_pointer: int
    instruction: int
    is_wild: bool  # The address at fault was neither a null pointer nor the end of the stack.


def interruptions(held: HeldProcess) -> Iterator[Interruption]:
    """Yield where the hold's signal interrupted the thread, and then where faulthandler's did."""
    path, deadline = (
        f"/proc/{held.pid}/task/{held.thread}/syscall",
        time.monotonic() + _STOP_SECONDS,
    )
    # The signal that freezes a thread wakes it first, and a busy machine takes a while to run it.
    while (blocked_in := read_text(path).split()) == ["running"] and time.monotonic() < deadline:
        time.sleep(0.0005)
    if platform.machine() != "x86_64" or len(blocked_in) < 3:
        return
    pointer = int(blocked_in[-2], 16)
    for _ in range(2):
        if not (found := _nearest_context(read_memory(held.pid, pointer, _HANDLER_STACK_BYTES))):
            return
        pointer = found.stack_pointer
        yield found


def faulted_at_wild_address(held: HeldProcess) -> bool | None:
    """Return None if that cannot be read."""
    if held.is_exiting or held.signal not in (signal.SIGSEGV, signal.SIGBUS):
        return False
    return next((each.is_wild for each in interruptions(held)), None)


def _nearest_context(stack: bytes) -> Interruption | None:
    for at in range(0, len(stack) - _CONTEXT.size, 8):
        flags, link, pointer, address, segment, trap, fault = _CONTEXT.unpack_from(stack, at)
        if flags < 8 and not link and segment == _USER_CODE_SEGMENT and pointer:
            is_plain = fault < NULL_BYTES or abs(fault - pointer) < _STACK_GAP_BYTES
            is_wild = trap in _BAD_ADDRESS_TRAPS or (trap == _PAGE_FAULT and not is_plain)
            return Interruption(pointer, address, is_wild)
    return None
