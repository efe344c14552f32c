"""Windows cannot pass descriptors over a socket. So the monitor copies them into the kernel's
process, and leaves each request in a place of the shared memory. The monitor uses this too."""

from __future__ import annotations

import json
import mmap
import msvcrt
import os
import socket
import sys
from typing import Any, Iterator

assert sys.platform == "win32"

from ..protocol import LETTER_BYTES, LETTERS, LETTERS_AT


class Mailbox:
    """One side only posts, and the other only takes. A place's first byte says that it is full."""

    def __init__(self, memory: mmap.mmap) -> None:
        self._memory, self._count = memory, 0

    @property
    def has_room(self) -> bool:
        return not self._memory[self._next]

    def post(self, request: bytes, passed: list[str | int]) -> None:
        """Each of `passed` is a shared socket in hexadecimal, or the handle of a file."""
        at, self._count = self._next, self._count + 1
        self._memory[at + 1 : at + LETTER_BYTES] = (
            json.dumps(passed).encode().ljust(LETTER_BYTES - 1)
        )
        self._memory[at : at + 1] = request

    def take_all(self) -> Iterator[tuple[bytes, list[int]]]:
        while not self.has_room:
            at, self._count = self._next, self._count + 1
            letter, self._memory[at] = self._memory[at : at + LETTER_BYTES], 0
            try:
                descriptors = list(map(descriptor_of, json.loads(letter[1:])))
            except OSError:  # The monitor has given up on that one.
                continue
            yield letter[:1], descriptors

    @property
    def _next(self) -> int:
        return LETTERS_AT + self._count % LETTERS * LETTER_BYTES


def descriptor_of(passed: Any) -> int:
    if isinstance(passed, int):
        return msvcrt.open_osfhandle(passed, os.O_NOINHERIT)
    link = socket.fromshare(bytes.fromhex(passed))
    link.set_inheritable(False)
    return link.detach()
