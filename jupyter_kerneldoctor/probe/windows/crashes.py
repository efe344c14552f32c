"""This module has a crashing kernel note its native stack, and wait while the server lists its
libraries. A Python callback would need the GIL, which another thread may never give up. So the two
handlers are a few instructions each. They run only when the process is ending anyway."""

from __future__ import annotations

import ctypes
import faulthandler
import signal
import struct
import sys
from typing import Any

assert sys.platform == "win32"

from ..import_hook import ImportHook
from ..protocol import FRAMES
from ..worker_dumps import STARTS_A_JVM
from .link import Link, address_of, kernel32

_HOLD_MILLISECONDS = 10_000  # The server ends the wait sooner, unless it is suspended.
_STACK_OVERFLOW = 0xC00000FD
_PAGE, _COMMIT_AND_RESERVE, _WRITABLE, _RUNNABLE = 4096, 0x3000, 0x04, 0x20
_SECOND_AT, _UNWINDING_AT, _TABLE_AT = 512, 1024, 1040

# x86-64, by the Windows calling convention.
_ENTER = bytes.fromhex("53 4883ec20 4889cb")  # push rbx; sub rsp, 32; mov rbx, rcx
_LEAVE = bytes.fromhex("4883c420 5b c3")  # add rsp, 32; pop rbx; ret
_UNWINDING = bytes.fromhex("01 05 02 00 0532 0130")  # how to undo _ENTER, for a walk of the stack
_LOAD_THREAD = bytes.fromhex("65 488b0425 48000000")  # mov rax, gs:[0x48]
_LOAD_ADDRESS = bytes.fromhex("488b03 488b4010")  # rax = rbx->ExceptionRecord->ExceptionAddress
_COMPARE_CODE = bytes.fromhex("488b03 8138")  # compare rbx->ExceptionRecord->ExceptionCode with:
_PASS_ARGUMENT_ON = bytes.fromhex("4889d9")  # mov rcx, rbx
_ANSWER_ZERO = bytes.fromhex("31c0")  # xor eax, eax

_runtime: Any = ctypes.CDLL("ucrtbase")
_runtime.signal.restype = kernel32.VirtualAlloc.restype = ctypes.c_size_t
kernel32.SetUnhandledExceptionFilter.restype = ctypes.c_size_t


def watch_for_crashes(link: Link, hold: bool, imports: ImportHook) -> None:
    # The system calls this if the main thread ends the process, and not if another program does.
    slot = kernel32.FlsAlloc(ctypes.c_size_t(address_of(kernel32.SetEvent)))
    kernel32.FlsSetValue(slot, ctypes.c_size_t(link.exiting.handle))
    if faulthandler.is_enabled():
        return  # The user's own stays in charge.
    if hold and "AMD64" in sys.version:
        _install_handlers(link)
    _dump_python_stack(link.dumps, imports)


def _dump_python_stack(descriptor: int, imports: ImportHook) -> None:
    enable, disable, is_users = faulthandler.enable, faulthandler.disable, [False]
    # Its handlers for these would turn the exception's status into exit code 3.
    faults = (signal.SIGSEGV, signal.SIGILL, signal.SIGFPE)

    def take_over() -> None:
        theirs = {number: _set_handler(number, 0) for number in faults}
        enable(descriptor, all_threads=False)
        for number, handler in theirs.items():
            _set_handler(number, handler)

    def users_enable(*arguments: Any, **options: Any) -> None:
        disable()
        enable(*arguments, **options)
        is_users[0] = True

    def users_disable() -> bool:
        was_enabled, is_users[0] = is_users[0], False
        disable()
        take_over()
        return was_enabled

    def make_way_for_jvm() -> None:
        """Turn faulthandler off, because a JVM faults all the time and each would be dumped."""
        if not is_users[0]:
            disable()

    take_over()
    vars(faulthandler).update(
        enable=users_enable, disable=users_disable, is_enabled=lambda: is_users[0]
    )
    imports.before.update(dict.fromkeys(STARTS_A_JVM, make_way_for_jvm))


def _install_handlers(link: Link) -> None:
    record = ctypes.addressof(ctypes.c_char.from_buffer(link.memory))
    trace = _call(kernel32.RtlCaptureStackBackTrace, 0, FRAMES, record + 16, 0)
    events = link.call.handle, link.release.handle
    wait = _LOAD_THREAD + _store(record)
    wait += _call(kernel32.SignalObjectAndWait, *events, _HOLD_MILLISECONDS, 0)

    theirs = kernel32.SetUnhandledExceptionFilter(None)
    kernel32.SetUnhandledExceptionFilter(ctypes.c_size_t(theirs))
    on_exception = _ENTER + _LOAD_ADDRESS + _store(record + 8)
    # After an overflow there is no room to walk the stack, so that call is jumped over.
    on_exception += _COMPARE_CODE + struct.pack("<IBB", _STACK_OVERFLOW, 0x74, len(trace)) + trace
    on_exception += wait + (_PASS_ARGUMENT_ON + _call(theirs) if theirs else _ANSWER_ZERO) + _LEAVE
    on_abort = _ENTER + trace + wait + _call(_runtime.abort) + _LEAVE

    page = _as_functions(on_exception, on_abort)
    if page:
        kernel32.SetUnhandledExceptionFilter(ctypes.c_size_t(page))
        earlier = _set_handler(signal.SIGABRT, page + _SECOND_AT)
        if earlier:
            _set_handler(signal.SIGABRT, earlier)


def _as_functions(first: bytes, second: bytes) -> int | None:
    """Make the code executable, and return its address, or None if a policy forbids that."""
    page: int = kernel32.VirtualAlloc(None, ctypes.c_size_t(_PAGE), _COMMIT_AND_RESERVE, _WRITABLE)
    if not page:
        return None
    table = struct.pack(
        "<6I", 0, len(first), _UNWINDING_AT, _SECOND_AT, _SECOND_AT + len(second), _UNWINDING_AT
    )
    parts = {0: first, _SECOND_AT: second, _UNWINDING_AT: _UNWINDING, _TABLE_AT: table}
    for offset, part in parts.items():
        ctypes.memmove(page + offset, part, len(part))
    start, size, earlier = ctypes.c_size_t(page), ctypes.c_size_t(_PAGE), ctypes.c_uint()
    if not kernel32.VirtualProtect(start, size, _RUNNABLE, ctypes.byref(earlier)):
        return None
    kernel32.RtlAddFunctionTable(ctypes.c_size_t(page + _TABLE_AT), 2, start)
    return page


def _call(function: Any, *arguments: int) -> bytes:
    """Return machine code that loads rcx, rdx, r8 and r9, and calls through rax."""
    loads = zip(("48b9", "48ba", "49b8", "49b9"), arguments)
    steps = [*loads, ("48b8", address_of(function))]
    code = b"".join(bytes.fromhex(load) + struct.pack("<Q", value) for load, value in steps)
    return code + bytes.fromhex("ffd0")


def _store(address: int) -> bytes:
    return bytes.fromhex("48a3") + struct.pack("<Q", address)  # mov [address], rax


def _set_handler(number: int, handler: int) -> int:
    return int(_runtime.signal(int(number), ctypes.c_size_t(handler)))
