"""This module makes the forks that save a kernel's variables. It runs on the probe's thread."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from socket import socket

from . import isolation
from .channel import Channel
from .forker import Forker
from .kernel_fork import KernelFork
from .kernel_save import Kernel
from .malloc_locks import heap_of_this_thread, unlock_arenas
from .protocol import FORK_REFUSED
from .quiet_fork import QuietFork


class Forks:
    def __init__(self, kernel: Kernel, channel: Channel) -> None:
        self._kernel, self._channel = kernel, channel
        self._pids: list[int] = []
        self._forker, self._heap = Forker(), 0
        self.quiet = QuietFork(channel.memory, functools.partial(self._live, is_dying=False))

    def prepare_thread(self, may_take_signal: bool) -> None:
        """Call this while the allocator is still well."""
        self._heap = heap_of_this_thread()
        if sys.platform == "linux":
            self.quiet.arm(may_take_signal)

    def fork_tied(self, link: int, lifeline: int, is_dying: bool) -> None:
        try:
            if self._fork(link, lifeline, is_dying):
                isolation.tie_to(lifeline, self._pids[-1])
            else:
                with contextlib.suppress(OSError):
                    os.write(link, FORK_REFUSED)
        finally:
            os.close(link)
            os.close(lifeline)

    def fork_untied(self, link: int, is_dying: bool) -> bool:
        return isolation.CAN_SKIP_HANDLERS and self._fork(link, None, is_dying)

    def end_all(self) -> None:
        """End the forks, so that a kernel which lives on finds no child of ours among its own."""
        while self._pids:
            isolation.end(self._pids.pop())

    def _fork(self, link: int, lifeline: int | None, is_dying: bool) -> bool:
        pid = self._forker.fork(functools.partial(self._live, link, lifeline, is_dying))
        self._pids += [pid] if pid > 0 else []
        return pid > 0

    def _live(self, link: int, lifeline: int | None, is_dying: bool) -> None:
        if lifeline is None:
            isolation.end_if_stuck()
        else:
            isolation.tie_to(lifeline, os.getpid())
        if is_dying and self._heap:
            unlock_arenas(self._heap)
        self._channel.open = False
        isolation.isolate((link,) if lifeline is None else (link, lifeline), is_dying)
        KernelFork(self._kernel, socket(fileno=link)).live()
