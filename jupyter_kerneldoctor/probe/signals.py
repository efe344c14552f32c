"""Signal handlers as the system has them, which Python's `signal` module cannot see."""

from __future__ import annotations

import ctypes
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
    """Elsewhere the handler comes first too, and the rest is only saved and put back."""

    _fields_ = (
        ("handler", ctypes.c_void_p),
        ("mask", ctypes.c_uint64 * 16),
        ("flags", ctypes.c_uint),
        ("restorer", ctypes.c_void_p),
    )


sigaction, DEFAULT_ACTION = _libc.sigaction, ctypes.byref(Action())


def place_for(number: int) -> tuple[int, object, memoryview]:
    """For `sigaction`, with a view of the handler. A fork pays for each new object."""
    action = Action()
    return int(number), ctypes.byref(action), memoryview(action).cast("B").cast("P")


def hold_action(signal_number: int) -> Action:
    """libc's `sleep`, once: as many seconds as the signal's number, unless the server acts."""
    action = pause_action()
    action.mask[0] = hold_mark(signal_number) | 1 << (signal.SIGINT - 1)
    action.flags = _ONE_SHOT_ON_ALTERNATE_STACK
    return action


def handler_action(function: object) -> Action:
    return Action(ctypes.cast(function, ctypes.c_void_p))  # type: ignore[arg-type]


def pause_action() -> Action:
    return handler_action(_libc.sleep)


def enlarge_alternate_stack() -> None:
    """faulthandler gives this thread a small stack for signals, on which Python's handlers then run
    too. A few signals at once would overflow it. Pages that are never used cost nothing."""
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
