"""In a rescue, a fork of one kernel saves its variables, and a later kernel restores them."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from types import FrameType
from typing import Any, Callable

from . import isolation
from .changes import Changes
from .channel import Channel
from .forker import Forker
from .kernel_fork import KernelFork
from .malloc_locks import heap_of_this_thread, unlock_arenas
from .observed_function import observed
from .protocol import FORK_REFUSED
from .quiet_fork import QuietFork
from .restores import Restores
from .spared_finalizers import SparedFinalizers

_MOST_PASSWORDS = 100


class Rescue:
    def __init__(
        self,
        shell: Any,
        channel: Channel,
        changes: Changes,
        innermost_frame: Callable[[], FrameType | None],
    ) -> None:
        self._shell, self._channel, self._changes = shell, channel, changes
        self._innermost_frame = innermost_frame
        self._forks: list[int] = []
        self._forker, self._heap = Forker(), 0
        self._typed: list[str] = []
        self.quiet_fork = QuietFork(
            channel.memory, functools.partial(self._live_in_fork, is_dying=False)
        )
        self.restores, self.finalizers = Restores(shell, channel, changes), SparedFinalizers(shell)
        kind = type(shell.kernel)  # Its method takes the place of the standard one, in each cell.
        kind.getpass = observed(kind.getpass, after=self._on_password)

    def prepare_thread(self, may_take_signal: bool) -> None:
        """Call this on the probe's thread, while the allocator is still well."""
        self._heap = heap_of_this_thread()
        if sys.platform == "linux":
            self.quiet_fork.arm(may_take_signal)

    def fork(self, link: int, lifeline: int, is_dying: bool) -> None:
        """This runs on the probe's thread."""
        try:
            pid = self._forker.fork(functools.partial(self._live_in_fork, link, lifeline, is_dying))
            if pid > 0:
                self._forks.append(pid)
                isolation.tie_to(lifeline, pid)
            else:
                with contextlib.suppress(OSError):
                    os.write(link, FORK_REFUSED)
        finally:
            os.close(link)
            os.close(lifeline)

    def end_forks(self) -> None:
        """End the forks, so that a kernel which lives on finds no child of ours among its own."""
        while self._forks:
            isolation.end(self._forks.pop())

    def _live_in_fork(self, link: int, lifeline: int, is_dying: bool) -> None:
        isolation.tie_to(lifeline, os.getpid())
        if is_dying and self._heap:
            unlock_arenas(self._heap)
        self._channel.open = False
        fork = KernelFork(self._shell, self._changes, self._typed, self._innermost_frame, link)
        fork.live(lifeline, is_dying)

    def _on_password(self, typed: object, *_: object) -> None:
        if type(typed) is str and typed not in self._typed:
            self._typed[:] = [*self._typed, typed][-_MOST_PASSWORDS:]
