"""This module makes the forks that save a kernel's variables. It runs on the probe's thread."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from socket import socket, socketpair
from typing import Callable

from . import isolation
from .channel import Channel
from .forker import Forker
from .kernel_fork import KernelFork
from .kernel_save import Kernel
from .malloc_locks import heap_of_this_thread, unlock_arenas
from .protocol import FORK_REFUSED
from .quiet_fork import QuietFork

_READY_SECONDS = (1, 2, 3)  # Together they are shorter than a hold without progress.


class Forks:
    def __init__(self, kernel: Kernel, channel: Channel) -> None:
        self._kernel, self._channel = kernel, channel
        self._pids: list[int] = []
        self._forker, self._heap = Forker(), 0
        self.quiet = QuietFork(channel.memory, functools.partial(self._live_tied, is_dying=False))

    def prepare_thread(self, may_take_signal: bool) -> None:
        """Call this while the allocator is still well."""
        self._heap = heap_of_this_thread()
        if sys.platform == "linux":
            self.quiet.arm(may_take_signal)

    def fork_tied(self, link: int, lifeline: int, is_dying: bool) -> None:
        try:
            if self._fork(functools.partial(self._live_tied, link, lifeline, is_dying)):
                isolation.tie_to(lifeline, self._pids[-1])
            else:
                with contextlib.suppress(OSError):
                    os.write(link, FORK_REFUSED)
        finally:
            os.close(link)
            os.close(lifeline)

    def fork_untied(self, link: int, is_dying: bool) -> bool:
        """A fork can hang at once on a lock that another thread had. With no lifeline, the monitor
        cannot end it, so we do, and try again."""
        for seconds in _READY_SECONDS if isolation.CAN_SKIP_HANDLERS else ():
            ours, theirs = socketpair()
            with ours, theirs:
                if not self._fork(functools.partial(self._live_untied, link, theirs, is_dying)):
                    return False
                ours.settimeout(seconds)
                with contextlib.suppress(OSError):
                    return bool(ours.recv(1))
                isolation.end(self._pids.pop())
        return False

    def end_all(self) -> None:
        """End the forks, so that a kernel which lives on finds no child of ours among its own."""
        while self._pids:
            isolation.end(self._pids.pop())

    def _fork(self, child: Callable[[], None]) -> bool:
        pid = self._forker.fork(child)
        self._pids += [pid] if pid > 0 else []
        return pid > 0

    def _live_tied(self, link: int, lifeline: int, is_dying: bool) -> None:
        isolation.tie_to(lifeline, os.getpid())
        self._isolate((link, lifeline), is_dying)
        KernelFork(self._kernel, socket(fileno=link)).live()

    def _live_untied(self, link: int, parent: socket, is_dying: bool) -> None:
        self._isolate((link, parent.fileno()), is_dying)
        parent.sendall(b".")
        parent.recv(1)  # It hangs up once it has chosen this fork, and the link is ours alone.
        KernelFork(self._kernel, socket(fileno=link)).live()

    def _isolate(self, kept: tuple[int, ...], is_dying: bool) -> None:
        if is_dying and self._heap:
            unlock_arenas(self._heap)
        self._channel.open = False
        isolation.isolate(kept, is_dying)
