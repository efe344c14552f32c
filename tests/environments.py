"""Real virtual environments for tests, built once and kept under .heavy/."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

CACHE = Path(__file__).parent.parent / ".heavy"


def environment(*requirements, python=sys.executable):
    """The interpreter of a venv that holds `requirements`. It is shared: do not change it.

    Options for `uv pip install`, such as "--no-deps", may be among the requirements."""
    base = os.path.realpath(python) if os.path.exists(python) else str(python)
    digest = hashlib.sha256(repr((base, requirements)).encode()).hexdigest()[:12]
    label = re.sub(r"[^a-z0-9.]+", "-", "-".join(requirements).lower()).strip("-.")[:40]
    folder = CACHE / f"{label or 'empty'}-{digest}"
    interpreter = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    ready = folder / "ready"
    with _locked(CACHE / f"{folder.name}.lock"):
        if not (ready.exists() and interpreter.exists()):
            shutil.rmtree(folder, ignore_errors=True)
            _uv("venv", "--python", base, folder)
            if requirements:
                _uv("pip", "install", "--compile-bytecode", "--python", interpreter, *requirements)
            ready.touch()
    return interpreter


def conda_environment(*packages):
    """The folder of a shared environment from conda-forge."""
    folder = CACHE / "conda" / "-".join(packages).replace("=", "-")
    with _locked(CACHE / f"{folder.name}.lock"):
        if not (folder / "ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            create = ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge"]
            subprocess.run([*create, *packages], check=True)
            (folder / "ready").touch()
    return folder


def _uv(*words):
    command = [sys.executable, "-m", "uv", "--no-config", *map(str, words)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, f"{' '.join(command)}\n{result.stderr}"


@contextmanager
def _locked(path):
    """The system drops the lock with its holder, so a killed test run leaves none behind."""
    path.parent.mkdir(exist_ok=True)
    with path.open("w") as file:
        if os.name != "nt":
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX)
        yield
