"""Remembers the packages with which kernels and cells have worked, in a file per environment."""

import contextlib
import os
import time
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ...model import SCHEMA
from ...serial import from_json, to_json
from ...system.installs.disk import modified
from .files import json_files, read_json, write_json

_MOST_STATES, _MOST_CELLS, _MOST_ENVIRONMENTS = 5, 2000, 50
_FRESH_SECONDS = 86400


@dataclass(frozen=True)
class WorkingState:
    """A kernel started with these versions, and ran the cells that have these checksums."""

    versions: Mapping[str, str]
    cells: tuple[int, ...] = ()


@dataclass(frozen=True)
class _Record:
    prefix: str
    states: tuple[WorkingState, ...] = ()  # the latest first
    schema: int = SCHEMA


def checksum(text: str) -> int:
    return zlib.crc32(text.strip().encode(errors="replace"))


class EnvironmentStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def working_states(self, prefix: str) -> tuple[WorkingState, ...]:
        """Return the states with the latest first. A record that cannot be read counts as none."""
        try:
            record = from_json(_Record, read_json(self._path(prefix)))
        except (OSError, ValueError):
            return ()
        return record.states if record.prefix == prefix else ()

    def note_working(self, prefix: str, versions: Mapping[str, str], cells: Iterable[int]) -> None:
        path, states = self._path(prefix), self.working_states(prefix)
        known = next((each.cells for each in states if each.versions == versions), ())
        latest = WorkingState(versions, tuple(dict.fromkeys([*known, *cells]))[-_MOST_CELLS:])
        if states[:1] == (latest,) and time.time() - modified(str(path)) < _FRESH_SECONDS:
            return
        others = [each for each in states if each.versions != versions][: _MOST_STATES - 1]
        # The store of incidents has its own warning for a folder that cannot be written.
        with contextlib.suppress(OSError):
            write_json(path, to_json(_Record(prefix, (latest, *others))))
            files = sorted((each.path for each in json_files(self._folder)), key=modified)
            for file in files[:-_MOST_ENVIRONMENTS]:
                os.unlink(file)

    def _path(self, prefix: str) -> Path:
        return self._folder / f"{checksum(prefix):08x}.json"
