"""A *quiet* fork is one that a kernel which lives on does not notice. No fork handler runs, no
SIGCHLD comes, and `wait` does not see the child. It works only on Linux.

The monitor permits one fork in shared memory, and then asks the probe's thread or sends a signal.
Whichever comes first takes the permission, and writes the child's pid beside it.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import select
import socket
from typing import Callable

from .channel import receive_bytes
from .fork_code import ForkCode
from .forker import Forker
from .protocol import FORK_NAME, FORK_SIGNAL, FORK_SLOTS, FORK_SLOTS_AT
from .signals import Action, get_actions, set_actions

_RESTART_SYSTEM_CALLS = 0x10000000
_ONLY_QUIET_CHILDREN = -0x80000000  # __WCLONE


class QuietFork:
    def __init__(self, memory: memoryview, live: Callable[[int, int], None]) -> None:
        """`live` runs in the child, with the link and the lifeline that the monitor sends it."""
        self._slots = memory[FORK_SLOTS_AT : FORK_SLOTS_AT + FORK_SLOTS.size].cast("i")
        self._live, self._forker = live, Forker()
        self._line, self.monitors_end = (each.detach() for each in socket.socketpair())
        self._code: ForkCode | None = None

    def arm(self, may_take_signal: bool) -> None:
        slots = ctypes.addressof(ctypes.c_char.from_buffer(self._slots))
        with contextlib.suppress(MemoryError):  # A policy may forbid executable memory.
            self._code = ForkCode(slots, self._in_child)
        is_free = may_take_signal and not get_actions([FORK_SIGNAL])[FORK_SIGNAL].handler
        if self._code and self._code.address and is_free:
            set_actions({FORK_SIGNAL: Action(self._code.address, flags=_RESTART_SYSTEM_CALLS)})
            FORK_SLOTS.pack_into(self._slots.cast("B"), 0, 0, 0, True)

    def fork(self) -> None:
        if self._code and self._code.address:
            ctypes.PYFUNCTYPE(None)(self._code.address)()
        elif self._slots[0]:
            self._slots[0] = 0
            self._slots[1] = self._forker.fork(self._in_child, is_quiet=True)

    def reap(self) -> None:
        with contextlib.suppress(OSError):
            flags = os.WEXITED | os.WNOHANG | _ONLY_QUIET_CHILDREN
            while True:
                ended = os.waitid(os.P_ALL, 0, flags | os.WNOWAIT)
                if not ended:
                    return
                with open(f"/proc/{ended.si_pid}/comm") as name:
                    if name.read().strip() != FORK_NAME:
                        return
                os.waitid(os.P_PID, ended.si_pid, flags)

    def _in_child(self) -> None:
        try:
            gc.disable()  # It would run the user's finalizers.
            line = socket.socket(fileno=self._line)
            while True:
                link, lifeline = receive_bytes(line)[1]
                if not _has_hung_up(link):  # as that of an earlier fork has, which never began
                    line.detach()
                    return self._live(link, lifeline)
        finally:
            os._exit(0)


def _has_hung_up(link: int) -> bool:
    polling = select.poll()
    polling.register(link, select.POLLHUP)
    return bool(polling.poll(0))
