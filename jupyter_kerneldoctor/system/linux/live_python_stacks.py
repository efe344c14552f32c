"""This module reads a process's Python stacks without stopping it or needing its GIL. It uses
py-spy, because pystack takes seconds over a kernel's heap."""

import contextlib
import functools
import json
import subprocess

from ...model import PythonFrame, PythonThread
from ...serial import Json

_SECONDS = 20
_MOST_FRAMES = 100


def read_python_stacks(pid: int) -> tuple[PythonThread, ...]:
    """Return the stacks, or none if ptrace is forbidden or py-spy does not know this Python."""
    with contextlib.suppress(OSError, ValueError, subprocess.TimeoutExpired):
        if program := _program():
            command = [program, "dump", "--nonblocking", "--json", "--pid", str(pid)]
            dumped = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
            )
            threads = json.loads(dumped.stdout)
            return tuple(_thread(each, is_oldest=each is threads[-1]) for each in threads)
    return ()


@functools.cache
def _program() -> str | None:
    """Return the path of py-spy, which need not be on the PATH."""
    import importlib.metadata  # Late, as it is large.

    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        files = importlib.metadata.files("py-spy") or ()
        return next((str(each.locate()) for each in files if each.name == "py-spy"), None)
    return None


def _thread(dumped: Json, is_oldest: bool) -> PythonThread:
    frames = tuple(
        PythonFrame(each["filename"][:500], each["line"], each["name"].rpartition(".")[2][:500])
        for each in dumped["frames"][:_MOST_FRAMES]
    )
    name = (dumped["thread_name"] or "")[:100]
    return PythonThread(dumped["os_thread_id"], name, frames, is_oldest, ident=dumped["thread_id"])
