"""glibc keeps the memory that a process has freed, in a heap for each thread that it ever had."""

import ctypes
import sys


def give_back_free_memory() -> None:
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))
