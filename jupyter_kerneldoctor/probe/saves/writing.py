"""This module writes a whole save, in forks that any object may crash or hang.

The process that waits for such a fork still has the state from before it. So it cuts the files back
to that moment, and forks again without the object that was being read. A fork that has worked for a
while forks in turn, so that a crash never costs much of the work.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import math
import mmap
import os
import signal
import sys
from time import monotonic
from typing import Any, Callable

from . import surroundings
from .confining import confine
from .errors import Unsavable
from .index import END
from .output import Discarded, Output
from .passwords import Passwords
from .saving import VariableSaver
from .sharing import Shared

_READING, _POSITION, _WORKER, _IS_OVER = range(4)  # in the memory that the forks share
_ROLES = ("module", "code", "data")
_SILENT_SECONDS, _SILENT_AGAIN_SECONDS = 10, 2
_SLOWEST_BYTES_A_SECOND = 20 << 20
_FIRST_TURN_SECONDS = 1
_MOST_TRIES, _MOST_LOST_FORKS = 4, 500
_RECURSION_LIMIT = 5000


class Writer:
    def __init__(
        self,
        given: list[Any],
        variables: list[dict[str, Any]],
        typed: list[str],
        descriptors: list[int],
        plan: dict[str, Any],
        fork: Callable[[Callable[[], None]], int],
    ) -> None:
        """`typed` is what `getpass` has returned. `fork` runs a function in a child process."""
        last = set(plan["last"])
        self._variables = sorted(
            variables,
            key=lambda each: (_ROLES.index(each["role"]), each["name"] in last, each["size"]),
        )
        self._plan, self._fork, self._passwords = plan, fork, Passwords(typed)
        self._output = Output(descriptors[0], descriptors[1], plan)
        self._progress = memoryview(mmap.mmap(-1, mmap.PAGESIZE)).cast("Q")
        owners = collections.Counter(each.pop("owner") for each in variables)
        with_views = {owner for owner, count in owners.items() if count > 1}
        shared = Shared(given, with_views, self._passwords, self._progress[_READING:])
        self._saver = VariableSaver(self._output, shared)
        self._untouchable: dict[int, dict[int, str]] = {}  # by a variable's position
        self._given_up: dict[int, str] = {}
        self._silent_types: set[str] = set()

    def run(self, shell: Any, at_start: dict[str, Any]) -> None:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
        told = surroundings.describe(shell, at_start, self._passwords, self._plan["with_source"])
        header = {
            "variables": self._variables,
            "surroundings": told,
            "has_numpy": "numpy" in sys.modules,
        }
        confine(self._plan)
        with contextlib.suppress(Unsavable):
            self._output.add_line(header)
            self._supervise(0, _FIRST_TURN_SECONDS)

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
        elif reading in known or len(known) + 1 == _MOST_TRIES:
            self._given_up[position] = why
        known[reading] = why
        if why == "hang":
            self._silent_types.add(self._variables[position]["type"])

    def _work(self, start: int, seconds: float) -> None:
        progress, deadline = self._progress, monotonic() + seconds
        progress[_POSITION], progress[_WORKER] = start, os.getpid()
        with contextlib.suppress(Discarded, Unsavable):  # The index itself can grow no more.
            for position in range(start, len(self._variables)):
                if monotonic() > deadline:
                    return self._supervise(position, 2 * seconds)
                progress[_POSITION] = position
                self._save(position)
            self._output.add_line(END)
        progress[_IS_OVER] = True

    def _save(self, position: int) -> None:
        variable = self._variables[position]
        seconds = _SILENT_SECONDS + variable["size"] // _SLOWEST_BYTES_A_SECOND
        if variable["type"] in self._silent_types and position not in self._untouchable:
            seconds += _SILENT_AGAIN_SECONDS - _SILENT_SECONDS
        failure: dict[str, Any] | None = {"why": self._given_up.get(position)}
        if position not in self._given_up:
            untouchable = self._untouchable.get(position, {})
            failure = self._saver.save(variable["name"], untouchable, seconds)
        if failure:
            self._output.add_line({"name": variable["name"], **failure})
