"""One runner, as the command and the server see it."""

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from ..serial import Json, to_json
from ..system.child_process import python_command
from .leftovers import clean_up

Goal = Literal["minimize", "find-fix"]
_ENDING_SECONDS = 20


@dataclass(frozen=True)
class Options:
    """`variables` are the dead kernel's environment variables, if its server knows them."""

    variables: Mapping[str, str] | None = None
    seconds: float | None = None
    memory: int | None = None
    network: bool = False
    unprotected: bool = False


class Job:
    def __init__(self, goal: Goal, incident: Json, options: Options) -> None:
        self._folder = os.path.join(tempfile.gettempdir(), f"kerneldoctor-{os.urandom(6).hex()}")
        # In a session of its own, so that it outlives a kill of our group, and cleans up.
        self._process = subprocess.Popen(
            python_command(f"{__package__}.runner"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        request = {"goal": goal, "incident": incident, "options": to_json(options)}
        self._send(request | {"folder": self._folder})

    def news(self) -> Iterator[Json]:
        """Yield the runner's messages: question, progress, trial, result, refusal or cancelled."""
        assert self._process.stdout is not None
        for line in self._process.stdout:
            yield json.loads(line)

    def answer(self, agrees: bool) -> None:
        self._send(agrees)

    def cancel(self) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):
            self._process.stdin.close()

    def close(self) -> None:
        self.cancel()
        try:
            self._process.wait(_ENDING_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        clean_up(self._folder)

    def _send(self, value: object) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError, ValueError):  # It has ended, which `news` will show.
            self._process.stdin.write(json.dumps(value).encode() + b"\n")
            self._process.stdin.flush()
