"""Finds, places and deletes saves, and keeps their incidents in step. All of it uses the disk."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..config import KernelDoctor
from ..model import KINDS_WITH_SAVES, Incident, Rescue
from ..serial import Json, to_json
from . import rescue_reasons as reasons
from .manager import IncidentManager
from .store.incidents import parse_time
from .store.private import private
from .store.save_folders import Room, is_in_memory, prepare, room_in, save_folders
from .store.saves import About, RescueError, Save, without_save

_OWN_FILES_BYTES = 64 << 10


class SaveManager:
    def __init__(self, settings: KernelDoctor, incidents: IncidentManager) -> None:
        self._settings, self.incidents = settings, incidents
        self._placing, self._noting = threading.Lock(), threading.Lock()
        self.on_deleted: Callable[[Save], None] = lambda save: None

    def all(self) -> list[Save]:
        """Return the saves, newest first. An incident can name one in another process's folder."""
        roots = {*save_folders(self._settings.rescue_dir), *save_folders("")}
        rescues = (each.get("rescue") or {} for each in self._endings())
        roots.update(Path(each["save"]).parent for each in rescues if each.get("save"))
        found = [save for root in filter(private.is_ours, roots) for save in _saves_in(root)]
        return sorted(found, key=lambda save: -save.about.time)

    def of_incident(self, incident: Json) -> Save:
        rescue = incident.get("rescue") or {}
        if incident["kind"] not in KINDS_WITH_SAVES:
            raise RescueError(reasons.NOT_A_DEATH)
        if not rescue.get("save"):
            was_restored = rescue.get("state") == "restored"
            raise RescueError(
                reasons.GONE if was_restored else rescue.get("reason") or reasons.GONE
            )
        return Save.at(Path(rescue["save"]))

    def find(self, wanted: str) -> Save:
        """`wanted` is the id of a save or of its incident, or the start or the end of that."""

        def fits(name: str | None) -> bool:
            return bool(name and (name.startswith(wanted) or name.endswith(wanted)))

        saves = [each for each in self.all() if fits(each.about.id) or fits(each.about.incident)]
        if len(saves) == 1:
            return saves[0]
        deaths = [each for each in self._endings() if fits(each["id"])]
        if len(deaths) == 1 and not saves:
            return self.of_incident(deaths[0])
        raise RescueError(choice(reasons.no_such_save(wanted, len(saves)), saves or self.all()))

    def place(
        self, about: About, memory: int, spare_memory: int, without_runaways: int
    ) -> tuple[Save, Room]:
        """Choose the folder for a save that needs between `about.size` and `memory` bytes."""
        with self._placing:
            older, problems = self.delete_expired(), []
            # A save ahead must cost no memory, and no save that is needed.
            if is_ahead := about.purpose == "ahead":
                self._make_way_ahead(older, without_runaways)
            untried = save_folders(self._settings.rescue_dir)
            while untried:
                spare_memory = 0 if is_ahead else spare_memory
                root, victims = _best(untried, older, about.size, memory, spare_memory)
                victims = [each for each in victims if each.about.was_restored or not is_ahead]
                for victim in victims:
                    self.delete(victim, reasons.PUSHED_OUT)
                older = [each for each in older if each not in victims]
                about = replace(about, pushed_out=about.pushed_out + len(victims))
                try:
                    prepare(root)
                    room = room_in(root, _taken(root, older), spare_memory)
                    if room.size > _OWN_FILES_BYTES:
                        return Save(root / about.id, about), room
                    problems.append(f"{root} has no room")
                except OSError as error:
                    problems.append(f"{root}: {error.strerror}")
                untried.remove(root)
            raise RescueError(reasons.nowhere(problems))

    def _make_way_ahead(self, older: list[Save], needed: int) -> None:
        """A save ahead may never be used, so no save is deleted for it. But if its other variables
        would not fit, older ones give up what was filling the memory."""
        roots = [e for e in save_folders(self._settings.rescue_dir) if not is_in_memory(e)]
        for save in older[::-1]:
            rooms = (room_in(root, _taken(root, older), 0).size for root in roots)
            if not (save.about.incident and save.folder.parent in roots):
                continue
            if max(rooms) >= needed + _OWN_FILES_BYTES:
                return
            with contextlib.suppress(OSError, RescueError):
                if save.drop_runaways():
                    self.note(save.about.incident, save.rescue())

    def delete(self, save: Save, reason: str) -> None:
        incident = save.about.incident and self.incidents.store.get(save.about.incident)
        save.delete()
        self.on_deleted(save)
        if incident and (rescue := incident.get("rescue")):
            with self._noting:
                self.incidents.update(incident["id"], {"rescue": without_save(rescue, reason)})

    def discard_with(self, incident: Json) -> None:
        """Delete an incident's save, if it has one, even before the incident says so."""
        for save in self.all():
            if (
                incident["id"].endswith(f"-{save.about.id}")
                or incident["id"] == save.about.incident
            ):
                self.delete(save, reasons.DISCARDED)

    def delete_expired(self) -> list[Save]:
        """Return the saves that are left, newest first."""
        left = self.all()
        for save in [each for each in left if time.time() > each.about.expires]:
            with contextlib.suppress(RescueError):
                self.delete(save, reasons.EXPIRED)
                left.remove(save)
        return left

    def note(self, incident_id: str, rescue: Rescue, is_restore: bool = False) -> None:
        """Store what has become of a death's variables. The end of the saving is old news once they
        have been restored or deleted."""
        with self._noting:
            stored = (self.incidents.store.get(incident_id) or {}).get("rescue") or {}
            is_deleted = stored.get("state") == "dropped" and stored["reason"] != reasons.GONE
            if is_restore or not (stored.get("restored_at") or is_deleted):
                self.incidents.update(incident_id, {"rescue": to_json(rescue)})

    def _endings(self) -> list[Json]:
        return [each for kind in KINDS_WITH_SAVES for each in self.incidents.store.list(kind=kind)]

    def follow_change(self, old: str, new: str | None) -> None:
        """Follow the rename of a file or a folder, or its deletion if `new` is None."""
        for save in self.all():
            notebook = Path(save.about.notebook or os.curdir)
            if notebook.is_relative_to(old) and not save.about.notebook_deleted:
                moved = new and str(new / notebook.relative_to(old))
                save.change(**({"notebook": moved} if moved else {"notebook_deleted": True}))


