"""Runs a command as a container or an old system would: `forbid.py WHAT,... COMMAND...`."""

import errno
import os
import sys

from jupyter_kerneldoctor.system.linux.seccomp_filter import NUMBERS, Rule, failing
from jupyter_kerneldoctor.trials.confinement import linux, seccomp

NEW_USER, NEW_MOUNTS, NO_NEW_PRIVILEGES = 0x10000000, 0x20000, 38
RULES = {
    "unshare": [Rule("unshare", failing(errno.EPERM))],
    "namespaces": [
        Rule("unshare", failing(errno.EPERM)),
        *(Rule("clone", failing(errno.EPERM), (0, flag, flag)) for flag in (NEW_USER, NEW_MOUNTS)),
    ],
    "landlock": [Rule("landlock_create_ruleset", failing(errno.ENOSYS))],
}

NUMBERS |= {
    "unshare": (272, 97),
    "clone": (56, 220),
    "landlock_create_ruleset": (444, 444),
}
linux.call("prctl", NO_NEW_PRIVILEGES, 1, 0, 0, 0)
seccomp.install([rule for what in sys.argv[1].split(",") for rule in RULES[what]])
os.execv(sys.argv[2], sys.argv[2:])
