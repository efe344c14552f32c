"""This module runs a restore on the cells' thread, for `%restore` or for the server. The monitor
chooses the save and words the result. No value passes through it."""

from __future__ import annotations

import contextlib
import json
import os
from queue import Empty, SimpleQueue
from socket import close as close_socket
from socket import socket
from time import monotonic
from typing import Any

from .changes import Changes
from .channel import EventChannel, receive_with_descriptors
from .magic import add_restore_magic, usage_error
from .protocol import RESTORE_MESSAGE, EventName
from .saves_loader import saves_modules

_LINK_SECONDS, _MAGIC_SECONDS = 5, 30
_PROGRESS_SECONDS = 1
_NO_MONITOR = "Kernel Doctor is not watching this kernel any more. Restart it, and try again."


class Restores:
    def __init__(self, shell: Any, channel: EventChannel, changes: Changes) -> None:
        self._shell, self._channel, self._changes = shell, channel, changes
        self.links_for_server: SimpleQueue[int] = SimpleQueue()
        self.links_for_magic: SimpleQueue[int] = SimpleQueue()
        self._earlier: dict[str, Any] = {}  # by save
        shell.kernel.shell_handlers[RESTORE_MESSAGE] = channel.contained(self._on_message)
        add_restore_magic(shell, self._on_magic)

    def _on_message(self, stream: object, identities: object, message: object) -> None:
        with contextlib.suppress(Empty, KeyboardInterrupt):
            links, unseen = self.links_for_server, _Progress(is_shown=False)
            while self._restore(links.get(True, _LINK_SECONDS), unseen) is None:
                pass  # The server had given up on that one.

    def _on_magic(self, asked: dict[str, Any]) -> None:
        while not self.links_for_magic.empty():
            close_socket(self.links_for_magic.get())
        outcome, progress = None, _Progress(is_shown=True)
        self._channel.send(EventName.RESTORE_ASKED, **asked)
        with contextlib.suppress(Empty):
            link = self.links_for_magic.get(self._channel.open, _MAGIC_SECONDS)
            outcome = self._restore(link, progress)
        progress.clear()
        if not outcome or "error" in outcome:
            raise usage_error(outcome["error"] if outcome else _NO_MONITOR)
        print(outcome["text"])
        if outcome["was_interrupted"]:
            raise KeyboardInterrupt  # so that the cells after it do not run

    def _restore(self, descriptor: int, progress: _Progress) -> dict[str, Any] | None:
        """Return the monitor's last word, or None if it has hung up."""
        with contextlib.suppress(ConnectionError), socket(fileno=descriptor) as link:
            link.setblocking(True)
            while True:
                _report(link, waiting=True)
                request, descriptors = receive_with_descriptors(link)
                if "progress" not in request:
                    break
                progress.show(request["progress"])
            if "error" in request:
                return dict(request)
            try:
                _report(link, **self._load(link, request, descriptors, progress))
            finally:
                for each in descriptors:
                    os.close(each)
            return dict(receive_with_descriptors(link)[0])
        return None

    def _load(
        self, link: socket, request: dict[str, Any], descriptors: list[int], progress: _Progress
    ) -> dict[str, Any]:
        def announce(name: str) -> None:
            with contextlib.suppress(OSError):  # The variables are worth more than the report.
                _report(link, name=name)
            progress.show(f"Restoring {name.rpartition(': ')[2][:50]}...")

        with saves_modules(request["cloudpickle"]) as load:
            earlier = self._earlier.setdefault(request["save"], load("earlier").EarlierRestores())
            restorer = load("restoring").Restorer(
                self._shell, self._changes, request, descriptors, earlier, announce
            )
            return dict(restorer.run())


class _Progress:
    """This rewrites one line in the cell, once a restore has taken a while."""

    def __init__(self, is_shown: bool) -> None:
        self._is_shown, self._shown_at, self._width = is_shown, monotonic(), 0

    def show(self, text: str) -> None:
        if self._is_shown and monotonic() - self._shown_at > _PROGRESS_SECONDS:
            self._shown_at, self._width = monotonic(), max(self._width, len(text))
            print(f"\r{text:{self._width}}", end="", flush=True)

    def clear(self) -> None:
        if self._width:
            print(f"\r{'':{self._width}}\r", end="", flush=True)


def _report(link: socket, **news: object) -> None:
    link.sendall(json.dumps(news).encode() + b"\n")
