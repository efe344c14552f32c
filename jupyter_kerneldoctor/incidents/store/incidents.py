"""Stores one file for each incident. There is no index or lock, so servers can share a folder."""

import os
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

from ...model import Incident
from ...serial import Json, from_json
from .files import data_folder, json_files, read_json, remove_abandoned_writes, write_json
from .saves import as_it_stands

MOST_UNSAVED = 50
_ID = re.compile(r"\w[\w-]{0,99}", re.ASCII)
BULKY_FIELDS = {
    "output",
    "python_stack",
    "native_stack",
    "history",
    "runtime",
    "runtime_copies",
    "changes",
    "activity",
    "reproducer",
}
BULKY_MEMORY_FIELDS = {"timeline", "cells", "variables", "neighbours"}
_BRIEF_SOURCE = 500
_BRIEF_VARIABLES = 50
_SAVING_TIME = timedelta(minutes=1)


def new_id(time: datetime, life_id: str | None = None) -> str:
    """A life dies once, so an id that names it shows that its death has been filed."""
    return f"{time:%Y%m%d-%H%M%S}{id_suffix(life_id or os.urandom(4).hex())}"


def id_suffix(life_id: str) -> str:
    import hashlib  # Late, as it brings 3 MB of OpenSSL into a watcher.

    return f"-{hashlib.sha256(os.fsencode(life_id)).hexdigest()[:8]}"


def parse_time(text: str) -> datetime:
    time = datetime.fromisoformat(text.replace("Z", "+00:00"))
    return time if time.tzinfo else time.replace(tzinfo=timezone.utc)


def keeps_variables(incident: Json) -> bool:
    """Return whether a death's variables have yet to be restored, or to be saved."""
    if rescue := incident.get("rescue"):
        return bool(rescue.get("state") == "available")
    is_new = abs(datetime.now(timezone.utc) - parse_time(incident["time"])) < _SAVING_TIME
    return incident["kind"] == "death" and not incident.get("complete", True) and is_new


def brief(incident: Json) -> Json:
    """Return the incident without its bulky fields."""
    kept = {name: value for name, value in incident.items() if name not in BULKY_FIELDS}
    memory, cell = kept.get("memory"), kept.get("cell")
    if isinstance(memory, dict):
        kept["memory"] = {name: memory[name] for name in memory if name not in BULKY_MEMORY_FIELDS}
    if isinstance(cell, dict) and isinstance(cell.get("source"), str):
        kept["cell"] = {**cell, "source": cell["source"][:_BRIEF_SOURCE]}
    if isinstance(rescue := kept.get("rescue"), dict):
        lists = {name: each for name, each in rescue.items() if isinstance(each, list)}
        kept["rescue"] = rescue | {name: each[:_BRIEF_VARIABLES] for name, each in lists.items()}
    return kept


@dataclass(frozen=True)
class _Entry:
    time: datetime
    brief: Json
    age_from: datetime  # its time, unless a wrong clock has dated it ahead
    size: int = 0


def _stored_entry(incident: Json, file: os.stat_result) -> _Entry:
    time, now = parse_time(incident["time"]), datetime.now(timezone.utc)
    written = datetime.fromtimestamp(min(file.st_mtime, now.timestamp()), timezone.utc)
    return _Entry(time, incident, time if time <= now else written, file.st_size)


