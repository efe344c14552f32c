"""The sender and the new kernel exchange lines of JSON, with raw bytes between them."""

from __future__ import annotations

import json
import socket
from typing import Any


class SenderLost(BaseException):
    """The sender has gone. An object being rebuilt might catch an Exception, so this is not one."""

    def __init__(self, is_silent: bool) -> None:
        self.is_silent = is_silent


class Wire:
    def __init__(self, link: socket.socket) -> None:
        self.link, self._file = link, link.makefile("rb")

    def send(self, **message: object) -> None:
        self.send_bytes(json.dumps(message).encode() + b"\n")

    def send_bytes(self, data: Any) -> None:
        self._attempt(self.link.sendall, data)

    def receive(self) -> Any:
        line = self._attempt(self._file.readline)
        if not line.endswith(b"\n"):
            raise SenderLost(is_silent=False)
        return json.loads(line)

    def receive_into(self, buffer: Any) -> None:
        if self._attempt(self._file.readinto, buffer) < len(buffer):
            raise SenderLost(is_silent=False)

    def close(self) -> None:
        self._file.close()
        self.link.close()

    @staticmethod
    def _attempt(call: Any, *arguments: object) -> Any:
        try:
            return call(*arguments)
        except OSError as error:
            raise SenderLost(isinstance(error, socket.timeout)) from None
