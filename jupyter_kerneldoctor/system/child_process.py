"""This module runs a child process with bounded time and output, and leaves nothing running."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence

import psutil

from ..diagnosis.parsing.exit_status import exit_of
from ..model import Exit

MAX_OUTPUT_BYTES = 64 * 1024
# A grandchild that left the process group may hold the pipe open for ever.
DRAIN_SECONDS = 2.0


class Child:
    """Making a `Child` starts the program, or raises OSError or ValueError."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str], cwd: str) -> None:
        self._process = subprocess.Popen(
            argv,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
        )
        self.pid, self._tail = self._process.pid, b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError, psutil.Error):
            if sys.platform != "win32":
                os.killpg(self._process.pid, signal.SIGKILL)
            elif self._process.poll() is None:
                for descendant in psutil.Process(self._process.pid).children(recursive=True):
                    descendant.kill()
        self._process.kill()
        # Stuck on a dead network disk, even a killed process does not end.
        self.wait(DRAIN_SECONDS)
        self._reader.join(DRAIN_SECONDS)

    def wait(self, seconds: float) -> Exit | None:
        """Return how the program ended, or None if it is still running after `seconds`."""
        try:
            return exit_of(self._process.wait(seconds))
        except subprocess.TimeoutExpired:
            return None

    @property
    def output(self) -> str:
        """Return the end of stdout and stderr together. It is whole only after the `with` block."""
        return self._tail.decode("utf-8", "replace")

    def _read(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as pipe:
            while chunk := pipe.read(MAX_OUTPUT_BYTES):
                self._tail = (self._tail + chunk)[-MAX_OUTPUT_BYTES:]


def last_lines(text: str, count: int = 1) -> tuple[str, ...]:
    return tuple([line.strip()[:400] for line in text.splitlines() if line.strip()][-count:])


def describe_exit(ending: Exit) -> str:
    return ending.signal or f"exit code {ending.code}"


def python_command(module: str) -> list[str]:
    """Return the command that runs one of our modules, whatever files the current folder has."""
    start = "import sys; sys.path[:] = filter(None, sys.path); import runpy; "
    return [sys.executable, "-c", f"{start}runpy.run_module({module!r}, run_name='__main__')"]
