"""This module writes a whole save, one value after the other. Any object may crash or hang whatever
reads it. A subclass sees to it that the writing then goes on, without that object."""

from __future__ import annotations

import abc
import mmap
import sys
from typing import Any, Callable

from .contents import Contents
from .errors import Unsavable
from .gaps import Failure
from .output import Output
from .saving import VariableSaver
from .sharing import Shared

READING, POSITION, WORKER, IS_OVER = range(4)  # in `_progress`, which forks share
SILENT_SECONDS, SILENT_AGAIN_SECONDS = 10, 2
_SLOWEST_BYTES_A_SECOND = 20 << 20
_MOST_TRIES = 4
_RECURSION_LIMIT = 5000


class Writer(abc.ABC):
    def __init__(
        self,
        given: list[Any],
        contents: Contents,
        descriptors: list[int],
        plan: dict[str, Any],
        alarm: Callable[[int], object],
    ) -> None:
        """`alarm` gets the seconds in which the work must advance again, or 0 for no limit."""
        self._contents, self._entries, self._plan = contents, contents.entries, plan
        self._output, self._alarm = Output(descriptors[0], descriptors[1], plan), alarm
        self._progress = memoryview(mmap.mmap(-1, mmap.PAGESIZE)).cast("Q")
        self._shared = Shared(given, contents, self._progress[READING:])
        self._saver = VariableSaver(self._output, self._shared, alarm, plan["memory"])
        self._untouchable: dict[int, dict[int, str]] = {}  # by an entry's position
        self._given_up: dict[int, str] = {}
        self._silent_types: set[str] = set()

    @abc.abstractmethod
    def run(self, running: dict[str, Any]) -> None:
        """`running` has the `line` that the cell had reached, and the `name` of its locals."""

    def _write_header(self, running: dict[str, Any]) -> None:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
        self._output.add_line({**self._contents.header(), "running": running})

    def _note_loss(self, why: str) -> None:
        position, reading = self._progress[POSITION], self._progress[READING]
        known = self._untouchable.setdefault(position, {})
        if why == "killed" or not reading or reading in known or len(known) + 1 == _MOST_TRIES:
            self._given_up[position] = why
        known[reading] = why
        if why == "hang":
            self._silent_types.add(self._entries[position]["type"])

    def _save(self, position: int) -> None:
        self._progress[POSITION] = position
        name, failure = self._entries[position]["name"], {"why": self._given_up.get(position)}
        found = failure if position in self._given_up else self._try_to_save(position)
        if found:
            self._output.add_line({"name": name, **found})

    def _try_to_save(self, position: int) -> Failure | None:
        entry = self._entries[position]
        seconds = SILENT_SECONDS + entry["size"] // _SLOWEST_BYTES_A_SECOND
        if entry["type"] in self._silent_types and position not in self._untouchable:
            seconds += SILENT_AGAIN_SECONDS - SILENT_SECONDS
        self._progress[READING] = 0
        self._alarm(SILENT_AGAIN_SECONDS)  # A library's state may be behind a lock.
        try:
            value = self._contents.read(entry["name"])
        except Unsavable as reason:
            return {"why": reason.args[0]}
        return self._saver.save(entry["name"], value, self._untouchable.get(position, {}), seconds)
