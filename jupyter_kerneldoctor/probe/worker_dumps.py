"""Workers dump their stacks to one sparse file in memory, with a slot for each pid. Nothing is
written or read until one crashes. A worker that is not a fork is sent this file's source, so it
imports nothing that Python has not loaded already."""

from __future__ import annotations

import faulthandler
import os
import sys

NAME = "kerneldoctor-workers"
SLOT_BYTES = 128 * 1024
NOWHERE = 2**31 - 1  # a descriptor that no file can have
# A JVM writes its crash report only if no handler was there before it.
STARTS_A_JVM = ("_jpype", "jnius", "jpy", "javabridge")
_FATAL_BITS = 0b10011101000  # SIGILL, SIGABRT, SIGBUS, SIGFPE and SIGSEGV


def open_dumps(path: str) -> int:
    """Open the file of dumps, after checking that its path under /proc still leads to it."""
    if not os.readlink(path).startswith(f"/memfd:{NAME}"):
        raise FileNotFoundError(path)
    return os.open(path, os.O_RDWR)


def open_slot(path: str) -> int:
    """Open this worker's slot on a high descriptor, since a worker may reuse the low ones."""
    try:
        low = open_dumps(path)
        try:
            os.lseek(low, os.getpid() * SLOT_BYTES, os.SEEK_SET)
            high = min(os.sysconf("SC_OPEN_MAX"), 4096) - 1
            while os.access(f"/proc/self/fd/{high}", os.F_OK):
                high -= 1
            return os.dup2(low, high, inheritable=False) if high > low else NOWHERE
        finally:
            os.close(low)
    except OSError:
        return NOWHERE


class FreshWorker:
    """This sets up dumps in a worker that is not a fork. faulthandler seems off to other code."""

    def __init__(self, path: str) -> None:
        self._path, self._is_users = path, False
        self._theirs = {n: vars(faulthandler)[n] for n in ("enable", "disable", "is_enabled")}
        with open("/proc/self/status", "rb") as status:
            handled = int(status.read().partition(b"SigCgt:")[2].split()[0], 16)
        if not handled & _FATAL_BITS:
            self._take_slot()
            vars(faulthandler).update({name: getattr(self, name) for name in self._theirs})
            os.register_at_fork(after_in_child=self._take_slot)
            sys.meta_path.insert(0, self)

    def enable(self, *arguments: object, **options: object) -> None:
        self._theirs["enable"](*arguments, **options)
        self._is_users = True

    def disable(self) -> bool:
        was_enabled, self._is_users = self._is_users, False
        self._theirs["enable"](self._slot, all_threads=False)
        return was_enabled

    def is_enabled(self) -> bool:
        return self._is_users

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in STARTS_A_JVM and self._path and not self._is_users:
            self._path = ""
            self._theirs["disable"]()
            vars(faulthandler).update(self._theirs)

    def _take_slot(self) -> None:
        self._slot = open_slot(self._path)
        if self._path and not self._is_users:
            self._theirs["enable"](self._slot, all_threads=False)
