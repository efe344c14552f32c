"""This module turns the flight records that nobody keeps up any more into incidents."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from ..model import Exit, Finding, Incident, Output, Rescue
from ..serial import Json, from_json, to_json
from ..system.memory import oom
from . import rescue_reasons
from .draft import IncidentDraft
from .manager import IncidentManager
from .output_masking import OutputMasker
from .past_tense import after_kernel, after_restored_kernel
from .saves import SaveManager, with_save_ahead
from .store.files import json_files, read_json
from .store.flights import FlightRecord, flights_folder, is_lost, this_place
from .store.incidents import id_suffix
from .store.saves import RescueError, Save

_LOST = "The Jupyter server ended without shutting this kernel down."
_UNFINISHED = "Kernel Doctor's process ended before it had been read."
_LOST_ALONE = "The kernel ended together with the process that watched it."


class FlightRecovery:
    def __init__(
        self, incidents: IncidentManager, saves: SaveManager, warn: Callable[[str], None]
    ) -> None:
        self._incidents, self._saves, self._warn = incidents, saves, warn
        self._folder = flights_folder()
        self._unreadable: set[str] = set()

    def look(self, own_lives: Collection[str]) -> None:
        try:
            paths = [Path(file.path) for file in json_files(self._folder)]
        except OSError:
            return
        for path in paths:
            if path.stem in own_lives or path.name in self._unreadable:
                continue
            try:
                record = from_json(FlightRecord, read_json(path))
                if not is_lost(record.place, record.processes, self._age(path)):
                    continue
            except FileNotFoundError:
                continue
            except (OSError, ValueError) as error:
                self._unreadable.add(path.name)
                self._warn(f"skipping {path}: {error}")
                continue
            if self._incidents.store.is_saved(self._file_once(record, path.stem)):
                with contextlib.suppress(OSError):
                    path.unlink()

    def _file_once(self, record: FlightRecord, life_id: str) -> str:
        """File the death, unless its own server or another one has filed it already."""
        incidents = self._incidents
        after_kernel(incidents, record.case.kernel.id)
        after_restored_kernel(incidents, life_id)
        for filed in incidents.store.list(kernel_id=record.case.kernel.id):
            if filed["id"].endswith(id_suffix(life_id)):
                if not filed.get("complete", True):
                    changes = {"complete": True, "native_stack_note": _UNFINISHED}
                    changes["rescue"] = filed.get("rescue") or to_json(self._rescue_of(filed))
                    if finished := incidents.update(filed["id"], changes):
                        incidents.announce(from_json(Incident, finished))
                return str(filed["id"])
        incident = incidents.build("death", _lost(record), life_id)
        if save := self._save_ahead(life_id):
            incident = with_save_ahead(incident, save)
        return incidents.file(incident).id

    def _save_ahead(self, life_id: str) -> Save | None:
        """If there are two, the kill has cut the newer short."""
        saves = self._saves.all()[::-1]
        own = [e for e in saves if (e.about.life_id, e.about.purpose) == (life_id, "ahead")]
        for newer in own[1:]:
            with contextlib.suppress(RescueError):
                newer.delete()
        return own[0] if own else None

    def _rescue_of(self, incident: Json) -> Rescue:
        """The kernel's fork may have saved its variables, with nobody left to say so."""
        for save in self._saves.all():
            if incident["id"].endswith(save.about.id):
                save.change(incident=incident["id"])
                return save.rescue_while_saving([])
        return Rescue("none", rescue_reasons.WATCHER_ENDED)

    def _age(self, path: Path) -> float:
        """Return a file's age by the file server's clock, which may differ from this host's."""
        try:
            with tempfile.NamedTemporaryFile(dir=self._folder, prefix=".", suffix=".tmp") as now:
                present = Path(now.name).stat().st_mtime
        except OSError:
            present = time.time()
        return present - path.stat().st_mtime


def _lost(record: FlightRecord) -> IncidentDraft:
    lost = (
        Finding("server-lost", _LOST) if record.has_server else Finding("watcher-lost", _LOST_ALONE)
    )
    draft = record.case.with_findings(lost)
    # The release that wrote the record may have masked less.
    mask = OutputMasker((), [cell.source for cell in draft.history.cells]).text
    draft = replace(draft, output=Output(mask(draft.output.stderr), mask(draft.output.stdout)))
    memory, pid = draft.evidence.memory, draft.kernel.pid
    finding = oom.at_the_limit(memory)
    # The system's log and counters say something only where they are the same ones.
    if record.place == this_place():
        kills = oom.logged_kills(record.started)
        draft = draft.with_evidence(memory=oom.with_logged_size(memory, pid, draft.time, kills))
        counter = record.oom_counter
        rise = counter.rise() if counter and counter.file != oom.HOST_COUNTER else None
        if logged := oom.named_in_log(pid, kills):
            finding = logged
        elif rise and rise > 0:
            # Any time may have passed since, so the rise alone may be a later process's.
            text = f"The OOM kill counter of the kernel's cgroup has risen by {rise} since."
            draft = draft.with_findings(finding)
            finding = Finding("oom-confirmed" if finding else "oom-likely", text)
    if finding and finding.kind == "oom-confirmed":
        draft = draft.with_evidence(exit=Exit(None, "SIGKILL"))
    return draft.with_findings(finding)
