"""Where no fork can be made, the kernel writes its save itself, while its cell stands still. The
probe's thread never touches a variable. Guarded threads do, since any object may crash or hang."""

from __future__ import annotations

import contextlib
import os
import sys
from socket import socket
from time import monotonic, sleep
from typing import Any, Callable

from .arguments import values_on_line
from .guard import Guard
from .kernel_save import STUCK_SECONDS, Kernel, KernelSave
from .notices import post_notice
from .protocol import SAVING_INSIDE
from .running_functions import users_frames
from .user_namespace import describe
from .variable_sizes import Sizer

_NOTICE_SECONDS, _SENDING_SECONDS = 1, 0.05


class InsideSave(KernelSave):
    def __init__(self, kernel: Kernel, link: socket, guard: Guard) -> None:
        super().__init__(kernel, link)
        self._guard = guard
        self._on_fatal_line: set[int] = set()
        self._notice_at, self._is_notice_shown = monotonic() + _NOTICE_SECONDS, False

    def run(self) -> None:
        with contextlib.suppress(ConnectionError), contextlib.ExitStack() as closing:
            self._link.sendall(SAVING_INSIDE)
            self._if_survivable(self._note_fatal_line)
            variables, plan, descriptors = self._await_plan()
            for each in descriptors:
                closing.callback(os.close, each)
            closing.callback(sys.setrecursionlimit, sys.getrecursionlimit())
            self._save(variables, plan, descriptors)

    def _if_survivable(self, work: Callable[[], None]) -> None:
        self._guard.run(work, STUCK_SECONDS)

    def _within(self, seconds: int, work: Callable[[], None]) -> None:
        self._guard.run(work, seconds)

    def _describe(self, names: list[str], deadline: float) -> list[dict[str, Any]]:
        found = []

        def work() -> None:
            sizer = Sizer()
            for name in names:
                self._guard.alarm(STUCK_SECONDS)
                in_time = monotonic() < deadline
                found.append(describe(name, self._values[name], sizer if in_time else None))

        self._if_survivable(work)
        return found

    def _note_fatal_line(self) -> None:
        kernel = self._kernel
        for frame in users_frames(kernel.innermost_frame(), kernel.shell.user_global_ns):
            self._on_fatal_line.update(id(value) for _, value in values_on_line(frame, True))

    def _save(self, variables: list[Any], plan: dict[str, Any], descriptors: list[int]) -> None:
        suspects = (
            name for name, value in self._values.items() if id(value) in self._on_fatal_line
        )
        plan["last"] = [*plan["last"], *suspects]
        notice = plan["notice"]

        def show_progress() -> None:
            if notice and monotonic() > self._notice_at:
                share = os.fstat(descriptors[1]).st_size / max(plan["size"], 1)
                self._show(notice, notice["saving"].format(f"{min(share, 0.99):.0%}"))

        def make_writer(load: Callable[[str], Any], given: list[Any], contents: Any) -> Any:
            kind = load("thread_writer").ThreadWriter
            return kind(given, contents, descriptors, plan, self._guard, show_progress)

        self._write(variables, plan, (sys.stdout, sys.stderr), make_writer)
        if self._is_notice_shown:
            self._show(notice, notice["saved"])
            sleep(_SENDING_SECONDS)

    def _show(self, notice: dict[str, Any], text: str) -> None:
        is_new = not self._is_notice_shown
        post_notice(self._kernel.shell.kernel, {**notice, "text": text, "is_new": is_new})
        self._notice_at, self._is_notice_shown = monotonic() + _NOTICE_SECONDS, True
