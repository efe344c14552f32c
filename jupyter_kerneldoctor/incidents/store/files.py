"""Writes private JSON files that a reader, on any host, sees whole or not at all."""

import contextlib
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from jupyter_core.paths import jupyter_data_dir

from ...model import SCHEMA
from ...serial import Json

T = TypeVar("T")
LARGEST_FILE = 8 << 20
_TRIES_ON_WINDOWS = 20
_ABANDONED_AFTER_SECONDS = 86400


def data_folder() -> Path:
    return Path(jupyter_data_dir()) / "kerneldoctor"


def write_json(path: Path, value: Json) -> None:
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".tmp")
    try:
        with open(descriptor, "w", encoding="ascii") as file:
            file.write(json.dumps(value))
        _when_free(lambda: os.replace(temporary, path))
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def read_json(path: Path) -> Json:
    """Raise ValueError for anything but an object of a schema that this release knows."""
    with _when_free(lambda: path.open("rb")) as file:
        if os.fstat(file.fileno()).st_size > LARGEST_FILE:
            raise ValueError(f"it is larger than {LARGEST_FILE >> 20} MB")
        try:
            value = json.loads(file.read(), parse_constant=_refuse)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"it is not valid JSON ({error})") from None
    schema = value.get("schema") if isinstance(value, dict) else None
    if type(schema) is not int or schema < 1:
        raise ValueError("it has no schema number")
    if schema > SCHEMA:
        raise ValueError(f"a newer release wrote it (schema {schema})")
    return dict(value)


def _when_free(use: Callable[[], T]) -> T:
    """Windows cannot replace a file that is being read, or open one that is being replaced."""
    for _ in range(_TRIES_ON_WINDOWS if sys.platform == "win32" else 0):
        with contextlib.suppress(PermissionError):
            return use()
        time.sleep(0.01)
    return use()


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a number")


def json_files(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if entry.name.endswith(".json") and entry.is_file()]
    except (FileNotFoundError, NotADirectoryError):
        return []


def remove_abandoned_writes(folder: Path) -> None:
    for path in folder.glob(".*.tmp"):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                path.unlink()
