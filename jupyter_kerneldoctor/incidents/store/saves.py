"""A save is a private folder with one kernel's variables. Any process of its user may read it.

We write `about.json` and `cells.json`. The kernel or its fork writes `index` and `values`, and
marks `index` for as long as it does.
"""

import contextlib
import json
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ...model import SCHEMA, Rescue, Skipped, Variable
from ...probe.saves.index import END, Index, read_index
from ...serial import Json, from_json, to_json
from .. import rescue_reasons as reasons
from .. import reset_reasons
from .files import read_json, write_json
from .private import private

Purpose = Literal["crash", "restart", "ahead", "shutdown"]
FORMAT = 1
MOST_LISTED = 1000
_FILES = ("index", "values")
_QUIET_SECONDS = 30


class RescueError(Exception):
    """Variables cannot be saved or restored. The argument is the reason, in words for the user."""


@dataclass(frozen=True)
class About:
    id: str
    time: float
    expires: float
    kernel_id: str
    life_id: str
    python: str  # its first two numbers
    interpreter: str | None
    cwd: str | None  # at the launch
    notebook: str | None  # its real path, which follows a rename
    count: int
    size: int
    notebook_deleted: bool = False
    incident: str | None = None  # None for a restart
    pushed_out: int = 0  # this many older saves
    was_restored: bool = False
    fatal: tuple[str, ...] = ()  # Rebuilding these has killed a kernel.
    damage: str | None = None  # why its arrays may be wrong
    programs: tuple[str, ...] = ()  # the kernel's subprocesses
    purpose: Purpose = "crash"
    runaway: tuple[str, ...] = ()  # These variables were filling the memory.
    runaway_size: int = 0  # and so was a local of this size
    merge_rows: int | None = None  # that the running merge would have made
    note: str | None = None  # on what happened between a save ahead and the death
    format: int = FORMAT
    schema: int = SCHEMA


