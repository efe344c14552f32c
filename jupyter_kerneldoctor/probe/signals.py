"""This module reads and sets native signal handlers, which Python's `signal` cannot see."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import signal
import sys
from typing import Iterable

from .protocol import FATAL_SIGNALS, POSIX_VARIABLE, hold_mark

_MACHINES = ("x86_64", "aarch64", "ppc64le")  # where Linux's struct sigaction is laid out as below
_IS_MACOS = sys.platform == "darwin"
CAN_HOLD = _IS_MACOS or (sys.platform == "linux" and os.uname().machine in _MACHINES)
# macOS never takes a one-shot handler of SIGILL off, so that hold would repeat for ever.
HELD_SIGNALS = [each for each in FATAL_SIGNALS if not (_IS_MACOS and each == signal.SIGILL)]
# SA_RESETHAND with SA_NODEFER, SA_ONSTACK, and SA_SIGINFO.
_ONE_SHOT, _ON_ALTERNATE_STACK, WITH_DETAILS = (
    (0x14, 0x01, 0x40) if _IS_MACOS else (0xC0000000, 0x08000000, 0x04)
)
# This release aborts if Python runs on the alternate stack, as it does in a thread that is parked.
_NEEDS_OWN_STACK = sys.version_info[:3] == (3, 14, 0)
_NEVER_END_A_HOLD = (signal.SIGINT, signal.SIGCHLD, signal.SIGALRM)
_ALTERNATE_STACK_BYTES = 1 << 20
_libc = ctypes.PyDLL(None)


def _shows_signal_masks() -> bool:
    with contextlib.suppress(OSError), open("/proc/self/status", "rb") as status:
        return b"SigBlk" in status.read()
    return False


USES_PROC = not os.environ.get(POSIX_VARIABLE) and _shows_signal_masks()


class Action(ctypes.Structure):
    """This is `struct sigaction` on Linux and on macOS. Elsewhere only the handler is read."""

    _fields_ = (
        ("handler", ctypes.c_void_p),
        ("mask", ctypes.c_uint32 * 1 if _IS_MACOS else ctypes.c_uint64 * 16),
        ("flags", ctypes.c_uint),
        ("restorer", ctypes.c_void_p),
    )


sigaction, DEFAULT_ACTION = _libc.sigaction, ctypes.byref(Action())


def place_for(number: int) -> tuple[int, object, memoryview]:
    """Prepare the arguments of `sigaction` ahead, since each new object slows a fork."""
    action = Action()
    return int(number), ctypes.byref(action), memoryview(action).cast("B").cast("P")


class SignalsBlocked:
    """This blocks signals in a `with` block. `signal.pthread_sigmask` would cost each forked child
    35 page faults, to build its set of enums."""

    def __init__(self, numbers: Iterable[int]) -> None:
        blocked, before = (ctypes.byref((ctypes.c_uint64 * 16)()) for _ in range(2))
        for number in numbers:
            _libc.sigaddset(blocked, int(number))
        self._block = functools.partial(_libc.pthread_sigmask, +signal.SIG_BLOCK, blocked, before)
        self._unblock = functools.partial(_libc.pthread_sigmask, +signal.SIG_SETMASK, before, None)

    def __enter__(self) -> None:
        self._block()

    def __exit__(self, *_: object) -> None:
        self._unblock()


def hold_action(signal_number: int) -> Action:
    """Return a one-shot handler, libc's `sleep`, which waits for the signal's number of seconds."""
    action = pause_action()
    mark = hold_mark(signal_number) if USES_PROC else 0
    action.mask[0] = mark | sum(1 << (each - 1) for each in _NEVER_END_A_HOLD)
    action.flags = _ONE_SHOT if _NEEDS_OWN_STACK else _ONE_SHOT | _ON_ALTERNATE_STACK
    return action


def keep_dumps_where_python_can_run() -> None:
    """Call this once faulthandler is on, since the hold runs on the same stack as its dump."""
    actions = get_actions(FATAL_SIGNALS if _NEEDS_OWN_STACK else ())
    for action in actions.values():
        action.flags &= ~_ON_ALTERNATE_STACK
    set_actions(actions)


def is_in_hold() -> bool:
    return signal.pthread_sigmask(signal.SIG_BLOCK, ()) >= {*_NEVER_END_A_HOLD}


def handler_action(function: object) -> Action:
    return Action(ctypes.cast(function, ctypes.c_void_p))  # type: ignore[arg-type]


def pause_action() -> Action:
    return handler_action(_libc.sleep)


def enlarge_alternate_stack() -> int:
    """Give this thread a larger stack for signal handlers, and return its end. faulthandler gives
    it a small one, on which Python's handlers then run too. A few signals at once would overflow
    that. Pages that are never used cost nothing."""
    allocate = _libc["malloc"]
    allocate.restype = ctypes.c_size_t
    size = _ALTERNATE_STACK_BYTES
    start = allocate(ctypes.c_size_t(size))
    fields = (start, 0, size) if sys.platform == "linux" else (start, size, 0)  # of a stack_t
    if start:
        _libc.sigaltstack((ctypes.c_size_t * 3)(*fields), None)
    return int(start and start + size)


def get_actions(numbers: Iterable[int]) -> dict[int, Action]:
    actions = {int(number): Action() for number in numbers}
    for number, action in actions.items():
        _libc.sigaction(number, None, ctypes.byref(action))
    return actions


def set_actions(actions: dict[int, Action]) -> None:
    for number, action in actions.items():
        _libc.sigaction(int(number), ctypes.byref(action), None)
