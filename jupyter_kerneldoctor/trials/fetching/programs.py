"""Runs a package manager, and says in plain words why it failed."""

import os
import re
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from ...system.child_process import Child
from ..refusal import Cancelled

_LONGEST_SECONDS = 1800
_CONFLICT = "No such release fits the other packages."
_REASONS = {
    r"No space left|Disk quota exceeded": "The disk has no room for it.",
    r"NewConnectionError|ProxyError|SSLError|CondaHTTPError|Download error|dns error|Could not "
    r"resolve|Failed to (?:fetch|download)|error sending request|[Cc]onnection (?:refused|reset)"
    r"|network (?:was disabled|connectivity)|timed out|HTTP (?:error )?[45]\d\d": (
        "It could not be fetched, because the package index did not provide it."
    ),
    r"ResolutionImpossible|conflict|[Cc]annot solve|installable|Unsatisfiable": _CONFLICT,
    r"No matching distribution|No solution found|PackagesNotFound|does not exist|No candidates": (
        "No such release was found that is ready-built for this Python."
    ),
    r"No module named pip|no such option": "This needs pip 22.2 or later in the environment.",
}
_QUIET = {"PYTHONDONTWRITEBYTECODE": "1", "NO_COLOR": "1"}
_NOT_REGISTERED = {"CONDA_REGISTER_ENVS": "false", "MAMBA_REGISTER_ENVS": "false"}


class Unavailable(Exception):
    pass


class Conflict(Unavailable):
    """The other packages do not allow it."""


class Programs:
    """They run in the kernel's folder, and with the user's own configuration."""

    def __init__(self, cwd: str, folder: Path, *stops: threading.Event) -> None:
        self._cwd, self._stops = cwd, stops
        self._env = {**os.environ, **_QUIET, **_NOT_REGISTERED, "TMPDIR": str(folder)}

    def run(self, argv: Sequence[str]) -> str:
        deadline, name = time.monotonic() + _LONGEST_SECONDS, os.path.basename(argv[0])
        try:
            with Child(argv, self._env, self._cwd) as child:
                while not (ending := child.wait(0.05)) and time.monotonic() < deadline:
                    if any(each.is_set() for each in self._stops):
                        raise Cancelled
        except OSError:
            raise Unavailable(f"It needs {name}, which cannot be started from here.") from None
        if not ending:
            raise Unavailable("Fetching it took too long.")
        if ending.code != 0:
            reason = reason_for(child.output)
            raise Conflict(reason) if reason == _CONFLICT else Unavailable(reason)
        return child.output


def reason_for(output: str) -> str:
    known = (words for pattern, words in _REASONS.items() if re.search(pattern, output))
    return next(known, "The installer could not install it.")
