"""Installs a seccomp filter, and answers the system calls that it hands over."""

import contextlib
import ctypes
import errno
import os
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...system.linux.seccomp_filter import NUMBERS, Rule, can_filter, number_of, program
from .linux import call

ASK = 0x7FC00000
_SET_FILTER, _WITH_LISTENER = 1, 8
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTICE, _ANSWER = struct.Struct("=QIIiIQ6Q"), struct.Struct("=QqiI")


class Call(NamedTuple):
    name: str
    thread: int
    arguments: tuple[int, ...]


def install(rules: Sequence[Rule]) -> int:
    """Apply the rules to this thread, and return the descriptor on which `ASK` asks."""
    if not can_filter():
        raise OSError(f"seccomp's numbers are not known for {os.uname().machine}")
    steps = program(rules)
    code = ctypes.create_string_buffer(steps)
    header = struct.pack("HP", len(steps) // 8, ctypes.addressof(code))
    flags = _WITH_LISTENER * any(each.action == ASK for each in rules)
    return call("syscall", number_of("seccomp"), _SET_FILTER, flags, header)


def answer(listener: int, check: Callable[[Call], None]) -> None:
    """Let each call go on, unless `check` raises. An OSError's number becomes the call's error."""
    names = {number_of(name): name for name in NUMBERS}
    while True:
        with contextlib.suppress(FileNotFoundError, InterruptedError):  # The caller has gone.
            notice = ctypes.create_string_buffer(_NOTICE.size)
            call("ioctl", listener, _RECEIVE, notice)
            identity, thread, _, number, _, _, *arguments = _NOTICE.unpack(notice.raw)
            try:
                check(Call(names[number], thread, tuple(arguments)))
            except Exception as refusal:  # Whatever cannot be judged is refused.
                error = getattr(refusal, "errno", None) or errno.EPERM
                call("ioctl", listener, _SEND, _ANSWER.pack(identity, 0, -error, 0))
            else:
                call("ioctl", listener, _SEND, _ANSWER.pack(identity, 0, 0, _CONTINUE))
