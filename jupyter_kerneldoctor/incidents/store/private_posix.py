"""This module keeps a save's files to their user, on every system but Windows."""

import contextlib
import fcntl
import os
import stat
from pathlib import Path

_READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
HOW_TO_MAKE_PRIVATE = "`chmod -R go= ` and that folder"


def user_id() -> str:
    return str(os.geteuid())


def make_folder(folder: Path, may_exist: bool = False) -> None:
    folder.mkdir(0o700, exist_ok=may_exist)
    if may_exist and is_ours(folder):
        folder.chmod(0o700)


def is_ours(folder: Path) -> bool:
    try:
        return folder.lstat().st_uid == os.geteuid() and not folder.is_symlink()
    except OSError:
        return False


def is_private_folder(folder: Path) -> bool:
    return _is_private(folder.lstat())


def open_to_write(path: Path, marks_as_written: bool) -> int:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    with contextlib.suppress(OSError):
        if marks_as_written:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return descriptor


def open_to_read(
    folder: Path, names: tuple[str, ...], closing: contextlib.ExitStack
) -> list[int] | None:
    """Return None if someone else could have written to the files."""
    opened = [os.open(folder, _READING | os.O_DIRECTORY)]
    closing.callback(os.close, opened[0])
    for name in names:
        opened.append(os.open(name, _READING, dir_fd=opened[0]))
        closing.callback(os.close, opened[-1])
    return opened[1:] if all(_is_private(os.fstat(each)) for each in opened) else None


def is_marked_as_written(path: Path, descriptor: int) -> bool:
    """Raise OSError if the file system has no locks."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def _is_private(status: os.stat_result) -> bool:
    is_plain = stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode)
    return is_plain and status.st_uid == os.geteuid() and not status.st_mode & 0o022
