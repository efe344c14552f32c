"""This module records which cells a kernel has run, and which are running."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

from ...model import PythonFrame
from ...system.linux.threads import Thread

HISTORY_CHARACTERS = 256_000
_MOST_RUNS = 2000
_MOST_FILES = 20
_RESTORE = re.compile(r"^([ \t]*)%restore\b", re.MULTILINE)
_CLOCK_TICK_SECONDS = 0.011


class Request(NamedTuple):
    """A client matches output to its cell by these two fields of the `execute_request`."""

    msg_id: str
    session: str


@dataclass(frozen=True, slots=True)
class Run:
    start: float
    source: str
    execution_count: int | None = None
    id: str | None = None
    cut: bool = False
    thread: int | None = None  # subshells run cells side by side, each on a thread of its own
    newest_thread: int = 0  # the system's last id as the cell began
    number: int = 0  # its place in this life
    end: float | None = None
    failed: bool = False
    interrupted: bool = False
    raised_at: tuple[PythonFrame, ...] = ()  # the top-level code that an exception passed through
    stopped_at: int | None = None  # in place of that, for a cell of an earlier life
    memory_before: int | None = None
    memory_after: int | None = None
    # The files that its code was compiled as, each with the number of lines above that code.
    files: tuple[tuple[str, int], ...] = ()
    request: Request | None = None

    def with_file(self, file: str | None, code: str) -> "Run":
        """Note a file that `code` was compiled as. `code` is the cell, or the body of its magic.
        IPython drops leading blank lines."""
        position = self.source.find(code.strip())
        if not file or position < 0 or len(self.files) >= _MOST_FILES:
            return self
        return replace(self, files=(*self.files, (file, self.source.count("\n", 0, position))))

    @property
    def growth(self) -> int | None:
        if self.memory_before is None or self.memory_after is None:
            return None
        return self.memory_after - self.memory_before


class CellLog:
    def __init__(self) -> None:
        self._runs: dict[int, Run] = {}  # by number, oldest first
        self.running: dict[int | None, Run] = {}  # by thread
        self.last: Run | None = None
        self.dropped = 0
        self._characters = self._started = 0
        self._has_counted_cell = False

    def start(self, run: Run, missed: int = 0) -> None:
        for thread in list(self.running) if missed else [run.thread]:
            self.finish(thread, run.start)
        self._started += 1
        self.dropped += missed
        run = replace(run, number=self._started)
        self._runs[run.number] = self.running[run.thread] = self.last = run
        self._characters += len(run.source)
        if run.execution_count is not None and not self._has_counted_cell:
            self._has_counted_cell = True
            for earlier in self.runs():
                self._forget_if_hidden(earlier)
        while len(self._runs) > _MOST_RUNS or self._characters > HISTORY_CHARACTERS:
            self._characters -= len(self._runs.pop(next(iter(self._runs))).source)
            self.dropped += 1

    def add_file(self, thread: int | None, file: str | None, code: str) -> None:
        if run := self.running.get(thread):
            self.running[thread] = self._store(run.with_file(file, code))

    def finish(
        self,
        thread: int | None,
        time: float,
        memory: int | None = None,
        failed: bool = False,
        interrupted: bool = False,
        raised_at: tuple[PythonFrame, ...] = (),
    ) -> Run | None:
        if (run := self.running.pop(thread, None)) is None:
            return None
        run = replace(run, end=time, memory_after=memory, failed=failed, interrupted=interrupted)
        run = self._store(replace(run, raised_at=raised_at) if raised_at else run)
        self._forget_if_hidden(run)
        return run

    def runs(self) -> tuple[Run, ...]:
        return tuple(self._runs.values())

    @property
    def current(self) -> Run | None:
        return next(reversed(self.running.values()), None)

    def _forget_if_hidden(self, run: Run) -> None:
        """An editor runs code of its own, as for completions, and keeps it out of IPython's
        history. Some clients keep every cell out, and then those are all that we have."""
        is_hidden = self._has_counted_cell and run.execution_count is None and run.id is None
        if is_hidden and run.end is not None and run.number in self._runs:
            self._characters -= len(self._runs.pop(run.number).source)

    def _store(self, run: Run) -> Run:
        if run.number in self._runs:
            self._runs[run.number] = run
        if run.number == self._started:
            self.last = run
        return run


def latest_runs(runs: Iterable[Run]) -> tuple[Run, ...]:
    """Return the runs in order, each once, and only as many as a history keeps."""
    ordered = sorted({run.start: run for run in runs}.values(), key=lambda run: run.start)
    sizes = accumulate(len(run.source) for run in reversed(ordered[-_MOST_RUNS:]))
    return tuple(ordered[len(ordered) - sum(size <= HISTORY_CHARACTERS for size in sizes) :])


def without_restores(source: str) -> str:
    """A history that has the old kernel's cells needs no `%restore`, which a script cannot run."""
    return _RESTORE.sub(r"\1pass  # %restore", source)


def was_born_in(run: Run, thread: Thread) -> bool:
    """Return whether a thread started after the cell did. Ids can wrap, so they only break ties."""
    if abs(thread.born - run.start) > _CLOCK_TICK_SECONDS:
        return thread.born > run.start
    return thread.id > run.newest_thread
