"""This module lists the system calls that a fork may not make while it runs the user's code."""

import errno
import os
import sys

from ...serial import Json
from ...system.linux.seccomp_filter import Rule, can_filter, failing, program

# Landlock covers none of these on every system.
_ALWAYS = """connect sendto sendmsg sendmmsg kill tkill tgkill pidfd_send_signal truncate
rt_sigqueueinfo rt_tgsigqueueinfo chmod fchmod fchmodat fchmodat2 chown lchown fchown fchownat
utime utimes futimesat utimensat setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr
fremovexattr removexattrat file_setattr shmget shmat shmctl semget semop semtimedop semctl msgget
msgsnd msgrcv msgctl mq_open mq_unlink add_key keyctl"""
_WITHOUT_LANDLOCK = """creat unlink unlinkat rename renameat renameat2 mkdir mkdirat rmdir link
linkat symlink symlinkat mknod mknodat"""
_DENY = failing(errno.EACCES)


def filters() -> Json:
    if sys.platform != "linux" or not can_filter():
        return {"machine": None}
    always = [Rule(name, _DENY) for name in _ALWAYS.split()]
    always += [Rule(name, failing(errno.ENOSYS)) for name in ("openat2", "io_uring_setup")]
    always += _opening(os.O_ACCMODE | os.O_TRUNC, os.O_RDONLY | os.O_TRUNC)
    more = [Rule(name, _DENY) for name in _WITHOUT_LANDLOCK.split()]
    for flag in (os.O_WRONLY, os.O_RDWR, os.O_CREAT):
        more += _opening(flag, flag)
    return {
        "machine": os.uname().machine,
        "filter": program(always).hex(),
        "filter_without_landlock": program(always + more).hex(),
    }


def _opening(mask: int, flags: int) -> list[Rule]:
    return [Rule("open", _DENY, (1, mask, flags)), Rule("openat", _DENY, (2, mask, flags))]
