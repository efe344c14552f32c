"""This module writes a whole save, in forks that any object may crash or hang.

The process that waits for such a fork still has the state from before it. So it cuts the files back
to that moment, and forks again without the object that was being read. A fork that has worked for a
while forks in turn, so that a crash never costs much of the work.
"""

from __future__ import annotations

import contextlib
import functools
import math
import mmap
import os
import signal
import sys
from time import monotonic
from typing import Any, Callable

from .confining import confine
from .contents import Contents
from .errors import Unsavable
from .gaps import Failure
from .index import END
from .output import Discarded, Output
from .saving import VariableSaver
from .sharing import Shared

_READING, _POSITION, _WORKER, _IS_OVER = range(4)  # in the memory that the forks share
_SILENT_SECONDS, _SILENT_AGAIN_SECONDS = 10, 2
_SLOWEST_BYTES_A_SECOND = 20 << 20
_FIRST_TURN_SECONDS = 1
_MOST_TRIES, _MOST_LOST_FORKS = 4, 500
_RECURSION_LIMIT = 5000


class Writer:
    def __init__(
        self,
        given: list[Any],
        contents: Contents,
        descriptors: list[int],
        plan: dict[str, Any],
        fork: Callable[[Callable[[], None]], int],
    ) -> None:
        """`fork` runs a function in a child process."""
        self._contents, self._entries, self._plan, self._fork = (
            contents,
            contents.entries,
            plan,
            fork,
        )
        self._output = Output(descriptors[0], descriptors[1], plan)
        self._progress = memoryview(mmap.mmap(-1, mmap.PAGESIZE)).cast("Q")
        self._saver = VariableSaver(
            self._output, Shared(given, contents, self._progress[_READING:])
        )
        self._untouchable: dict[int, dict[int, str]] = {}  # by an entry's position
        self._given_up: dict[int, str] = {}
        self._silent_types: set[str] = set()

    def run(self, running: dict[str, Any]) -> None:
        """`running` has the `line` that the cell had reached, and the `name` of its locals."""
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
        confine(self._plan)
        with contextlib.suppress(Unsavable):
            self._output.add_line({**self._contents.header(), "running": running})
            self._supervise(0, _FIRST_TURN_SECONDS)

    def count_merge(self, link: int) -> None:
        signal.alarm(_SILENT_AGAIN_SECONDS)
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
            if progress[_IS_OVER] or progress[_WORKER] != worker:
                return
            self._output.go_back_to(before)
            self._note_loss(os.WTERMSIG(status), progress[_POSITION], progress[_READING])

    def _note_loss(self, number: int, position: int, reading: int) -> None:
        why = "hang" if number == signal.SIGALRM else "crash"
        known = self._untouchable.setdefault(position, {})
        if number == signal.SIGKILL:
            self._given_up[position] = "killed"
        elif not reading or reading in known or len(known) + 1 == _MOST_TRIES:
            self._given_up[position] = why
        known[reading] = why
        if why == "hang":
            self._silent_types.add(self._entries[position]["type"])

    def _work(self, start: int, seconds: float) -> None:
        progress, deadline = self._progress, monotonic() + seconds
        progress[_POSITION], progress[_WORKER] = start, os.getpid()
        with contextlib.suppress(Discarded, Unsavable):  # The index itself can grow no more.
            for position in range(start, len(self._entries)):
                if monotonic() > deadline:
                    return self._supervise(position, 2 * seconds)
                progress[_POSITION] = position
                self._save(position)
            self._output.add_line(END)
        progress[_IS_OVER] = True

    def _save(self, position: int) -> None:
        name, failure = self._entries[position]["name"], {"why": self._given_up.get(position)}
        found = failure if position in self._given_up else self._try_to_save(position)
        if found:
            self._output.add_line({"name": name, **found})

    def _try_to_save(self, position: int) -> Failure | None:
        entry = self._entries[position]
        seconds = _SILENT_SECONDS + entry["size"] // _SLOWEST_BYTES_A_SECOND
        if entry["type"] in self._silent_types and position not in self._untouchable:
            seconds += _SILENT_AGAIN_SECONDS - _SILENT_SECONDS
        self._progress[_READING] = 0
        signal.alarm(_SILENT_AGAIN_SECONDS)  # A library's state may be behind a lock.
        try:
            value = self._contents.read(entry["name"])
        except Unsavable as reason:
            return {"why": reason.args[0]}
        return self._saver.save(entry["name"], value, self._untouchable.get(position, {}), seconds)
