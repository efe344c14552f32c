"""These handlers make a kernel wait as it crashes, aborts or calls `exit()`. They note the native
stack, release the GIL if their thread holds it, and count down until the monitor lets them go. The
probe sets the count back while a save advances.

A Python callback would need the GIL, which another thread may never give up. So each handler is a
few machine instructions.
"""

from __future__ import annotations

import atexit
import ctypes
import signal
import struct
import sys
from typing import Any

assert sys.platform == "win32"

from ..protocol import ABORT_CODE, EXIT_CODE, FRAMES, HOLD_TICKS, TICK_MILLISECONDS, HoldSlot
from .link import FOR_EVER, Link, kernel32
from .machine_code import (
    EQUAL,
    GREATER,
    UNEQUAL,
    as_functions,
    call,
    point_at,
    put,
    repeat,
    store,
    unless,
)

_STACK_OVERFLOW = 0xC00000FD
_THREAD_AT, _FAULT_AT, _CODE_AT, _TOUCHED_AT, _FRAMES_AT = range(0, 40, 8)  # in `CRASH`

_LOAD_THREAD = bytes.fromhex("65 488b0425 48000000")  # mov rax, gs:[0x48]
_LOAD_RECORD = bytes.fromhex("488b03")  # rax = rbx->ExceptionRecord
_ITS_CODE, _ITS_ADDRESS = bytes.fromhex("8b00"), bytes.fromhex("488b4010")
_WHAT_IT_TOUCHED = bytes.fromhex("488b4028")  # rax = rax->ExceptionInformation[1]
_IS_OVERFLOW = bytes.fromhex("3d") + struct.pack("<I", _STACK_OVERFLOW)  # cmp eax, that
_IS_TIMEOUT = bytes.fromhex("3d02010000")  # cmp eax, WAIT_TIMEOUT
_IS_ZERO, _IS_FALSE = bytes.fromhex("4885c0"), bytes.fromhex("84c0")  # test rax, and test al
_PASS_ARGUMENT_ON, _ANSWER_ZERO = bytes.fromhex("4889d9"), bytes.fromhex("31c0")
# The caller leaves four words for a function's own use, from [rsp+48].
_KEEP, _IS_AS_KEPT = bytes.fromhex("4889442430"), bytes.fromhex("483b442430")
_NOTE_STATE, _PASS_STATE = bytes.fromhex("4889442438"), bytes.fromhex("488b4c2438 4885c9")
_THREAD_TO_RCX = _LOAD_THREAD + bytes.fromhex("4889c1")
_IS_IN_SLOT = bytes.fromhex("483b0a")  # cmp rcx, [rdx]
_TAKE_SLOT_IF_FREE = bytes.fromhex("31c0 f0480fb10a")  # xor eax, eax; lock cmpxchg [rdx], rcx
_COUNT_DOWN, _IS_SLOT_ZERO = bytes.fromhex("48ff0a"), bytes.fromhex("48833a00")  # [rdx]

_runtime: Any = ctypes.CDLL("ucrtbase")
_python: Any = ctypes.pythonapi
_runtime.signal.restype = kernel32.SetUnhandledExceptionFilter.restype = ctypes.c_size_t


def install_handlers(link: Link) -> None:
    theirs = kernel32.SetUnhandledExceptionFilter(None)
    kernel32.SetUnhandledExceptionFilter(ctypes.c_size_t(theirs))
    code = _Code(link)
    functions = as_functions([code.on_exception(theirs), code.on_abort(), code.on_exit()])
    if functions:
        on_exception, on_abort, on_exit = functions
        kernel32.SetUnhandledExceptionFilter(ctypes.c_size_t(on_exception))
        earlier = set_handler(signal.SIGABRT, on_abort)
        if earlier:
            set_handler(signal.SIGABRT, earlier)
        # Python's own exit handlers run only if it is Python that ends the process.
        atexit.register(link.set_slot, HoldSlot.HOLDS_EXIT, 0)
        link.set_slot(HoldSlot.HOLDS_EXIT, 1)
        _runtime._crt_atexit(ctypes.c_size_t(on_exit))
        ctypes.CDLL("msvcrt")._onexit(ctypes.c_size_t(on_exit))  # for libraries built with MinGW