class IncidentStore:
    """The store works on JSON, so that fields which a later release added survive an update."""

    def __init__(self, warn: Callable[[str], object], folder: Path | None = None) -> None:
        self.folder = folder or data_folder() / "incidents"
        self._warn = warn
        self._lock = threading.RLock()
        self._unsaved: dict[str, Json] = {}
        self._read: dict[str, tuple[object, _Entry | None]] = {}

    def add(self, incident: Json) -> None:
        with self._lock:
            was_failing = bool(self._unsaved)
            self._unsaved[incident["id"]] = incident
            try:
                for incident_id, waiting in list(self._unsaved.items()):
                    write_json(self._path(incident_id), waiting)
                    del self._unsaved[incident_id]
            except OSError as error:
                while len(self._unsaved) > MOST_UNSAVED:
                    del self._unsaved[next(iter(self._unsaved))]
                if not was_failing:
                    self._warn(f"cannot write to {self.folder} ({error}); incidents stay in memory")

    def is_saved(self, incident_id: str) -> bool:
        with self._lock:
            return incident_id not in self._unsaved

    def get(self, incident_id: str) -> Json | None:
        if not _ID.fullmatch(incident_id):
            return None
        with self._lock:
            found = self._unsaved.get(incident_id) or self._load(self._path(incident_id), dict)
        return found and as_it_stands(found)

    def update(self, incident_id: str, changes: Json) -> Json | None:
        """Return the changed incident, or None if it has been deleted."""
        with self._lock:
            if (incident := self.get(incident_id)) is not None:
                incident = {**incident, **changes}
                self.add(incident)
            return incident

    def delete(self, incident_id: str) -> None:
        """Delete an incident whose id came from `get` or `list`."""
        with self._lock:
            path = self._path(incident_id)
            if self._unsaved.pop(incident_id, None) is None or path.exists():
                path.unlink(missing_ok=True)

    def list(
        self,
        *,
        kernel_id: str | None = None,
        notebook: str | None = None,
        kind: str | None = None,
        before: tuple[datetime, str] | None = None,
        limit: int | None = None,
    ) -> list[Json]:
        """Return brief incidents, newest first. `before` is a time and an id."""
        return [
            as_it_stands(entry.brief)
            for entry in self._entries()
            if kernel_id in (None, entry.brief["kernel"]["id"])
            and notebook in (None, entry.brief.get("notebook"))
            and kind in (None, entry.brief["kind"])
            and (before is None or (entry.time, entry.brief["id"]) < before)
        ][:limit]

    def prune(
        self, count: int, days: float, size: int, newest: str | None = None
    ) -> Sequence[Json]:
        """Return what was deleted. `newest` is the id just added, whatever the others' dates.

        An incident stays for as long as it has variables to restore."""
        now, total, deleted = datetime.now(timezone.utc), 0, []
        entries = sorted(
            self._entries(), key=lambda each: (each.brief["id"] == newest, each.age_from)
        )
        for position, entry in enumerate(reversed(entries)):
            total += entry.size
            too_old = (now - entry.age_from) / timedelta(days=1) > days
            if too_old or position >= count or (position and total > size):
                if keeps_variables(as_it_stands(entry.brief)):
                    continue
                try:
                    self.delete(entry.brief["id"])
                except OSError:
                    break  # A read-only folder does not grow either.
                deleted.append(entry.brief)
        remove_abandoned_writes(self.folder)
        return deleted

    def _path(self, incident_id: str) -> Path:
        return self.folder / f"{incident_id}.json"

    def _entries(self) -> tuple[_Entry, ...]:
        with self._lock:
            self._scan()
            entries = {entry.brief["id"]: entry for _, entry in self._read.values() if entry}
            for incident_id, incident in self._unsaved.items():
                time = parse_time(incident["time"])
                entries[incident_id] = _Entry(time, brief(incident), time)
        order = sorted(entries, key=lambda name: (entries[name].time, name), reverse=True)
        return tuple(entries[name] for name in order)

    def _scan(self) -> None:
        """Read only the files that changed, so a bad one is warned about once."""
        known, self._read = self._read, {}
        try:
            files = json_files(self.folder)
        except OSError as error:
            if "" not in known:
                self._warn(f"cannot read {self.folder} ({error})")
            self._read[""] = (None, None)
            return
        for file in files:
            try:
                status = file.stat()
            except OSError:
                continue  # Another server has just deleted it.
            version = (status.st_ino, status.st_mtime_ns, status.st_size)
            known_version, entry = known.get(file.name, (None, None))
            if known_version != version:
                found = self._load(Path(file.path), brief)
                entry = _stored_entry(found, status) if found else None
            self._read[file.name] = (version, entry)

    def _load(self, path: Path, select: Callable[[Json], Json]) -> Json | None:
        try:
            incident = select(read_json(path))
            checked = from_json(Incident, incident)
            parse_time(checked.time)
            if checked.id != path.stem or not _ID.fullmatch(checked.id):
                raise ValueError("its id is not its name")
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError) as error:
            self._warn(f"skipping {path}: {error}")
            return None
        return incident
