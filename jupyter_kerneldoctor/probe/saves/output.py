"""This module appends to a save's two files, within the room that the save may take."""

from __future__ import annotations

import errno
import json
import os
import shutil
import sys
from typing import Any

from .errors import Unsavable

_STEP_BYTES, _READ_BYTES = 4 << 20, 1 << 20
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Discarded(BaseException):
    """The save has been deleted. The user's code might catch an Exception, so this is not one."""


class Output:
    def __init__(self, index: int, values: int, plan: dict[str, Any]) -> None:
        self._index, self._values = index, values
        self._root = os.path.dirname(os.path.dirname(plan["scratch"]))
        self._most_bytes: int = plan["most_bytes"]
        self._least_free: int = plan["least_free"]
        self._most_cached: int = plan["most_cached"]
        self._index_size = self._checked_until = 0
        # The file may begin with the values of an earlier save, which are not written again.
        self._earlier: dict[str, int] = plan["earlier"]
        self.size = self._cached_from = self._earlier_size = os.fstat(values).st_size
        self._most_bytes += self.size
        self._is_as_earlier, self.value_at, self.value_size = False, 0, 0

    def begin_value(self, name: str) -> None:
        self._is_as_earlier = name in self._earlier
        self.value_at, self.value_size = self._earlier.get(name, self.size), 0

    def add_line(self, entry: object) -> None:
        """Raise Unsavable if there is no room, and then leave no part of the line."""
        line = json.dumps(entry).encode() + b"\n"
        try:
            self._write(self._index, memoryview(line), self._index_size)
        except Unsavable:
            os.ftruncate(self._index, self._index_size)
            raise
        self._index_size += len(line)

    def add_bytes(self, data: memoryview) -> None:
        if self._is_as_earlier and not self._is_in_file(data, self.value_at + self.value_size):
            start, stop = self.value_at, self.value_at + self.value_size
            self._is_as_earlier, self.value_at = False, self.size
            for at in range(start, stop, _READ_BYTES):
                self._append(memoryview(os.pread(self._values, min(_READ_BYTES, stop - at), at)))
        if not self._is_as_earlier:
            self._append(data)
        self.value_size += len(data)

    def _is_in_file(self, data: memoryview, start: int) -> bool:
        pieces = ((at, data[at : at + _READ_BYTES]) for at in range(0, len(data), _READ_BYTES))
        return start + len(data) <= self._earlier_size and all(
            os.pread(self._values, len(piece), start + at).startswith(piece) for at, piece in pieces
        )

    def _append(self, data: memoryview) -> None:
        for at in range(0, len(data), _STEP_BYTES):
            piece = data[at : at + _STEP_BYTES]
            if self.size + len(piece) > self._checked_until:
                self._check_room(len(data) - at)
            self._write(self._values, piece, self.size)
            self.size += len(piece)
            if self.size - self._cached_from > self._most_cached:
                self._empty_cache()

    @property
    def position(self) -> tuple[int, int]:
        return self._index_size, self.size

    def go_back_to(self, position: tuple[int, int]) -> None:
        """The index is cut first, so that it never points past the end of the values."""
        self._index_size, self.size = position
        os.ftruncate(self._index, self._index_size)
        os.ftruncate(self._values, self.size)
        self._cached_from, self._checked_until = min(self._cached_from, self.size), 0

    def _check_room(self, needed: int) -> None:
        """Ask the disk each time, since other programs and other saves write to it too."""
        if os.fstat(self._index).st_nlink == 0:
            raise Discarded
        room = min(self._free_bytes() - self._least_free, self._most_bytes - self.size)
        if needed > room:
            raise Unsavable("no-room")
        self._checked_until = self.size + min(room, _STEP_BYTES)

    def _free_bytes(self) -> int:
        if sys.platform == "win32":
            return shutil.disk_usage(self._root).free
        disk = os.fstatvfs(self._values)
        return disk.f_bavail * disk.f_frsize

    def _write(self, descriptor: int, data: memoryview, at: int) -> None:
        try:
            os.lseek(descriptor, at, os.SEEK_SET)
            while data:
                data = data[os.write(descriptor, data) :]
        except OSError as error:
            raise self._refusal(error) from None

    def _empty_cache(self) -> None:
        """Take the written pages out of memory, where they count against a cgroup's limit."""
        try:
            os.fdatasync(self._values)
        except OSError as error:
            raise self._refusal(error) from None
        os.posix_fadvise(self._values, 0, 0, os.POSIX_FADV_DONTNEED)
        self._cached_from = self.size

    def _refusal(self, error: OSError) -> Unsavable:
        if error.errno in _FULL:  # A quota shows only now, and half of it stays free too.
            self._most_bytes = min(self._most_bytes, os.fstat(self._values).st_size // 2)
            return Unsavable("no-room")
        return Unsavable("crash" if error.errno == errno.EFAULT else "disk")
