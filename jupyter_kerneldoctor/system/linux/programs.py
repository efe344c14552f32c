"""This module runs the programs in this folder, which do what could crash or hang the server."""

import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path


def run_program(
    name: str,
    arguments: Iterable[object],
    seconds: float,
    stdin: bytes | memoryview = b"",
    bare: bool = False,
) -> "subprocess.CompletedProcess[bytes]":
    """Run a program. A `bare` one has only the standard library, and starts much faster."""
    flags = ["-I", "-S"] if bare else []
    return subprocess.run(
        [sys.executable, *flags, str(Path(__file__).with_name(name)), *map(str, arguments)],
        # pystack's libdw would otherwise ask a debuginfod server for symbols.
        env={**os.environ, "DEBUGINFOD_URLS": ""},
        input=stdin,
        capture_output=True,
        timeout=max(seconds, 0),
    )


def last_words(program: "subprocess.CompletedProcess[bytes]") -> str:
    return program.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
