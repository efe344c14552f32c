"""Copies the notebook's folder for a trial that cannot have an overlay.

What is too large to copy becomes a link to the real thing, which the trial can only read.
"""

import collections
import contextlib
import itertools
import os
import shutil
from pathlib import Path

MOST_COPIES, MOST_BYTES, MOST_LINKS = 2000, 128 << 20, 10_000


def copy_folder(folder: Path, root: Path) -> Path:
    """Return the copy. It has the folder's own path below `root`, so `../data` can be read.

    A folder with too many entries even to link is returned itself."""
    copy = root.joinpath(*folder.parts[1:])
    copy.mkdir(parents=True)
    for parent, parents_copy in zip(folder.parents, copy.parents, strict=False):
        for entry in _entries(parent)[:MOST_LINKS]:
            with contextlib.suppress(FileExistsError):
                (parents_copy / entry.name).symlink_to(entry.path)
    copies, size, links = MOST_COPIES, MOST_BYTES, MOST_LINKS
    pending = collections.deque([(folder, copy)])
    while pending:  # The nearest first, since those are the files that cells most often write.
        source, target = pending.popleft()
        entries = _entries(source)
        is_left_whole = source.name.startswith(".") or source == root or copies <= 0
        if target != copy and (is_left_whole or len(entries) > links):
            target.symlink_to(source)
            continue
        if len(entries) > MOST_LINKS:
            return folder
        target.mkdir(exist_ok=True)
        links -= len(entries)
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):  # The user may be at work there.
                if entry.is_symlink():
                    (target / entry.name).symlink_to(os.readlink(entry))
                elif entry.is_dir():
                    pending.append((Path(entry), target / entry.name))
                elif copies > 0 and _is_copyable(entry) and entry.stat().st_size <= size:
                    shutil.copy2(entry, target)
                    copies, size = copies - 1, size - entry.stat().st_size
                elif entry.is_file():
                    (target / entry.name).symlink_to(entry.path)
    return copy


def file_versions(copy: Path) -> dict[str, int]:
    """Return when each file or link in the copy was last written."""
    paths = (Path(parent, name) for parent, _, names in os.walk(copy) for name in names)
    return {str(path.relative_to(copy)): path.lstat().st_mtime_ns for path in paths}


def _is_copyable(entry: os.DirEntry[str]) -> bool:
    return entry.is_file() and os.access(entry, os.R_OK | os.W_OK)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return sorted(itertools.islice(entries, MOST_LINKS + 1), key=lambda entry: entry.name)
    return []