def set_handler(number: int, handler: int) -> int:
    return int(_runtime.signal(int(number), ctypes.c_size_t(handler)))


class _Code:
    def __init__(self, link: Link) -> None:
        _python["Py_IncRef"](ctypes.py_object(link))  # The handlers outlive the interpreter.
        self._link, self._at = link, ctypes.addressof(ctypes.c_char.from_buffer(link.memory))
        self._trace = call(kernel32.RtlCaptureStackBackTrace, 0, FRAMES, self._at + _FRAMES_AT, 0)

    def on_exception(self, theirs: int) -> bytes:
        fields = {_FAULT_AT: _ITS_ADDRESS, _TOUCHED_AT: _WHAT_IT_TOUCHED, _CODE_AT: _ITS_CODE}
        note = b"".join(_LOAD_RECORD + load + store(self._at + at) for at, load in fields.items())
        note += _IS_OVERFLOW + unless(EQUAL, self._trace)  # Then there is no room for a walk.
        go_on = _PASS_ARGUMENT_ON + call(theirs) if theirs else _ANSWER_ZERO
        return _release_gil() + self._stop_unless_first() + note + self._wait() + go_on

    def on_abort(self) -> bytes:
        note = put(self._at + _CODE_AT, ABORT_CODE) + self._trace
        first = _release_gil() + self._stop_unless_first()
        return first + note + self._wait() + call(_runtime.abort)

    def on_exit(self) -> bytes:
        """Later handlers may count on the GIL. If the monitor ended the wait, it can be had."""
        note = put(self._at + _CODE_AT, EXIT_CODE) + self._trace
        take_gil = _PASS_STATE + unless(EQUAL, call(_python.PyEval_RestoreThread))
        hold = _release_gil() + note + self._wait() + _IS_TIMEOUT + unless(EQUAL, take_gil)
        is_on = point_at(self._at + HoldSlot.HOLDS_EXIT) + _IS_SLOT_ZERO
        if_first = self._is_first() + unless(UNEQUAL, hold)
        # msvcrt also calls this as it is unloaded, when all other threads have been ended.
        is_too_late = call(ctypes.WinDLL("ntdll").RtlDllShutdownInProgress) + _IS_FALSE
        return is_on + unless(EQUAL, is_too_late, unless(UNEQUAL, if_first))

    def _is_first(self) -> bytes:
        """The first thread to come decides how the process ends. It may come again."""
        slot = point_at(self._at + HoldSlot.DYING_THREAD)
        return _THREAD_TO_RCX + slot + _TAKE_SLOT_IF_FREE + _IS_IN_SLOT

    def _stop_unless_first(self) -> bytes:
        """The thread that writes a save may crash without ending the kernel."""
        stop = (
            _LOAD_THREAD + store(self._at + HoldSlot.LOST_THREAD) + call(kernel32.Sleep, FOR_EVER)
        )
        is_saving = _THREAD_TO_RCX + point_at(self._at + HoldSlot.SAVING_THREAD) + _IS_IN_SLOT
        return is_saving + unless(UNEQUAL, stop) + self._is_first() + unless(EQUAL, stop)

    def _wait(self) -> bytes:
        link, ticks = self._link, self._at + HoldSlot.TICKS_LEFT
        announce = put(ticks, HOLD_TICKS) + _LOAD_THREAD + store(self._at + _THREAD_AT)
        announce += call(kernel32.SetEvent, link.call.handle)
        tick = call(kernel32.WaitForSingleObject, link.release.handle, TICK_MILLISECONDS)
        return announce + repeat(
            tick + _IS_TIMEOUT, UNEQUAL, point_at(ticks) + _COUNT_DOWN, GREATER
        )


def _release_gil() -> bytes:
    """This notes the thread's state if it held the GIL, and 0 if not."""
    is_new = sys.version_info >= (3, 13)
    holder = _python["PyThreadState_GetUnchecked" if is_new else "_PyThreadState_UncheckedGet"]
    release = call(_python.PyEval_SaveThread) + _NOTE_STATE
    is_own = _KEEP + call(_python.PyGILState_GetThisThreadState) + _IS_AS_KEPT
    is_held = _ANSWER_ZERO + _NOTE_STATE + call(holder) + _IS_ZERO
    return is_held + unless(EQUAL, is_own, unless(UNEQUAL, release))