def with_save_ahead(incident: Incident, save: Save) -> Incident:
    """Make a save ahead the incident's own."""
    note = reasons.since_save(save.about.time, parse_time(incident.time).timestamp(), incident)
    save.change(incident=incident.id, note=note)
    diagnosis, rows = incident.diagnosis, save.about.merge_rows
    is_same_cell = all(each.start <= save.about.time for each in incident.memory.cells)
    if rows and is_same_cell and incident.cell and diagnosis.category == "out-of-memory":
        explanation = f"{reasons.merge_size(rows)} {diagnosis.explanation}"
        diagnosis = replace(diagnosis, explanation=explanation)
    rescue = save.rescue_while_saving([])
    with contextlib.suppress(RescueError):
        rescue = rescue if save.is_being_written() else save.rescue()
    return replace(incident, diagnosis=diagnosis, rescue=rescue)


def choice(problem: str, saves: Sequence[Save]) -> str:
    """Word a problem, with the saves that the user can choose from."""
    lines = [reasons.save_line(to_json(each.about)) for each in saves[:10]]
    return "\n".join([problem, "These saves are here:", *lines]) if lines else problem


def _saves_in(root: Path) -> Iterator[Save]:
    with contextlib.suppress(OSError):
        for folder in filter(private.is_ours, filter(Path.is_dir, root.iterdir())):
            with contextlib.suppress(RescueError):
                yield Save.at(folder)


def _taken(root: Path, saves: Sequence[Save]) -> int:
    return sum(each.bytes_written() for each in saves if each.folder.parent == root)


def _best(
    roots: list[Path], older: list[Save], least: int, most: int, spare_memory: int
) -> tuple[Path, list[Save]]:
    """Return a folder, and the older saves that must make way there."""
    rooms = {root: room_in(root, _taken(root, older), spare_memory).size for root in roots}
    least += _OWN_FILES_BYTES
    on_disk = [root for root in roots if not is_in_memory(root)]
    for candidates, needed in ((on_disk, max(most, least)), (roots, least)):
        if fitting := [root for root in candidates if rooms[root] >= needed]:
            return fitting[0], []
    for root in roots:
        # One that has been restored goes first, and then the oldest.
        here = [each for each in older if each.folder.parent == root]
        here.sort(key=lambda each: (not each.about.was_restored, each.about.time))
        victims, room = [], rooms[root]
        for save in here:
            victims.append(save)
            if (room := room + save.bytes_written()) >= least:
                return root, _only_those_needed(victims, room - least)
    return max(roots, key=lambda root: rooms[root]), []


def _only_those_needed(victims: list[Save], surplus: int) -> list[Save]:
    needed = []
    for save in reversed(victims):
        if save.bytes_written() <= surplus:
            surplus -= save.bytes_written()
        else:
            needed.append(save)
    return needed
