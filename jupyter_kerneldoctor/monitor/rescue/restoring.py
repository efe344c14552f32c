"""This module connects a copy to the restarted kernel, and follows the restore. No value passes
through here. Its calls block, so they run in a thread pool."""

import json
import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import zmq
from jupyter_client.manager import KernelManager

from ...containment import contained
from ...incidents import rescue_reasons
from ...model import Cell, Skipped, SourceCell
from ...probe.protocol import ASK_TO_RESTORE, RESTORE_MESSAGE
from ...serial import Json
from ..concurrency.loop import MonitorLoop
from .copy import NoCopy
from .keeper import Kept, Life
from .origins import Origins
from .shell_message import shell_message

_KERNEL_SECONDS = 60
_QUEUE_SECONDS = 30
_LOOK_SECONDS = 0.02
_MOST_FATAL = 3
_LONGEST_REPORT = 64 << 20


@dataclass(frozen=True)
class Restored:
    restored: tuple[str, ...]
    skipped: tuple[Skipped, ...]
    cells: tuple[SourceCell, ...]
    is_whole: bool  # It was not interrupted.


class Restoration:
    def __init__(
        self,
        loop: MonitorLoop,
        context: "zmq.Context[Any]",
        with_source: bool,
        kept: Kept,
        manager: KernelManager,
        latest_life: Callable[[], Life | None],
    ) -> None:
        """`latest_life` may be called only on the monitor's loop."""
        self._loop, self._context, self._with_source = loop, context, with_source
        self._kept, self._manager = kept, manager
        self._latest_life = latest_life
        self._spent_lives = {kept.life_id}
        self._fatal: list[str] = []

    def run(self) -> Restored:
        while True:
            kernel = self._await_kernel()
            self._spent_lives.add(kernel.state.launch.life_id)
            if report := self._follow(kernel):
                return self._outcome(report)
            name = self._kept.progress and self._kept.progress[1]
            was_asked = self._loop.ask(lambda k=kernel: k.state.asked_to_end)  # type: ignore[misc]
            if was_asked.result(_KERNEL_SECONDS) or not name or len(self._fatal) == _MOST_FATAL:
                raise NoCopy(self._kept.dropped_for or rescue_reasons.STOPPED)
            self._fatal.append(name)

    def _await_kernel(self) -> Life:
        def ready() -> Life | None:
            kernel = self._latest_life()
            if kernel is None or kernel.state.is_dying or kernel.state.asked_to_end:
                return None
            state = kernel.state
            if state.launch.life_id == self._kept.life_id:
                raise NoCopy(rescue_reasons.NOT_RESTARTED)
            is_new = state.launch.life_id not in self._spent_lives
            return kernel if is_new and state.ready_at and state.has_probe else None

        deadline = time.monotonic() + _KERNEL_SECONDS
        while not self._kept.dropped_for and time.monotonic() < deadline:
            if kernel := self._loop.ask(ready).result(_KERNEL_SECONDS):
                return kernel
            time.sleep(_LOOK_SECONDS)
        raise NoCopy(self._kept.dropped_for or rescue_reasons.NO_KERNEL)

    def _follow(self, kernel: Life) -> Json | None:
        """Return the last report, or None if the kernel ended first."""
        self._kept.progress = (0, None)
        begun: set[str] = set()
        for report in self._reports(kernel):
            if "restored" in report:
                return report
            begun.add(report["name"])
            self._kept.progress = (len(begun), report["name"])
        return None

    def _reports(self, kernel: Life) -> Iterator[Json]:
        ours, theirs = socket.socketpair()
        with ours, ours.makefile("rb") as lines:
            with theirs:
                self._loop.ask(lambda: self._introduce(kernel, theirs)).result()
            spec = find_spec("cloudpickle")
            assert spec and spec.origin
            folder = str(Path(spec.origin).parent)
            request = {"cloudpickle": folder, "fatal": self._fatal, "last": self._kept.interrupted}
            ours.settimeout(_QUEUE_SECONDS)
            try:
                with shell_message(self._context, self._manager, RESTORE_MESSAGE, request):
                    lines.readline(_LONGEST_REPORT)
                ours.settimeout(None)
                while (line := lines.readline(_LONGEST_REPORT)).endswith(b"\n"):
                    yield json.loads(line)
            except TimeoutError:
                raise NoCopy(rescue_reasons.BUSY) from None
            except ConnectionError:
                return

    def _introduce(self, kernel: Life, reports: socket.socket) -> None:
        """Pass the copy's link to the kernel. This runs on the loop, which alone may close it."""
        if self._kept.dropped_for:
            raise NoCopy(self._kept.dropped_for)
        kernel.ask_probe(ASK_TO_RESTORE, [reports.fileno(), self._kept.copy.link.fileno()])

    def _outcome(self, report: Json) -> Restored:
        kept, ending, restored = self._kept, report["ending"], tuple(report["restored"])
        if ending not in (None, "interrupted"):
            raise NoCopy(kept.dropped_for or rescue_reasons.for_ending(ending))
        skips: dict[str, Json] = report["skipped"]
        if ending and kept.progress:
            kept.interrupted += filter(None, [kept.progress[1]])
            untouched = {each.name for each in kept.copy.variables} - {*restored, *skips}
            skips |= {name: {"why": "interrupted"} for name in sorted(untouched)}
        lost = [name for name in skips if skips[name]["why"] not in rescue_reasons.NEEDS_NO_RERUN]
        makers, cells = self._origins_of(lost)
        skipped = (
            Skipped(name, rescue_reasons.for_skip(skips[name]), makers.get(name)) for name in skips
        )
        return Restored(restored, tuple(skipped), tuple(cells), is_whole=not ending)

    def _origins_of(self, names: list[str]) -> tuple[dict[str, Cell | None], list[SourceCell]]:
        with contained("finding the cells behind missing variables"):
            origins = Origins(self._kept.runs if names else ())
            cells = origins.cells(names, self._with_source)
            return {name: origins.maker(name) for name in names}, cells
        return {}, []
