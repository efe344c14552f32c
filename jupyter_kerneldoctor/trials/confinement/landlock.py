"""A program that runs a command under Landlock and seccomp, for systems that forbid namespaces.

Its arguments are a file of JSON that holds `scratch` and `network`, and then the command. Landlock
refuses each write outside the scratch folder. Seccomp hands what Landlock does not cover on older
systems to this process, which stays outside and answers through `CallGuard`.
"""

import contextlib
import json
import os
import signal
import struct
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from . import seccomp
from .call_guard import CallGuard
from .linux import call, drop_capabilities, end_with_parent, harmless_devices, shell_status

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_NO_NEW_PRIVILEGES, _ADOPT_ORPHANS = 38, 36
_WRITE_FILE, _REMOVE_AND_MAKE, _MOVE, _TRUNCATE = 0x2, 0x1FF0, 0x2000, 0x4000
_OWN_ABSTRACT_SOCKETS_AND_SIGNALS = 0x3


def main() -> None:
    settings, command = json.loads(Path(sys.argv[1]).read_bytes()), sys.argv[2:]
    scratch = os.path.realpath(settings["scratch"])
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    end_with_parent(signal.SIGTERM)
    call("prctl", _ADOPT_ORPHANS, 1, 0, 0, 0)  # So that each process of the trial stays below us.
    try:
        # Both restrictions hold only for the thread that takes them on, and for what it starts.
        with ThreadPoolExecutor(1) as thread:
            listener, child = thread.submit(_start_confined, command, scratch).result()
        guard = CallGuard(scratch, settings["network"])
        threading.Thread(target=seccomp.answer, args=(listener, guard.check), daemon=True).start()
        while (ended := os.wait())[0] != child:
            pass
    finally:
        _end_descendants()
    sys.exit(shell_status(ended[1]))


def _start_confined(command: list[str], scratch: str) -> tuple[int, int]:
    drop_capabilities()
    call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _forbid_writes_outside(scratch)
    listener = seccomp.install(CallGuard.RULES)
    return listener, os.posix_spawn(command[0], command, os.environ, setsid=True)


def _forbid_writes_outside(scratch: str) -> None:
    version = call("syscall", _CREATE_RULESET, None, 0, 1)
    to_files = _WRITE_FILE | _TRUNCATE * (version >= 3)
    every_write = to_files | _REMOVE_AND_MAKE | _MOVE * (version >= 2)
    handled = struct.pack("3Q", every_write, 0, _OWN_ABSTRACT_SOCKETS_AND_SIGNALS * (version >= 6))
    ruleset = call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    writable = [*harmless_devices(), "/dev/ptmx", "/dev/pts"]  # `!ls` runs on a new terminal.
    # CUDA names its threads through /proc. Root could change the system's settings there.
    writable += [] if os.access("/proc/sys/kernel/core_pattern", os.W_OK) else ["/proc"]
    for path, rights in {scratch: every_write, **dict.fromkeys(writable, to_files)}.items():
        with contextlib.suppress(FileNotFoundError):
            opened = os.open(path, os.O_PATH)
            call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, opened), 0)
    call("syscall", _RESTRICT_SELF, ruleset, 0)


def _end_descendants() -> None:
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        with contextlib.suppress(ChildProcessError):
            os.wait()


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(str(error))
