"""Judges the system calls that Landlock does not cover on every version of Linux.

A trial may signal, connect to and change the attributes of what is its own, and nothing else.
"""

import contextlib
import ctypes
import errno
import glob
import ipaddress
import os
import re
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

import psutil

from ...system.linux.seccomp_filter import Rule, failing
from .seccomp import ASK, Call

_SIGNALS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_send_signal")
_SENDS = ("connect", "sendto", "sendmsg", "sendmmsg")
_CHANGES_BY_PATH = (
    *("truncate", "chmod", "chown", "lchown", "utime", "utimes"),
    *("setxattr", "lsetxattr", "removexattr", "lremovexattr"),
)
_CHANGES_BY_DESCRIPTOR = ("fchmod", "fchown", "fsetxattr", "fremovexattr")
_CHANGES_BY_BOTH = (
    *("fchmodat", "fchmodat2", "fchownat", "futimesat", "utimensat"),
    *("setxattrat", "removexattrat", "file_setattr"),
)
_SHARED_WITH_THE_USER = (
    *("shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl"),
    *("msgget", "msgsnd", "msgrcv", "msgctl", "mq_open", "mq_unlink", "add_key", "keyctl"),
)
_CURRENT_FOLDER, _LONGEST_PATH, _LONGEST_ADDRESS = -100, 4096, 128
_MESSAGE_BYTES, _MOST_MESSAGES = 64, 1024
_SET_FILE_FLAGS = (0x40086602, 0x401C5820)
_EMPTIES_WHILE_READING = (os.O_ACCMODE | os.O_TRUNC, os.O_RDONLY | os.O_TRUNC)


class CallGuard:
    RULES = (
        *(Rule(name, ASK) for name in (*_SIGNALS, *_SENDS)),
        *(Rule(name, ASK) for name in _CHANGES_BY_PATH + _CHANGES_BY_DESCRIPTOR + _CHANGES_BY_BOTH),
        *(Rule(name, failing(errno.EACCES)) for name in _SHARED_WITH_THE_USER),
        *(Rule("ioctl", failing(errno.EACCES), (1, 0xFFFFFFFF, each)) for each in _SET_FILE_FLAGS),
        # Before Linux 6.2, Landlock lets a file be emptied that is opened only for reading.
        Rule("open", failing(errno.EACCES), (1, *_EMPTIES_WHILE_READING)),
        Rule("openat", failing(errno.EACCES), (2, *_EMPTIES_WHILE_READING)),
        # A filter cannot see what these ask for. Programs do without them on older systems.
        *(Rule(name, failing(errno.ENOSYS)) for name in ("openat2", "io_uring_setup")),
    )

    def __init__(self, scratch: str, has_network: bool) -> None:
        self._scratch, self._has_network = scratch, has_network

    def check(self, call: Call) -> None:
        """Raise the error that the call is to fail with, if it must not go on."""
        if call.name in _SIGNALS:
            _check_signal(call)
        elif call.name in _SENDS:
            for address in _addresses(call):
                self._check_address(call.thread, address)
        elif not self._is_in_scratch(_changed_file(call)):
            raise OSError(errno.EACCES, "")

    def _check_address(self, thread: int, address: bytes) -> None:
        family = int.from_bytes(address[:2], "little")
        if family == socket.AF_UNIX:
            if address[2:3] == b"\0":
                is_own = b"@" + address[3:] in _own_abstract_sockets()
            else:
                path = os.fsdecode(address[2:].partition(b"\0")[0])
                is_own = self._is_in_scratch(_resolved(thread, _CURRENT_FOLDER, path))
            if not is_own:
                raise OSError(errno.ECONNREFUSED, "")
        elif family not in (socket.AF_UNSPEC, socket.AF_NETLINK) and not self._has_network:
            hosts: dict[int, bytes] = {socket.AF_INET: address[4:8], socket.AF_INET6: address[8:24]}
            if not (family in hosts and _is_this_machine(hosts[family])):
                raise OSError(errno.ENETUNREACH, "")
            if not _is_own_port(int.from_bytes(address[2:4], "big")):
                raise OSError(errno.ECONNREFUSED, "")

    def _is_in_scratch(self, path: str) -> bool:
        return Path(path).is_relative_to(self._scratch)


