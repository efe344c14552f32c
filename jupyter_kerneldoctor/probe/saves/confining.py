"""This module keeps the writer from changing anything but the save, since pickling runs the user's
code. Each of the two means is used where the system has it."""

from __future__ import annotations

import contextlib
import ctypes
import os
import struct
import sys
from typing import Any

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_SET_SECCOMP, _NO_NEW_PRIVILEGES, _FILTER = 22, 38, 2
_WRITE_FILE, _REMOVE_AND_MAKE, _MOVE, _TRUNCATE = 0x2, 0x1FF0, 0x2000, 0x4000
_INSTRUCTION_BYTES = 8
_libc = ctypes.PyDLL(None)


def confine(plan: dict[str, Any]) -> None:
    """Some models pickle through a temporary file, so the save has a scratch folder for those."""
    sys.dont_write_bytecode = True
    os.environ["TMPDIR"] = vars(sys.modules["tempfile"])["tempdir"] = plan["scratch"]
    if sys.platform != "linux":
        return
    _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    has_landlock = _allow_writes_only_in(plan["scratch"])
    if plan["machine"] == os.uname().machine and sys.maxsize > 1 << 32:
        program = bytes.fromhex(plan["filter" if has_landlock else "filter_without_landlock"])
        code = ctypes.create_string_buffer(program)
        header = struct.pack("HP", len(program) // _INSTRUCTION_BYTES, ctypes.addressof(code))
        _call("prctl", _SET_SECCOMP, _FILTER, header, 0, 0)


def _allow_writes_only_in(folder: str) -> bool:
    version = _call("syscall", _CREATE_RULESET, None, 0, 1)
    to_files = _WRITE_FILE | _TRUNCATE * (version >= 3)
    every_write = to_files | _REMOVE_AND_MAKE | _MOVE * (version >= 2)
    ruleset = _call("syscall", _CREATE_RULESET, struct.pack("Q", every_write), 8, 0)
    if ruleset < 0:
        return False
    for path, rights in ((folder, every_write), (os.devnull, _WRITE_FILE)):
        with contextlib.suppress(OSError):
            rule = struct.pack("=Qi", rights, os.open(path, os.O_PATH))
            _call("syscall", _ADD_RULE, ruleset, 1, rule, 0)
    return _call("syscall", _RESTRICT_SELF, ruleset, 0) == 0


def _call(function: str, *arguments: object) -> int:
    wide = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    return int(_libc[function](*wide))
