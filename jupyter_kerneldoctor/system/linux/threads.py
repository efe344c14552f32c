"""This module reads a process's threads from /proc."""

import ctypes
import os
import platform
import re
import sys
import time
from dataclasses import dataclass

from .procfs import read_stat, read_text

_TGKILL = {"x86_64": 234, "aarch64": 131, "ppc64le": 250}  # musl and older glibc have no wrapper


@dataclass(frozen=True)
class ThreadStatus:
    text: str

    @property
    def is_alive(self) -> bool:
        return "VmRSS" in self.text

    def signals(self, name: str) -> int:
        match = re.search(rf"^{name}:\t([0-9a-f]+)$", self.text, re.MULTILINE)
        return int(match[1], 16) if match else 0

    def has(self, name: str, signal_number: int) -> bool:
        return bool(self.signals(name) >> (signal_number - 1) & 1)


@dataclass(frozen=True)
class Thread:
    id: int  # as the kernel itself knows it
    is_main: bool
    born: float  # up to one clock tick early


def thread_ids(pid: int) -> list[int]:
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def status_of(pid: int, thread: int) -> ThreadStatus:
    return ThreadStatus(read_text(f"/proc/{pid}/task/{thread}/status"))


def id_inside(pid: int, thread: int) -> int:
    """Return a thread's id in the kernel's pid namespace, which a wrapper may have changed."""
    match = re.search(r"^NSpid:.*\t(\d+)$", status_of(pid, thread).text, re.MULTILINE)
    return int(match[1]) if match else thread


def id_outside(pid: int, inside: int) -> int | None:
    return next((thread for thread in thread_ids(pid) if id_inside(pid, thread) == inside), None)


def describe_thread(pid: int, thread: int) -> Thread | None:
    if not (stat := read_stat(pid, thread)):
        return None
    assert sys.platform == "linux"
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - stat.started / os.sysconf("SC_CLK_TCK")
    return Thread(id_inside(pid, thread), thread == pid, time.time() - age)


def signal_thread(pid: int, thread: int, number: int) -> None:
    arguments = (_TGKILL[platform.machine()], pid, thread, number)
    ctypes.CDLL(None).syscall(*map(ctypes.c_long, arguments))
