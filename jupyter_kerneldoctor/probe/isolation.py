"""This module makes a fork of a kernel into a process that holds nothing but its memory.

It works only on Linux.

The fork skips every fork handler, libc's and Python's: they run the user's code, and they wait for
threads that have crashed or stand still.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import gc
import os
import resource
import signal
import struct
import sys
from typing import Callable

from .protocol import FATAL_SIGNALS
from .signals import Action, set_actions

_F_SETSIG, _F_OFD_SETLK = 10, 37
_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15
_NOT_A_DEVICE = (b"/dev/shm/", b"/dev/zero")
_libc = ctypes.PyDLL(None)  # It keeps the GIL, so the child has it.


def fork(child: Callable[[], None]) -> int:
    """Run `child` in a fork, and return its pid, which is negative if the system refuses."""
    pid: int = (getattr(_libc, "_Fork", None) or _libc.fork)()
    if pid == 0:
        try:
            gc.disable()  # It would run the user's finalizers.
            child()
        finally:
            os._exit(0)
    return pid


def fork_child(work: Callable[[], None]) -> int:
    def child() -> None:
        _libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        work()

    return fork(child)


def end(pid: int) -> None:
    if pid > 0:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def kill_when_closed(lifeline: int, pid: int) -> None:
    """Have Linux kill `pid` when the pipe closes, which works however the server ends."""
    fcntl.fcntl(lifeline, _F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, pid)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def isolate(kept: tuple[int, ...], is_dying: bool) -> None:
    os.setsid()  # Jupyter ends a kernel's whole process group.
    _libc.prctl(_PR_SET_NAME, b"kernel-copy")
    defaults = (*FATAL_SIGNALS, signal.SIGALRM, signal.SIGCHLD, signal.SIGTERM)
    set_actions(dict.fromkeys(defaults, Action()))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for limit in (resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_NOFILE):
        with contextlib.suppress(ValueError):
            resource.setrlimit(limit, (resource.getrlimit(limit)[1],) * 2)
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "wb", 0) as score:
        score.write(b"1000")
    mapped = _unmap_devices()
    # A lock is shared with the kernel, so one that may live on must keep it.
    _disown_descriptors(kept, mapped if is_dying else set())
    os.chdir("/")
    if not is_dying:
        _libc.malloc_trim(0)  # It hangs now, not later, if a thread was inside the allocator.


def resume_python() -> None:
    """Do what `os.fork` does in its child, which includes running the user's fork hooks."""
    if sys.version_info >= (3, 13):
        sys.modules["_imp"].acquire_lock()  # It is released there, as if taken before the fork.
    ctypes.pythonapi.PyOS_AfterFork_Child()


def _unmap_devices() -> set[int]:
    """Unmap devices and sockets, to release them, and return the inodes of the mapped files."""
    with open("/proc/self/maps", "rb") as file:
        rows = [line.split(None, 5) for line in file.read().splitlines()]
    for row in rows:
        path = row[5] if len(row) > 5 else b""
        if path.startswith((b"/dev/", b"socket:")) and not path.startswith(_NOT_A_DEVICE):
            start, stop = (int(address, 16) for address in row[0].split(b"-"))
            _libc.munmap(ctypes.c_void_p(start), ctypes.c_size_t(stop - start))
    return {int(row[4]) for row in rows}


def _disown_descriptors(kept: tuple[int, ...], mapped: set[int]) -> None:
    """Point descriptors at nothing. If they were closed, a number could reach another file."""
    numbers = [int(name) for name in os.listdir("/proc/self/fd")]
    empty, unusable = os.open(os.devnull, os.O_RDWR), os.open(os.devnull, os.O_PATH)
    for number in numbers:
        if number not in (*kept, empty, unusable):
            with contextlib.suppress(OSError):
                # A mapping would keep the file's locks.
                if mapped and os.fstat(number).st_ino in mapped:
                    fcntl.flock(number, fcntl.LOCK_UN)
                    fcntl.fcntl(number, _F_OFD_SETLK, struct.pack("h30x", fcntl.F_UNLCK))
            os.dup2(empty if number <= 2 else unusable, number)
