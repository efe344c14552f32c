"""This module reads from /proc what each thread of a process waits for, without stopping it."""

import contextlib
import os
import platform
import re
import struct
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from .memory_map import Mapping, mapping_at, read_mappings, read_memory
from .procfs import read_command, read_stat, read_text
from .threads import thread_ids

Call = Literal[
    "read", "write", "poll", "select", "epoll", "futex", "sleep", "child", "connect", "accept",
    "file-lock", "other"
]  # fmt: skip
# The numbers of the system calls, on x86-64 and then on Arm.
_CALLS: dict[Call, tuple[tuple[int, ...], tuple[int, ...]]] = {
    "read": ((0, 17, 19, 45, 47), (63, 65, 67, 207, 212)),
    "write": ((1, 20, 44, 46), (64, 66, 206, 211)),
    "poll": ((7, 271), (73,)),
    "select": ((23, 270), (72,)),
    "epoll": ((232, 281, 441), (22, 441)),
    "futex": ((202,), (98,)),
    "sleep": ((34, 35, 230), (101, 115)),
    "child": ((61, 247), (95, 260)),
    "connect": ((42,), (203,)),
    "accept": ((43, 288), (202, 242)),
    "file-lock": ((72, 73), (25, 32)),
}
_IS_ARM = platform.machine() == "aarch64"
_NAMES = {number: call for call, numbers in _CALLS.items() for number in numbers[_IS_ARM]}
_RESTARTED, _PLAIN_POLL = (128, None) if _IS_ARM else (219, 7)
_FUTEX_WAKE, _FUTEX_PRIVATE = 1, 128
_POLL_ENTRY = struct.Struct("ihh")
_MOST_POLLED, MOST_THREADS = 1024, 256
_INTERPRETER = re.compile(r"/(?:lib)?python[\d.]*\w?(?:\.so[\d.]*)?(?: \(deleted\))?$")


@dataclass(frozen=True)
class Wait:
    """A wait compares equal for as long as the thread stays in one system call. `call` is None if
    the thread is running, or if the system does not show the call."""

    pid: int
    thread: int
    name: str
    state: str
    where: str  # the function of the system's that it sleeps in
    call: Call | None = None
    arguments: tuple[int, ...] = ()
    has_timeout: bool = True
    stack_pointer: int = 0
    address: int = 0

    @property
    def is_at_work(self) -> bool:
        """Return whether the thread is in no call that is known to wait."""
        is_waking = self.call == "futex" and self.arguments[1] & ~_FUTEX_PRIVATE == _FUTEX_WAKE
        return is_waking or self.call in (None, "other")

    @property
    def is_on_own_lock(self) -> bool:
        """Return whether the thread waits on a lock that no other process can reach."""
        is_lock = self.call == "futex" and not self.has_timeout
        return is_lock and bool(self.arguments[1] & _FUTEX_PRIVATE)


def call_numbers(calls: Collection[str]) -> list[int]:
    """Return the numbers of these system calls, and that of `restart_syscall`."""
    return [_RESTARTED, *(number for number, call in _NAMES.items() if call in calls)]


def read_wait(pid: int, thread: int) -> Wait | None:
    folder = f"/proc/{pid}/task/{thread}"
    if not (stat := read_stat(pid, thread)) or stat.state in "ZX":
        return None
    name = stat.name
    words, where = read_text(f"{folder}/syscall").split(), read_text(f"{folder}/wchan")
    if len(words) < 9:
        return Wait(pid, thread, name, "R" if words == ["running"] else stat.state, where)
    number, (*arguments, stack_pointer, address) = int(words[0]), (int(n, 16) for n in words[1:])
    call = _NAMES.get(number, "other")
    if number == _RESTARTED:  # After a stop. Only these three are, with the same arguments.
        call = "poll" if "poll" in where else "futex" if "futex" in where else "sleep"
    has_timeout = call != "child"
    if call == "futex":
        has_timeout = bool(arguments[3])
    elif call == "poll":
        is_plain = _PLAIN_POLL and number in (_PLAIN_POLL, _RESTARTED)
        has_timeout = not arguments[2] >> 31 & 1 if is_plain else bool(arguments[2])
    elif call in ("read", "write"):
        has_timeout = False
    state = "S" if stat.state == "R" else stat.state  # It fell asleep between the two readings.
    return Wait(
        pid, thread, name, state, where, call, tuple(arguments), has_timeout, stack_pointer, address
    )


class ProcessWaits:
    """This is one reading of a process. Each part is read when it is first needed."""

    def __init__(self, pid: int) -> None:
        self.pid = pid

    @cached_property
    def waits(self) -> list[Wait]:
        """Return the wait of each thread, with the main thread first."""
        threads = thread_ids(self.pid)
        return [wait for thread in threads if (wait := read_wait(self.pid, thread))]

    @cached_property
    def mappings(self) -> tuple[Mapping, ...]:
        return read_mappings(self.pid)

    @cached_property
    def words(self) -> list[str]:
        return read_command(self.pid)

    @cached_property
    def pipe_ends(self) -> set[tuple[str, bool]]:
        """Return each pipe that the process has open, and whether that is for writing."""
        ends = set()
        with contextlib.suppress(OSError), os.scandir(f"/proc/{self.pid}/fd") as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    if (target := os.readlink(entry.path)).startswith("pipe:"):
                        ends.add((target, bool(os.lstat(entry.path).st_mode & 0o200)))
        return ends

    def file_at(self, descriptor: int) -> str:
        try:
            return os.readlink(f"/proc/{self.pid}/fd/{descriptor}")
        except OSError:
            return ""

    def descriptors_in(self, wait: Wait) -> list[int]:
        if wait.call == "poll":
            address, count = wait.arguments[0], min(wait.arguments[1], _MOST_POLLED)
            data = read_memory(self.pid, address, count * _POLL_ENTRY.size)
            whole = data[: len(data) - len(data) % _POLL_ENTRY.size]
            return [entry[0] for entry in _POLL_ENTRY.iter_unpack(whole)]
        has_one = wait.call in ("read", "write", "connect", "accept", "file-lock")
        return [wait.arguments[0] & 0xFFFFFFFF] if has_one else []

    def awaits_gil(self, wait: Wait) -> bool:
        return wait.call == "futex" and wait.has_timeout and self._is_at_gil(wait)

    def awaits_gils_mutex(self, wait: Wait) -> bool:
        return wait.is_on_own_lock and not wait.is_at_work and self._is_at_gil(wait)

    def _is_at_gil(self, wait: Wait) -> bool:
        """Return whether a futex is in the interpreter's data, where the GIL is."""
        mapping = mapping_at(self.mappings, wait.arguments[0])
        if mapping and not mapping.path:
            mapping = mapping_at(self.mappings, mapping.start - 1)
        return bool(mapping and _INTERPRETER.search(mapping.path))
