"""This module finds the libraries whose files changed while they were loaded."""

import itertools
import os
import re
import struct
from collections.abc import Iterator

from ...model import Finding
from ..installs.disk import read_bytes
from .memory_map import Mapping

_DELETED = " (deleted)"
_LIBRARY = re.compile(r"\.so(?:\.[\d.]+)?$")
_PT_GNU_RELRO = struct.pack("<I", 0x6474E552)
_PRESENT, _SWAPPED, _FROM_FILE = 1 << 63, 1 << 62, 1 << 61


def changed_libraries(pid: int, mappings: tuple[Mapping, ...], born: float) -> Iterator[Finding]:
    relocated = {
        before.path: before
        for before, each in reversed(list(itertools.pairwise(mappings)))
        if each.is_writable and each.path == before.path and _LIBRARY.search(each.path)
    }
    for path, mapping in relocated.items():
        if _was_written_since(path, born) and _has_lost_its_relocations(pid, mapping):
            text = f"{path} was written over after the kernel had loaded it."
            yield Finding("library-overwritten", text, {"file": os.path.basename(path)})
            break
    gone = (
        m.path.removesuffix(_DELETED) for m in mappings if m.is_code and m.path.endswith(_DELETED)
    )
    # Some loaders unpack a library, load it, and delete it on purpose.
    for path in (each for each in gone if os.path.exists(each) or "-packages/" in each):
        text = f"{path} was replaced or removed after the kernel had loaded it."
        yield Finding("library-replaced", text, {"file": os.path.basename(path)})
        break


def _was_written_since(path: str, moment: float) -> bool:
    try:
        return os.stat(path).st_ctime > moment
    except OSError:
        return False


def _has_lost_its_relocations(pid: int, mapping: Mapping) -> bool:
    """Return whether a library's relocated pages have gone. The loader writes to private copies of
    the pages before a library's data, and then locks them. Only cutting the file short, as a copy
    over it does, takes those copies away."""
    page = os.sysconf("SC_PAGE_SIZE")
    try:
        with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pages:
            data = os.pread(pages.fileno(), mapping.length // page * 8, mapping.start // page * 8)
    except OSError:
        return False
    states = (
        flags & (_PRESENT | _SWAPPED | _FROM_FILE) for (flags,) in struct.iter_unpack("Q", data)
    )
    has_own_pages = any(state in (_PRESENT, _SWAPPED) for state in states)
    return bool(data) and not has_own_pages and _PT_GNU_RELRO in read_bytes(mapping.path, 2048)
