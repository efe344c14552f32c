"""Windows has no fork, so the launched process starts its own command again, under `run`."""

from __future__ import annotations

import _winapi
import ctypes
import os
import signal
import subprocess
import sys
from typing import Any

assert sys.platform == "win32"

_START_WATCHER = """\
import sys
if sys.argv[1] not in sys.path: sys.path.insert(0, sys.argv[1])
from jupyter_kerneldoctor.standalone.windows_watcher import watch
watch(sys.argv[3:], int(sys.argv[2]))"""
_EXTENDED_LIMITS, _FLAGS_AT = 9, 4
_KILL_ON_CLOSE_BUT_NOT_DESCENDANTS = 0x2000 | 0x1000
_kernel32: Any = ctypes.WinDLL("kernel32")
_kernel32.CreateJobObjectW.restype = _kernel32.CreateEventW.restype = ctypes.c_size_t


def stand_in(python: str, packages: str) -> None:
    """Return only if the watcher could not start the kernel."""
    words = getattr(sys, "orig_argv", None) or ["", "-m", "ipykernel_launcher", *sys.argv[1:]]
    launched = _kernel32.CreateEventW(None, True, False, None)
    os.set_handle_inheritable(launched, True)
    command = [python, "-I", "-c", _START_WATCHER, packages, str(launched), sys.executable]
    earlier = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        code = start_child([*command, *words[1:]]).wait()
    finally:
        signal.signal(signal.SIGINT, earlier)
    if _winapi.WaitForSingleObject(launched, 0) == _winapi.WAIT_OBJECT_0:
        end_with(code)


def start_child(argv: list[str], **options: Any) -> subprocess.Popen[bytes]:
    """Start a child that ends with us, and inherits the handles by which it is interrupted."""
    has_console = _kernel32.GetConsoleCP()
    flags = 0 if has_console else subprocess.CREATE_NO_WINDOW
    child = subprocess.Popen(argv, close_fds=False, creationflags=flags, **options)
    job, limits = ctypes.c_size_t(_kernel32.CreateJobObjectW(None, None)), (ctypes.c_uint * 36)()
    limits[_FLAGS_AT] = _KILL_ON_CLOSE_BUT_NOT_DESCENDANTS
    _kernel32.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
    _kernel32.AssignProcessToJobObject(job, ctypes.c_size_t(int(vars(child)["_handle"])))
    return child


def set_event(handle: int) -> None:
    _kernel32.SetEvent(ctypes.c_size_t(handle))


def end_with(code: int) -> None:
    os._exit(ctypes.c_int(code).value)
