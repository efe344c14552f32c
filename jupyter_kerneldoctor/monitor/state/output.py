"""This module keeps the end of a kernel's output, with the time of each piece."""

import codecs
import collections
import sys
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

KEPT_BYTES = 64 * 1024
_MOST_PIECES = 1024
_ENCODING = "mbcs" if sys.platform == "win32" else "utf-8"  # the code page of a pipe

Piece = tuple[float, bytes]


class Tail:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pieces: collections.deque[Piece] = collections.deque()
        self._size = 0

    def add(self, time: float, data: bytes) -> None:
        with self._lock:
            self._pieces.append((time, data))
            self._size += len(data)
            while self._size > KEPT_BYTES:
                oldest_time, oldest = self._pieces.popleft()
                if rest := oldest[self._size - KEPT_BYTES :]:
                    self._pieces.appendleft((oldest_time, rest))
                self._size -= len(oldest) - len(rest)
            if len(self._pieces) > _MOST_PIECES:
                oldest_time, oldest = self._pieces.popleft()
                self._pieces[0] = (oldest_time, oldest + self._pieces[0][1])

    def pieces(self) -> tuple[Piece, ...]:
        with self._lock:
            return tuple(self._pieces)


@dataclass(frozen=True)
class CapturedStream:
    """A stream is stdout or stderr, as seen both by the probe's tap and in the launch pipe. The
    launch pipe carries start-up, ipykernel's log, a wrapper script's output, and at times an echo
    of the tap."""

    launch: tuple[Piece, ...] = ()
    tap: tuple[Piece, ...] = ()

    def __add__(self, other: "CapturedStream") -> "CapturedStream":
        return CapturedStream(self.launch + other.launch, self.tap + other.tap)

    def text_pieces(self) -> list[tuple[float, str]]:
        launch, tapped, merged = list(self.launch), list(self.tap), Tail()
        for piece in sorted(tapped + _without_echo(launch, tapped), key=lambda piece: piece[0]):
            merged.add(*piece)
        decoder = codecs.getincrementaldecoder(_ENCODING)("replace")
        return [(time, decoder.decode(data)) for time, data in merged.pieces()]


@dataclass(frozen=True)
class CapturedOutput:
    stdout: CapturedStream = field(default_factory=CapturedStream)
    stderr: CapturedStream = field(default_factory=CapturedStream)

    def __add__(self, other: "CapturedOutput") -> "CapturedOutput":
        return CapturedOutput(self.stdout + other.stdout, self.stderr + other.stderr)


def _without_echo(launch: list[Piece], tapped: list[Piece]) -> list[Piece]:
    """Drop what the tap saw too. That happens when a wrapper pipes the output, as through `tee`."""
    if not tapped:
        return launch
    seen = b"".join(data for _, data in tapped)
    seen_lines = set(seen.splitlines(keepends=True))
    tap_was_cut = len(seen) >= KEPT_BYTES
    own = [] if tap_was_cut else [piece for piece in launch if piece[0] < tapped[0][0]]
    later = [piece for piece in launch if piece[0] >= tapped[0][0]]
    echo_found = False
    for time, line in _lines(later):
        if line in seen_lines or (not line.endswith(b"\n") and line in seen):
            if tap_was_cut and not echo_found:
                own.clear()  # What came before echoes output that the tap no longer holds.
            echo_found = True
        else:
            own.append((time, line))
    return own


def _lines(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Yield each line with the time at which it began."""
    started, line = 0.0, b""
    for time, data in pieces:
        for part in data.splitlines(keepends=True):
            started, line = started if line else time, line + part
            if line.endswith((b"\n", b"\r")):
                yield started, line
                line = b""
    if line:
        yield started, line
