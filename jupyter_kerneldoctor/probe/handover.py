"""This module keeps a launch pipe flowing without the server. The server uses this too."""

from __future__ import annotations

import _thread
import contextlib
import os
import shutil
import subprocess


def hand_over(pipe: int, console: int) -> None:
    """Start `cat` to copy the pipe to the console. A job that a cell started may write to the pipe
    for days, and would die with no reader. `cat` belongs to no kernel or server, and ends with the
    last writer."""
    with contextlib.suppress(OSError, RuntimeError):
        relay = subprocess.Popen(
            [shutil.which("cat", path=os.defpath) or "cat"],
            stdin=pipe,
            stdout=console,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
        _thread.start_new_thread(relay.wait, ())
