"""This module writes a save inside the kernel, on a thread that any object may crash or hang. The
files are then cut back to the last whole value, and a new thread goes on without that object."""

from __future__ import annotations

import contextlib
from typing import Any, Callable

from .contents import Contents
from .errors import Unsavable
from .index import END
from .output import Discarded
from .writing import POSITION, SILENT_SECONDS, Writer

_MOST_LOST_THREADS = 10


class ThreadWriter(Writer):
    def __init__(
        self,
        given: list[Any],
        contents: Contents,
        descriptors: list[int],
        plan: dict[str, Any],
        guard: Any,
        show_progress: Callable[[], None],
    ) -> None:
        """`guard` is the probe's `Guard`."""
        super().__init__(given, contents, descriptors, plan, guard.alarm)
        self._guard, self._show_progress = guard, show_progress

    def run(self, running: dict[str, Any]) -> None:
        with contextlib.suppress(Unsavable):
            if not self._guard.run(lambda: self._write_header(running), SILENT_SECONDS):
                self._save_all()

    def _save_all(self) -> None:
        for _ in range(_MOST_LOST_THREADS):
            self._before = self._output.position, self._shared.next_place
            why = self._guard.run(self._work, SILENT_SECONDS, self._show_progress)
            if why is None:
                return
            self._output.go_back_to(self._before[0])
            self._shared.go_back_to(self._before[1])
            self._note_loss(why)

    def _work(self) -> None:
        with contextlib.suppress(Discarded, Unsavable):  # The index itself can grow no more.
            for position in range(self._progress[POSITION], len(self._entries)):
                self._before = self._output.position, self._shared.next_place
                self._save(position)
            self._output.add_line(END)
