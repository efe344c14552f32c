"""This module makes a fork of a kernel into a process that holds nothing but its memory.

The fork skips every fork handler, libc's and Python's: they run the user's code, and they wait for
threads that have crashed or stand still.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import gc
import mmap
import os
import resource
import signal
import struct
import sys
from typing import Callable

from .protocol import FATAL_SIGNALS, FORK_NAME, POSIX_VARIABLE
from .signals import USES_PROC, Action, set_actions

_F_OFD_SETLK = 37
_SURVIVED = 7
_CLONE = {"x86_64": 56, "aarch64": 220, "ppc64le": 120}
_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15
_NOT_A_DEVICE = (b"/dev/shm/", b"/dev/zero")
_LONGEST_GAP = 1024  # between two open descriptors
_libc = ctypes.PyDLL(None)  # It keeps the GIL, so the child has it.
_IS_LINUX = sys.platform == "linux"
# From macOS 12, which is Darwin 21, `vfork` is `fork` without the handlers of other libraries.
_HAS_VFORK = sys.platform == "darwin" and int(os.uname().release.partition(".")[0]) >= 21
CAN_SKIP_HANDLERS = os.environ.get(POSIX_VARIABLE) != "no-fork" and (
    _IS_LINUX or (_HAS_VFORK and hasattr(_libc, "vfork"))
)


def fork(child: Callable[[], None], is_quiet: bool = False) -> int:
    """Run `child` in a fork, and return its pid, which is negative if the system refuses."""
    if _HAS_VFORK:
        pid: int = _libc.vfork()
    else:
        pid = _libc._Fork() if hasattr(_libc, "_Fork") and not is_quiet else _clone(is_quiet)
    if pid == 0:
        try:
            gc.disable()  # It would run the user's finalizers.
            child()
        finally:
            os._exit(0)
    return pid


def _clone(is_quiet: bool) -> int:
    """Before glibc 2.34, only the system call itself skips the handlers, such as OpenBLAS's."""
    if os.uname().machine not in _CLONE:
        return int(_libc.fork())
    arguments = (_CLONE[os.uname().machine], 0 if is_quiet else signal.SIGCHLD, 0, 0, 0, 0)
    return int(_libc.syscall(*map(ctypes.c_long, arguments)))


def fork_child(work: Callable[[], None]) -> int:
    def child() -> None:
        if _IS_LINUX:
            _libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        work()

    return fork(child)


def can_survive(work: Callable[[], None], seconds: int) -> bool:
    """Try `work` in a child, since a damaged kernel's memory may crash or hang it."""

    def child() -> None:
        signal.alarm(seconds)
        work()
        os._exit(_SURVIVED)

    pid = fork_child(child)
    return pid > 0 and os.waitpid(pid, 0)[1] == _SURVIVED << 8


def end(pid: int) -> None:
    if pid > 0:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def tie_to(lifeline: int, pid: int) -> None:
    """Tell the monitor the fork's pid. Until the save has begun, closing the pipe kills it."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, pid)


def isolate(kept: tuple[int, ...], is_dying: bool) -> None:
    os.setsid()  # Jupyter ends a kernel's whole process group.
    if _IS_LINUX:
        _libc.prctl(_PR_SET_NAME, FORK_NAME.encode())
    defaults = (*FATAL_SIGNALS, signal.SIGALRM, signal.SIGCHLD, signal.SIGTERM)
    set_actions(dict.fromkeys(defaults, Action()))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, defaults)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for limit in (resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_NOFILE):
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(limit, (resource.getrlimit(limit)[1],) * 2)
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "wb", 0) as score:
        score.write(b"1000")
    mapped = _disown_mappings() if os.path.exists("/proc/self/maps") else set()
    # A lock is shared with the kernel, so one that may live on must keep it.
    _disown_descriptors(kept, mapped if is_dying else set())
    if not is_dying and hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)  # It hangs now, not later, if a thread was inside the allocator.


def limit_allocation(most_bytes: int) -> None:
    """Beyond this, copying an object to pickle it raises MemoryError, and causes no kill."""
    with open("/proc/self/statm") as sizes:
        present = int(sizes.read().split()[5]) * mmap.PAGESIZE
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (present + most_bytes,) * 2)


def free_import_lock() -> None:
    """If another thread held the lock, do what `os.fork` does in its child. That is the last
    resort, because it runs fork hooks, and aborts a free-threaded Python."""
    if sys.modules["_imp"].lock_held() and sys.version_info < (3, 13):
        ctypes.pythonapi.PyOS_AfterFork_Child()


def _disown_mappings() -> set[int]:
    """Unmap devices and sockets, to release them, and make all other shared memory read-only.
    Return the inodes of the mapped files."""
    with open("/proc/self/maps", "rb") as file:
        rows = [line.split(None, 5) for line in file.read().splitlines()]
    for row in rows:
        path = row[5] if len(row) > 5 else b""
        start, stop = (int(address, 16) for address in row[0].split(b"-"))
        if path.startswith((b"/dev/", b"socket:")) and not path.startswith(_NOT_A_DEVICE):
            _libc.munmap(ctypes.c_void_p(start), ctypes.c_size_t(stop - start))
        elif row[1] == b"rw-s":
            _libc.mprotect(ctypes.c_void_p(start), ctypes.c_size_t(stop - start), mmap.PROT_READ)
    return {int(row[4]) for row in rows}


def _open_descriptors() -> list[int]:
    if USES_PROC:
        return [int(name) for name in os.listdir("/proc/self/fd")]
    found, number = [0], 1
    while number < found[-1] + _LONGEST_GAP:
        found += [number] if _libc.fcntl(number, fcntl.F_GETFD) >= 0 else []
        number += 1
    return found


def _disown_descriptors(kept: tuple[int, ...], mapped: set[int]) -> None:
    """Point descriptors at nothing. If they were closed, a number could reach another file."""
    numbers, empty = _open_descriptors(), os.open(os.devnull, os.O_RDWR)
    unusable = os.open(os.devnull, os.O_PATH) if _IS_LINUX else os.open("/", os.O_RDONLY)
    for number in numbers:
        if number not in (*kept, empty, unusable):
            with contextlib.suppress(OSError):
                # A mapping would keep the file's locks.
                if mapped and os.fstat(number).st_ino in mapped:
                    fcntl.flock(number, fcntl.LOCK_UN)
                    fcntl.fcntl(number, _F_OFD_SETLK, struct.pack("h30x", fcntl.F_UNLCK))
            os.dup2(empty if number <= 2 else unusable, number)
