"""This module reads process and machine memory in the way that each system counts them."""

import ctypes
import sys

import psutil

from ...model import LimitSource
from ...probe.footprint import footprint
from ..linux.procfs import number_after, read_text


def size_outside_linux(pid: int) -> int:
    """Return a process's memory, with what is compressed or paged out, or 0 if it has gone."""
    if sys.platform == "darwin":
        return footprint(pid, ctypes.CDLL(None))
    try:
        info = psutil.Process(pid).memory_info()
    except psutil.Error:
        return 0
    return int(getattr(info, "private", 0) or info.rss)


def machine_limit() -> tuple[LimitSource, int, int]:
    """Return the kind of the machine's limit, its size, and how much is in use."""
    if sys.platform == "win32":
        # Windows pages as a matter of course, and refuses memory only at the commit limit.
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which begins with its size
        if ctypes.windll.kernel32.GlobalMemoryStatusEx(status):
            return "commit", status[3], status[3] - status[4]
    memory = psutil.virtual_memory()
    # While there is swap to spare, a full host slows down but kills nothing.
    swap = (number_after("SwapFree:", read_text("/proc/meminfo")) or 0) * 1024
    return "host", memory.total, max(memory.total - memory.available - swap, 0)
