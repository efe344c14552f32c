"""Plans a view of the whole file system in which every write goes to a throw-away layer.

An ordinary user cannot lay one overlay over a folder that has mounts beneath it, such as `/`. So
those few folders are rebuilt in a *frame*, and each of their subfolders gets its own overlay.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

MOST_MOUNTS = 3000
MOST_COPIED_BYTES = 64 << 20
_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev")
# Overlays refuse these file systems, none of which can hold a socket.
_WITHOUT_OVERLAY = ("vfat", "exfat", "msdos", "hfs", "hfsplus", "cifs", "smb3", "iso9660")


class Mount(NamedTuple):
    """`layer` is the folder that takes an overlay's writes, in its subfolder `upper`."""

    kind: Literal["overlay", "read-only"]
    source: str
    target: str
    layer: str = ""


class MountPlan:
    """Raises OSError if the file system has too many parts."""

    def __init__(self, frame: Path, work_places: Iterable[str]) -> None:
        """`work_places` are the folders that a trial is most likely to use."""
        self._places = [Path(place).resolve() for place in work_places]
        self._frame, self._bytes_left = frame, MOST_COPIED_BYTES
        self._types = {each.mountpoint: each.fstype for each in psutil.disk_partitions(all=True)}
        self._above_mounts = {str(each) for path in self._types for each in Path(path).parents}
        self._mounts = [Mount("overlay", str(frame), "/")]
        self._rebuild("/")
        self._mounts.append(Mount("read-only", "/sys", "/sys"))
        if os.path.isdir("/dev/shm"):
            self._mounts.append(Mount("overlay", "/dev/shm", "/dev/shm"))

    def with_new_layers(self, folder: Path) -> list[Mount]:
        """Make an empty layer in `folder` for each overlay.

        A layer cannot take over a folder that another user owns, such as `/var/tmp`. So the way
        down to each of the work places is made in the layer beforehand."""
        mounts = []
        for number, mount in enumerate(self._mounts):
            if mount.kind == "overlay":
                layer = folder / str(number)
                (layer / "work").mkdir(parents=True)
                inside = [
                    each.relative_to(mount.source)
                    for place in self._places
                    for each in (*reversed(place.parents), place)
                    if each.is_relative_to(mount.source) and each.is_dir()
                ]
                for path in dict.fromkeys([Path(), *inside]):
                    (layer / "upper" / path).mkdir()
                    with contextlib.suppress(OSError):  # It may have gone since the plan was made.
                        mode = Path(mount.source, path).stat().st_mode
                        (layer / "upper" / path).chmod(stat.S_IMODE(mode) | stat.S_IRWXU)
                mount = mount._replace(layer=str(layer))
            mounts.append(mount)
        # An overlay cannot be made of a folder that has gone meanwhile.
        return [mount for mount in mounts if os.path.exists(mount.source)]

    def _rebuild(self, folder: str) -> None:
        self._in_frame(folder).mkdir(exist_ok=True)
        for path in self._paths_in(folder):
            if len(self._mounts) > MOST_MOUNTS:
                raise OSError(f"the file system needs more than {MOST_MOUNTS} mounts")
            try:
                status = os.lstat(path)
            except OSError:
                continue  # It has gone, or the kernel could not have read it either.
            if stat.S_ISLNK(status.st_mode):
                self._in_frame(path).symlink_to(os.readlink(path))
            elif stat.S_ISDIR(status.st_mode):
                self._add_folder(path)
            elif stat.S_ISREG(status.st_mode):
                self._add_file(path, status.st_size)

    def _paths_in(self, folder: str) -> list[str]:
        try:
            return [os.path.join(folder, name) for name in os.listdir(folder)]
        except OSError:  # It may be entered but not listed, as /home often is.
            known = {*self._types, *map(str, self._places)}
            known |= {str(each) for path in known for each in Path(path).parents}
            return [path for path in known - {folder} if os.path.dirname(path) == folder]

    def _add_folder(self, path: str) -> None:
        self._in_frame(path).mkdir()
        if path in _SYSTEM_FOLDERS or not os.access(path, os.X_OK):
            return
        if path in self._above_mounts or self._types.get(path) == "autofs":
            return self._rebuild(path)
        holder = next(each for each in (path, *map(str, Path(path).parents)) if self._is_top(each))
        has_overlay = self._types.get(holder) not in _WITHOUT_OVERLAY
        self._mounts.append(Mount("overlay" if has_overlay else "read-only", path, path))

    def _add_file(self, path: str, size: int) -> None:
        """A file cannot have an overlay of its own, so a small one is copied."""
        if size <= self._bytes_left and os.access(path, os.R_OK | os.W_OK):
            with contextlib.suppress(OSError):
                shutil.copy2(path, self._in_frame(path))
                self._bytes_left -= size
                return
        self._in_frame(path).touch()
        self._mounts.append(Mount("read-only", path, path))

    def _is_top(self, path: str) -> bool:
        return path == "/" or path in self._types

    def _in_frame(self, path: str) -> Path:
        return self._frame / path.lstrip("/")


def replaced_in_layers(mounts: Iterable[Mount]) -> Iterator[Path]:
    """Yield each real file or folder that a layer has replaced, or has marked as deleted."""
    for mount in (each for each in mounts if each.layer):
        upper = Path(mount.layer, "upper")
        for parent, folders, files in os.walk(upper):
            real = Path(mount.target, Path(parent).relative_to(upper))
            folders[:] = [name for name in folders if os.path.isdir(real / name)]
            with contextlib.suppress(OSError):
                if "user.overlay.opaque" in os.listxattr(parent):  # It was deleted, and made anew.
                    folders[:], files = [], []
                    yield real
            yield from (real / name for name in files if os.path.lexists(real / name))
