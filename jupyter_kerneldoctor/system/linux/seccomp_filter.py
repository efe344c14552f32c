"""This module compiles rules about system calls into a seccomp filter."""

import errno
import os
import struct
from collections.abc import Iterable
from typing import NamedTuple

_ALLOW, _FAIL = 0x7FFF0000, 0x50000
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT, _FIRST_X32_CALL = 0, 4, 16, 0x40000000
_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
# Each call's number on those two, or None where it does not exist.
NUMBERS: dict[str, tuple[int, int | None]] = {
    "open": (2, None), "openat": (257, 56), "openat2": (437, 437), "truncate": (76, 45),
    "ioctl": (16, 29), "seccomp": (317, 277), "io_uring_setup": (425, 425),
    "connect": (42, 203), "sendto": (44, 206), "sendmsg": (46, 211), "sendmmsg": (307, 269),
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131), "pidfd_send_signal": (424, 424),
    "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240),
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "lchown": (94, None), "fchown": (93, 55), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "setxattrat": (463, 463),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "removexattrat": (466, 466), "file_setattr": (469, 469),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195),
    "semget": (64, 190), "semop": (65, 193), "semtimedop": (220, 192), "semctl": (66, 191),
    "msgget": (68, 186), "msgsnd": (69, 189), "msgrcv": (70, 188), "msgctl": (71, 187),
    "mq_open": (240, 180), "mq_unlink": (241, 181), "add_key": (248, 217), "keyctl": (250, 219),
    "creat": (85, None), "unlink": (87, None), "unlinkat": (263, 35), "rename": (82, None),
    "renameat": (264, 38), "renameat2": (316, 276), "mkdir": (83, None), "mkdirat": (258, 34),
    "rmdir": (84, None), "link": (86, None), "linkat": (265, 37), "symlink": (88, None),
    "symlinkat": (266, 36), "mknod": (133, None), "mknodat": (259, 33),
}  # fmt: skip


class Rule(NamedTuple):
    """`only_if` is (an argument's position, a mask, the value that it must then have)."""

    name: str
    action: int
    only_if: tuple[int, int, int] | None = None


def failing(error: int) -> int:
    """Return the action that makes a call fail with that error."""
    return _FAIL | error


def can_filter() -> bool:
    return os.uname().machine in _ARCHITECTURES


def program(rules: Iterable[Rule]) -> bytes:
    machine = os.uname().machine
    unknown = (_RETURN, 0, 0, failing(errno.ENOSYS))  # Another instruction set has other numbers.
    steps = [(_LOAD, 0, 0, _ARCHITECTURE_AT), (_IF_EQUAL, 1, 0, _ARCHITECTURES[machine]), unknown]
    steps += [(_LOAD, 0, 0, _NUMBER_AT), (_IF_AT_LEAST, 0, 1, _FIRST_X32_CALL), unknown]
    for rule in rules:
        if (number := number_of(rule.name)) is None:
            continue
        body = [(_RETURN, 0, 0, rule.action)]
        if rule.only_if:
            position, mask, value = rule.only_if
            load = (_LOAD, 0, 0, _ARGUMENTS_AT + 8 * position)
            body = [load, (_AND, 0, 0, mask), (_IF_EQUAL, 0, 1, value), *body]
        steps += [(_LOAD, 0, 0, _NUMBER_AT), (_IF_EQUAL, 0, len(body), number), *body]
    steps.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(struct.pack("HBBI", *each) for each in steps)


def number_of(name: str) -> int | None:
    return NUMBERS[name][list(_ARCHITECTURES).index(os.uname().machine)]
