"""These functions read files that may be missing, unreadable, huge or not files at all."""

import contextlib
import itertools
import os
import stat
import time
from collections.abc import Iterable

MAX_FILE_BYTES = 32 * 1024 * 1024
PIECE_BYTES = 32 * 1024
MAX_FOLDER_ENTRIES = 20_000
MAX_SEARCH_SECONDS = 5.0


def read_bytes(path: str, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        status = os.stat(path)
        # Opening a named pipe would wait for ever.
        if not stat.S_ISREG(status.st_mode):
            return b""
        with open(path, "rb") as file:
            # Files in /proc claim to be empty.
            return file.read(min(limit, status.st_size or limit))
    except (OSError, ValueError):
        return b""


def read_text(path: str, limit: int = MAX_FILE_BYTES) -> str:
    return read_bytes(path, limit).decode("utf-8", "surrogateescape")


def words_in(path: str, words: Iterable[str], limit: int = MAX_FILE_BYTES) -> set[str]:
    """Return the words that are in a file. It is read in pieces, as glibc keeps large
    allocations."""
    wanted = {word.encode("utf-8", "surrogateescape"): word for word in words}
    found: set[str] = set()
    overlap, text = max(map(len, wanted), default=0), b""
    if wanted and os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            while len(found) < len(wanted) and (
                piece := file.read(min(PIECE_BYTES, limit - file.tell()))
            ):
                text = text[-overlap:] + piece
                found.update(word for spelling, word in wanted.items() if spelling in text)
    return found


def modified(path: str) -> float:
    try:
        return os.stat(path).st_mtime
    except (OSError, ValueError):
        return 0


def has_content(path: str) -> bool:
    return bool(read_bytes(path, 1))


def holds(path: str, word: str, limit: int) -> bool:
    """Return whether `word` is in the first `limit` bytes of a file."""
    return bool(words_in(path, [word], limit))


def names_in(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entry.name for entry in itertools.islice(entries, MAX_FOLDER_ENTRIES))
    except (OSError, ValueError):
        return []


def real(path: str) -> str:
    try:
        return os.path.realpath(path)
    except (OSError, ValueError):
        return path


def ancestors(path: str) -> list[str]:
    """Return the folders above `path`, with the nearest first."""
    folders = []
    while (parent := os.path.dirname(path)) not in (path, ""):
        folders.append(path := parent)
    return folders


class Budget:
    """This class ends a search on a slow disk with what it has found so far."""

    def __init__(self, seconds: float = MAX_SEARCH_SECONDS) -> None:
        self._deadline = time.monotonic() + seconds

    @property
    def spent(self) -> bool:
        return time.monotonic() > self._deadline
