"""This module writes a save in forks, which any object may crash or hang.

The process that waits for such a fork still has the state from before it. So it cuts the files back
to that moment, and forks again without the object that was being read. A fork that has worked for a
while forks in turn, so that a crash never costs much of the work.
"""

from __future__ import annotations

import contextlib
import functools
import math
import os
import signal
from time import monotonic
from typing import Any, Callable

from .confining import confine
from .contents import Contents
from .errors import Unsavable
from .index import END
from .output import Discarded
from .writing import IS_OVER, POSITION, SILENT_AGAIN_SECONDS, WORKER, Writer

_FIRST_TURN_SECONDS = 1
_MOST_LOST_FORKS = 500
_LOSSES: dict[int, str] = {signal.SIGALRM: "hang", signal.SIGKILL: "killed"}


class ForkWriter(Writer):
    def __init__(
        self,
        given: list[Any],
        contents: Contents,
        descriptors: list[int],
        plan: dict[str, Any],
        fork: Callable[[Callable[[], None]], int],
    ) -> None:
        """`fork` runs a function in a child process."""
        super().__init__(given, contents, descriptors, plan, signal.alarm)
        self._fork = fork

    def run(self, running: dict[str, Any]) -> None:
        confine(self._plan)
        with contextlib.suppress(Unsavable):
            self._write_header(running)
            self._supervise(0, _FIRST_TURN_SECONDS)

    def count_merge(self, link: int) -> None:
        signal.alarm(SILENT_AGAIN_SECONDS)
        rows = self._contents.merge_rows()
        if rows:
            os.write(link, b"%d" % rows)

    def _supervise(self, start: int, seconds: float) -> None:
        before, progress = self._output.position, self._progress
        for _ in range(_MOST_LOST_FORKS):
            worker = self._fork(functools.partial(self._work, start, seconds))
            if worker < 0:  # The system has no process to spare.
                return self._work(start, math.inf)
            status = os.waitpid(worker, 0)[1]
            # If that one had a fork of its own, it may still be writing.
            if progress[IS_OVER] or progress[WORKER] != worker:
                return
            self._output.go_back_to(before)
            self._note_loss(_LOSSES.get(os.WTERMSIG(status), "crash"))

    def _work(self, start: int, seconds: float) -> None:
        progress, deadline = self._progress, monotonic() + seconds
        progress[POSITION], progress[WORKER] = start, os.getpid()
        with contextlib.suppress(Discarded, Unsavable):  # The index itself can grow no more.
            for position in range(start, len(self._entries)):
                if monotonic() > deadline:
                    return self._supervise(position, 2 * seconds)
                self._save(position)
            self._output.add_line(END)
        progress[IS_OVER] = True
