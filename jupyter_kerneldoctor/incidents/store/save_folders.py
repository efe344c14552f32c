"""This module finds the folders that saves may go to, and how much each may take."""

import contextlib
import ctypes
import functools
import mmap
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import psutil

from .files import data_folder
from .private import private

_TAG = """\
Signature: 8a477f597d28d172789f06886806bc55
# Kernel Doctor keeps the variables of crashed kernels here for a few days. Backups can skip them.
"""


@dataclass(frozen=True)
class Room:
    least_free: int  # A save stops before the disk has less than this.
    size: int


def save_folders(chosen: str) -> list[Path]:
    """Return the folders in the order of preference. `chosen` is the setting `rescue_dir`."""
    own = f"kerneldoctor-saves-{private.user_id()}"  # Other users may have theirs beside it.
    if chosen:
        return [Path(os.path.expandvars(chosen), own).expanduser().absolute()]
    try:
        temporary = tempfile.gettempdir()
    except OSError:  # Python found none in which it could write.
        temporary = "/tmp"
    folders = [_not_roaming(data_folder().absolute()) / "saves", Path(temporary, own)]
    return list(dict.fromkeys(folders + [Path("/dev/shm", own)] * (sys.platform == "linux")))


def _not_roaming(folder: Path) -> Path:
    """Windows may copy Jupyter's own folder to a server each time that its user signs out."""
    roaming, local = os.environ.get("APPDATA"), os.environ.get("LOCALAPPDATA")
    if sys.platform == "win32" and roaming and local and folder.is_relative_to(roaming):
        return local / folder.relative_to(roaming)
    return folder


def prepare(folder: Path) -> None:
    """Make the folder, or raise OSError if it cannot be made private."""
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    private.make_folder(folder, may_exist=True)
    if not private.is_private_folder(folder):
        raise PermissionError(0, "Others could write there")
    if not (tag := folder / "CACHEDIR.TAG").exists():
        tag.touch(0o600)
        tag.write_text(_TAG)


def room_in(folder: Path, taken: int, spare_memory: int) -> Room:
    """All saves together, which now have `taken` bytes, get half of what is free without them."""
    nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    free = psutil.disk_usage(str(nearest)).free
    half = (free + taken) // 2
    size = max(free - half, 0)
    return Room(half, min(size, spare_memory // 2) if is_in_memory(nearest) else size)


def is_in_memory(folder: Path) -> bool:
    if sys.platform != "linux":
        return False
    path, mounts = folder.resolve(), psutil.disk_partitions(all=True)
    above = [each for each in mounts if path.is_relative_to(each.mountpoint)]
    nearest = max(reversed(above), key=lambda each: len(each.mountpoint), default=None)
    kind = nearest and nearest.fstype
    return kind in ("tmpfs", "ramfs") or (kind == "overlay" and _keeps_pages(path))


@functools.lru_cache(16)
def _keeps_pages(path: Path) -> bool:
    """An overlay does not say what is under it. In memory, a written page cannot be dropped."""
    assert sys.platform == "linux"
    folder = next(each for each in (path, *path.parents) if os.path.exists(each))
    with contextlib.suppress(OSError), tempfile.TemporaryFile(buffering=0, dir=folder) as file:
        file.write(bytes(mmap.PAGESIZE))
        os.fdatasync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        with mmap.mmap(file.fileno(), 0) as page:
            is_resident, size = ctypes.c_ubyte(), ctypes.c_size_t(mmap.PAGESIZE)
            start = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(page)))
            ctypes.CDLL(None).mincore(start, size, ctypes.byref(is_resident))
            return bool(is_resident.value & 1)
    return False
