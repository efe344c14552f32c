"""This module reads and sets native signal handlers, which Python's `signal` cannot see."""

from __future__ import annotations

import ctypes
import functools
import os
import signal
import sys
from typing import Iterable

from .protocol import hold_mark

_MACHINES = ("x86_64", "aarch64", "ppc64le")  # where struct sigaction is laid out as below
CAN_HOLD = sys.platform == "linux" and os.uname().machine in _MACHINES
_ONE_SHOT_ON_ALTERNATE_STACK = 0x80000000 | 0x40000000 | 0x08000000
_ALTERNATE_STACK_BYTES = 1 << 20
_libc = ctypes.PyDLL(None)


class Action(ctypes.Structure):
    """This is Linux's `struct sigaction`. On other systems only the handler is read."""

    _fields_ = (
        ("handler", ctypes.c_void_p),
        ("mask", ctypes.c_uint64 * 16),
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
    action.mask[0] = hold_mark(signal_number) | 1 << (signal.SIGINT - 1)
    action.flags = _ONE_SHOT_ON_ALTERNATE_STACK
    return action


def handler_action(function: object) -> Action:
    return Action(ctypes.cast(function, ctypes.c_void_p))  # type: ignore[arg-type]


def pause_action() -> Action:
    return handler_action(_libc.sleep)


def enlarge_alternate_stack() -> None:
    """Give this thread a larger stack for signal handlers. faulthandler gives this thread a small
    stack for signals, on which Python's handlers then run too. A few signals at once would overflow
    it. Pages that are never used cost nothing."""
    allocate = _libc["malloc"]
    allocate.restype = ctypes.c_size_t
    size = _ALTERNATE_STACK_BYTES
    start = allocate(ctypes.c_size_t(size))
    fields = (start, 0, size) if sys.platform == "linux" else (start, size, 0)  # of a stack_t
    if start:
        _libc.sigaltstack((ctypes.c_size_t * 3)(*fields), None)


def get_actions(numbers: Iterable[int]) -> dict[int, Action]:
    actions = {int(number): Action() for number in numbers}
    for number, action in actions.items():
        _libc.sigaction(number, None, ctypes.byref(action))
    return actions


def set_actions(actions: dict[int, Action]) -> None:
    for number, action in actions.items():
        _libc.sigaction(int(number), ctypes.byref(action), None)