@dataclass
class Save:
    folder: Path
    about: About

    @classmethod
    def at(cls, folder: Path) -> "Save":
        try:
            return cls(folder, from_json(About, read_json(folder / "about.json")))
        except FileNotFoundError:
            raise RescueError(reasons.GONE) from None
        except (OSError, ValueError) as error:
            raise RescueError(reasons.unreadable(folder, error)) from None

    def create(
        self, cells: list[Json], closing: contextlib.ExitStack, earlier: "Save | None"
    ) -> list[int]:
        """Make the files, and return the descriptors for the writer. Where it can be done, the
        values go into the same file as those of the `earlier` save."""
        private.make_folder(self.folder)
        private.make_folder(self.folder / "scratch")
        with contextlib.suppress(OSError):
            if earlier:
                os.link(earlier.folder / "values", self.folder / "values")
        descriptors = []
        for name in _FILES:
            descriptors.append(private.open_to_write(self.folder / name, name == "index"))
            closing.callback(os.close, descriptors[-1])
        write_json(self.folder / "about.json", to_json(self.about))
        with contextlib.suppress(OSError):  # The values matter more.
            write_json(self.folder / "cells.json", {"schema": SCHEMA, "cells": cells})
        return descriptors

    def change(self, **changes: object) -> None:
        """A full disk loses the change, and never the save."""
        with contextlib.suppress(OSError, RescueError):
            self.about = replace(Save.at(self.folder).about, **changes)  # type: ignore[arg-type]
            write_json(self.folder / "about.json", to_json(self.about))

    def delete(self) -> None:
        """A writer that is still at work stops when it finds its index gone."""
        shutil.rmtree(self.folder, ignore_errors=True)
        if (self.folder / "values").exists():
            raise RescueError(reasons.undeletable(self.folder))

    def drop_runaways(self) -> bool:
        """Cut off the variables that were filling the memory, which are written last and are often
        most of the save. Return whether there were any."""
        index, about = self.index(), self.about
        names, dropped = {*about.runaway, *index.header.get("locals", ())}, []
        kept = sorted(index.records.values(), key=lambda record: record["at"])
        while kept and kept[-1]["name"] in names:
            dropped.append(kept.pop())
        places = [range(each["place"], each["place"] + each["objects"]) for each in dropped]
        is_needed = any(place in own for e in kept for place in e["needs"] for own in places)
        values = (self.folder / "values").stat()
        is_large = dropped and 0 < about.runaway_size <= values.st_size - dropped[-1]["at"]
        if not is_large or is_needed or values.st_nlink > 1 or self.is_being_written():
            return False
        lines: list[Json] = [{"name": each["name"], "why": "no-room"} for each in dropped]
        lines += [END] * index.is_finished
        with (self.folder / "index").open("r+b") as file:  # A later line replaces an earlier one.
            file.truncate(file.seek(file.read().rfind(b"\n") + 1))
            file.write(b"".join(json.dumps(line).encode() + b"\n" for line in lines))
        os.truncate(self.folder / "values", dropped[-1]["at"])
        return True

    @contextlib.contextmanager
    def opened(self) -> Iterator[list[int]]:
        """Yield the index and the values. Reading them runs code, so they must be the user's."""
        if self.about.format != FORMAT:
            raise RescueError(reasons.NEWER_FORMAT)
        with contextlib.ExitStack() as closing:
            try:
                files = private.open_to_read(self.folder, _FILES, closing)
            except FileNotFoundError:
                raise RescueError(reasons.GONE) from None
            except OSError as error:
                raise RescueError(reasons.unreadable(self.folder, error)) from None
            if files is None:
                raise RescueError(reasons.not_private(self.folder, private.HOW_TO_MAKE_PRIVATE))
            yield files

    def is_being_written(self) -> bool:
        with self.opened() as files:
            try:
                return private.is_marked_as_written(self.folder / "index", files[0])
            except OSError:  # The file system has no locks.
                quiet = time.time() - max(os.fstat(each).st_mtime for each in files)
                return quiet < _QUIET_SECONDS and not self.index().is_finished

    def index(self) -> Index:
        with self.opened() as files:
            try:
                return read_index(files[0])
            except (OSError, ValueError) as error:
                raise RescueError(reasons.unreadable(self.folder, error)) from None

    def cells(self) -> list[Json]:
        with contextlib.suppress(OSError, ValueError, KeyError):
            return list(read_json(self.folder / "cells.json")["cells"])
        return []

    def bytes_written(self) -> int:
        with contextlib.suppress(OSError):
            return sum((self.folder / name).stat().st_size for name in _FILES)
        return 0

    def rescue_while_saving(self, variables: list[Json]) -> Rescue:
        about, largest = self.about, sorted(variables, key=lambda each: -each["size"])
        return Rescue(
            "available",
            about.note or reasons.pushed_out_others(about.pushed_out),
            tuple(Variable(v["name"][:200], v["type"], v["size"]) for v in largest[:MOST_LISTED]),
            about.count,
            about.size,
            save=str(self.folder),
            saving=True,
            saved_count=about.count,
            saved_size=about.size,
            expires=about.expires,
            is_from_before=about.purpose in ("ahead", "shutdown"),
        )

    def losses(self) -> list[Skipped]:
        """Return the variables, and the parts of variables, that are not in a finished save."""
        index = self.index()
        parts = [
            Skipped(name + gap["path"], reasons.for_gap(name, gap), part_of=name)
            for name in index.saved_variables()
            for gap in index.records[name]["gaps"]
        ]
        whys = _why_missing(index)
        names = (name for name in whys if whys[name]["why"] not in reasons.NEEDS_NO_RERUN)
        return [*(Skipped(name, reasons.for_skip(whys[name])) for name in names), *parts]

    def cut_off(self) -> list[str]:
        """Return the variables that are missing only for lack of time or room."""
        whys = _why_missing(self.index())
        return [name for name in whys if whys[name]["why"] in reasons.FOR_LACK_OF_ROOM]

    def lost_state(self) -> list[str]:
        """Say what no save can hold of the kernel's other state."""
        programs = [("program", each) for each in self.about.programs]
        return reset_reasons.sentences([*self.index().header["losses"], *programs], {})

    def rescue(self) -> Rescue:
        """Say what the save holds, once nothing more is being written."""
        try:
            index = self.index()
        except RescueError as reason:
            return Rescue("dropped", str(reason))
        variables: list[Json] = index.header["variables"]
        whys, whole = _why_missing(index), self.rescue_while_saving(variables)
        saved_count = len(index.saved_variables())
        cut = reasons.cut_short(saved_count, whole.count, whys.values())
        if not saved_count:
            return Rescue("none", cut or reasons.NOTHING_SAVABLE)
        skipped = (Skipped(name[:200], reasons.for_skip(whys[name])) for name in whys)
        kept_size = sum(each["size"] for each in variables if each["name"] in index.records)
        return replace(
            whole,
            reason=" ".join(filter(None, (cut, whole.reason))) or None,
            skipped=tuple(skipped)[:MOST_LISTED],
            saving=False,
            saved_count=saved_count,
            saved_size=min(kept_size, whole.size),
        )


def _why_missing(index: Index) -> dict[str, Json]:
    names = (each["name"] for each in index.header["variables"])
    return {n: index.failure(n) for n in names if n not in index.records}


def as_it_stands(incident: Json) -> Json:
    """Bring an incident's `rescue` up to date, since its save can change with nobody to say so."""
    rescue = incident.get("rescue")
    if not (rescue and (rescue.get("save") or rescue.get("state") == "available")):
        return incident
    try:
        if not rescue.get("save"):  # It was only ever in memory.
            raise RescueError(reasons.GONE)
        if time.time() > rescue["expires"]:
            raise RescueError(reasons.EXPIRED)
        if not os.path.exists(os.path.join(rescue["save"], "index")):
            raise RescueError(reasons.GONE)
        if rescue["saving"] and not (save := Save.at(Path(rescue["save"]))).is_being_written():
            return {**incident, "rescue": to_json(save.rescue())}
    except RescueError as reason:
        return {**incident, "rescue": without_save(rescue, str(reason))}
    return incident


def without_save(rescue: Json, reason: str) -> Json:
    """A restore stays on record after its save has gone."""
    dropped = {} if rescue["state"] == "restored" else {"state": "dropped", "reason": reason}
    return {**rescue, **dropped, "save": None, "saving": False}