def _check_signal(call: Call) -> None:
    target = ctypes.c_int(call.arguments[0]).value
    if call.name == "pidfd_send_signal":
        about = Path(f"/proc/{call.thread}/fdinfo/{target}").read_text()
        target = int(about.partition("Pid:")[2].split()[0])
    if target == 0:
        return  # The trial has a session of its own, so the caller's group is the trial's.
    if target < 0:
        # A group lies within one session, so it is the trial's if one of its members is.
        is_own = any(_group_of(process) == -target for process in _own_processes())
        if not is_own:
            raise OSError(errno.ESRCH, "")
        return
    try:
        is_own = os.getpid() in [parent.pid for parent in psutil.Process(target).parents()]
    except psutil.NoSuchProcess:
        raise OSError(errno.ESRCH, "") from None
    if not is_own:
        raise OSError(errno.EPERM, "")


def _group_of(process: psutil.Process) -> int | None:
    with contextlib.suppress(OSError):
        return os.getpgid(process.pid)
    return None


def _addresses(call: Call) -> Iterator[bytes]:
    """Yield each address that the call names. A send on a connected socket names none."""
    _, second, third, _, fifth, sixth = call.arguments
    places = [(second, third)] if call.name == "connect" else [(fifth, sixth)]
    if call.name in ("sendmsg", "sendmmsg"):
        count = min(third & 0xFFFFFFFF, _MOST_MESSAGES) if call.name == "sendmmsg" else 1
        starts = range(second, second + count * _MESSAGE_BYTES, _MESSAGE_BYTES)
        places = [struct.unpack("=QI", _read(call.thread, start, 12)) for start in starts]
    for pointer, size in places:
        if pointer and (size := min(size & 0xFFFFFFFF, _LONGEST_ADDRESS)):
            yield _read(call.thread, pointer, size)


def _is_this_machine(packed: bytes) -> bool:
    host = ipaddress.ip_address(packed)
    host = getattr(host, "ipv4_mapped", None) or host
    return host.is_loopback or host.is_unspecified


def _is_own_port(port: int) -> bool:
    """Say whether the trial listens on that port, and nothing of the user's does."""
    listeners = {
        fields[9]
        for table in ("tcp", "tcp6", "udp", "udp6")
        for fields in _socket_table(table)
        if int(fields[1].rpartition(b":")[2], 16) == port
        and (table.startswith("udp") or fields[3] == b"0A")
    }
    return bool(listeners) and listeners <= _own_socket_inodes()


def _own_abstract_sockets() -> set[bytes]:
    inodes = _own_socket_inodes()
    return {b" ".join(fields[7:]) for fields in _socket_table("unix") if fields[6] in inodes}


def _socket_table(name: str) -> list[list[bytes]]:
    with contextlib.suppress(FileNotFoundError):  # IPv6 may be turned off.
        return [line.split() for line in Path("/proc/net", name).read_bytes().splitlines()[1:]]
    return []


def _own_socket_inodes() -> set[bytes]:
    inodes = set()
    for process in _own_processes():
        for link in glob.glob(b"/proc/%d/fd/*" % process.pid):
            with contextlib.suppress(OSError):
                inodes.update(re.findall(rb"^socket:\[(\d+)\]", os.readlink(link)))
    return inodes


def _own_processes() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def _changed_file(call: Call) -> str:
    folder, pointer = ctypes.c_int(call.arguments[0]).value, call.arguments[1]
    if call.name in _CHANGES_BY_PATH:
        folder, pointer = _CURRENT_FOLDER, call.arguments[0]
    elif call.name in _CHANGES_BY_DESCRIPTOR:
        pointer = 0
    path = _read(call.thread, pointer, _LONGEST_PATH).partition(b"\0")[0] if pointer else b""
    return _resolved(call.thread, folder, os.fsdecode(path))


def _resolved(thread: int, folder: int, path: str) -> str:
    """Follow the path as the calling thread would, from the folder that has that descriptor."""
    start = f"/proc/{thread}/cwd" if folder == _CURRENT_FOLDER else f"/proc/{thread}/fd/{folder}"
    return os.path.realpath(os.path.join(start, re.sub("^/proc/self/", f"/proc/{thread}/", path)))


def _read(thread: int, pointer: int, size: int) -> bytes:
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, pointer)
