"""This program prints the id and, in hex, the registers of each THREAD, one to a line.

With `--living PID`, the threads come on stdin, and each line adds the start and the bytes of the
stack, copied before the thread runs on.

It cannot run in the server, whose wait for the kernel would take a ptrace stop for an exit.
"""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator

_SEIZE, _INTERRUPT, _GET_REGISTER_SET, _DETACH = 0x4206, 0x4207, 0x4204, 17
_GENERAL_REGISTERS = 1
_ANY_THREAD = 0x40000000
_STACK_BYTES = 128 * 1024
_libc = ctypes.CDLL(None, use_errno=True)


def _ptrace(request: int, thread: int, address: int = 0, data: int = 0) -> None:
    if _libc.ptrace(*map(ctypes.c_long, (request, thread, address, data))):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextlib.contextmanager
def stopped(thread: int) -> Iterator[bytes]:
    registers = ctypes.create_string_buffer(1024)
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(registers), len(registers))
    _ptrace(_SEIZE, thread)
    _ptrace(_INTERRUPT, thread)
    _, status = os.waitpid(thread, _ANY_THREAD)
    try:
        _ptrace(_GET_REGISTER_SET, thread, _GENERAL_REGISTERS, ctypes.addressof(vector))
        yield registers.raw[: vector[1]]
    finally:
        # If a signal stopped it before we did, that signal is still to be delivered.
        _ptrace(_DETACH, thread, 0, 0 if status >> 16 else os.WSTOPSIG(status))


def _may_stop(pid: str, thread: int, safe_calls: list[int]) -> bool:
    """Check again that a stop is safe, since the thread may have moved on since it was chosen."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{thread}/syscall") as file:
        call = file.read().partition(" ")[0]
        return not call.isdigit() or int(call) in safe_calls
    return True


def copy_living(
    pid: str, threads: list[int], safe_calls: list[int], pointer_at: int, ends: list[int]
) -> None:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for thread in threads:
            if not _may_stop(pid, thread, safe_calls):
                continue
            with contextlib.suppress(OSError):  # It has ended, or has a debugger.
                with stopped(thread) as registers:
                    top = memoryview(registers).cast("Q")[pointer_at]
                    size = min(next((end for end in ends if end > top), top) - top, _STACK_BYTES)
                    stack = os.pread(memory.fileno(), size, top)
                print(thread, registers.hex(), top, stack.hex())


if __name__ == "__main__":
    if sys.argv[1:2] == ["--living"]:
        import json

        copy_living(sys.argv[2], **json.load(sys.stdin))
    else:
        for argument in sys.argv[1:]:
            with stopped(int(argument)) as values:
                print(argument, values.hex(), flush=True)
