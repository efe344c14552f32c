"""Stores incidents, and tells whoever listens. For any worker: all of it may wait for a disk."""

import functools
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from typing import Literal

from .. import units
from ..config import KernelDoctor
from ..containment import contained
from ..diagnosis.catalogue import Catalogue
from ..diagnosis.operator_files import load_catalogue
from ..model import Hang, Incident, Kind, Rescue
from ..serial import Json, to_json
from .building import build_incident
from .draft import IncidentDraft
from .installed import Past
from .store.environments import EnvironmentStore
from .store.flights import HEARTBEAT_SECONDS
from .store.incidents import IncidentStore, parse_time
from .trial_results import with_proven_fix

Action = Literal["created", "updated", "deleted"]
_ORDINALS = ("second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_SET_BY_OTHERS = ("seen", "notebook", "notebook_deleted", "in_console", "rescue")
# A lost kernel's death is dated by its last flight record, which may be this much too early.
_SAME_BLOW = timedelta(seconds=2 * HEARTBEAT_SECONDS)
_GAVE_UP = " Jupyter has given up restarting this kernel."


class IncidentManager:
    def __init__(
        self,
        settings: KernelDoctor,
        warn: Callable[[str], None],
        on_verdict: Sequence[Callable[[Incident], None]],
        on_delay: Callable[[float], None] = lambda seconds: None,
        store: IncidentStore | None = None,
    ) -> None:
        """Each of `on_verdict` is called once an incident is complete, and on each repeat."""
        self._settings, self._warn = settings, warn
        self._on_verdict, self._on_delay = on_verdict, on_delay
        self.on_change: list[Callable[[Action, Json], None]] = []
        self.store = store or IncidentStore(warn)
        self.environments = EnvironmentStore(self.store.folder.with_name("environments"))

    @functools.cached_property
    def catalogue(self) -> Catalogue:
        return load_catalogue(self._warn)

    def build(
        self,
        kind: Kind,
        draft: IncidentDraft,
        life_id: str | None = None,
        mapped_files: Sequence[str] | None = None,
        started: float | None = None,
    ) -> Incident:
        """`life_id` is given for a death. `started` is the time of the kernel's launch."""
        past = Past(started, self.environments) if started else None
        settings, catalogue = self._settings, self.catalogue
        return build_incident(kind, draft, settings, catalogue, life_id, mapped_files, past)

    def file(self, incident: Incident) -> "IncidentHandle":
        if incident.complete:
            incident = self.with_recurrence(incident)
        stored = to_json(incident)
        self.store.add(stored)
        self._tell("created", stored)
        self.prune(newest=incident.id)
        if incident.complete:
            self.announce(incident)
        return IncidentHandle(self, incident)

    def update(self, incident_id: str, changes: Json) -> Json | None:
        if updated := self.store.update(incident_id, changes):
            self._tell("updated", updated)
        return updated

    def delete(self, incident: Json) -> None:
        self.store.delete(incident["id"])
        self._tell("deleted", incident)

    def prune(self, newest: str | None = None) -> None:
        settings = self._settings
        limits = (settings.max_incidents, settings.max_age_days, settings.max_store_bytes)
        for deleted in self.store.prune(*limits, newest):
            self._tell("deleted", deleted)

    def note_delay(self, incident: Incident) -> None:
        self._on_delay((datetime.now(timezone.utc) - parse_time(incident.time)).total_seconds())

    def announce(self, incident: Incident) -> None:
        for listener in self._on_verdict:
            with contained("announcing a verdict"):
                listener(incident)

    def with_recurrence(self, incident: Incident) -> Incident:
        alike = [
            other
            for other in self.store.list(kind=incident.kind)
            if other.get("fingerprint") == incident.fingerprint and other["id"] != incident.id
        ]
        fixed = (self.store.get(other["id"]) for other in alike if other.get("proven_fix"))
        incident = with_proven_fix(incident, filter(None, fixed))
        week_ago = parse_time(incident.time) - timedelta(days=7)
        recent = [(parse_time(each["time"]), each["kernel"]["id"]) for each in alike]
        recent = [each for each in recent if each[0] > week_ago]
        recent.append((parse_time(incident.time), incident.kernel.id))
        times = _blows(recent) if _can_hit_many(incident) else len(recent)
        if times == 1:
            return incident
        sentence = f" This has happened {times} times this week."
        if times - 2 < len(_ORDINALS):
            sentence = f" This is the {_ORDINALS[times - 2]} time this week."
        return replace(_explained_further(incident, sentence), times_this_week=times)

    def _tell(self, action: Action, incident: Json) -> None:
        for listener in self.on_change:
            with contained("announcing a change"):
                listener(action, incident)


class IncidentHandle:
    """The only way for a kernel's watcher to change an incident, and only this one."""

    def __init__(self, manager: IncidentManager, incident: Incident) -> None:
        self._manager, self._incident = manager, incident
        self._lock = threading.Lock()
        self.id = incident.id

    @property
    def incident(self) -> Incident:
        return self._incident

    def complete(self, fuller: Incident) -> None:
        with self._lock:
            first = self._incident
            fuller = replace(fuller, id=first.id, time=first.time, count=first.count)
            fuller = replace(fuller, rescue=first.rescue)
            fuller = self._manager.with_recurrence(fuller)
            self._incident = _given_up(fuller) if first.gave_up else fuller
            changes = to_json(self._incident)
            for name in _SET_BY_OTHERS:
                del changes[name]
            self._manager.update(self.id, changes)
            self._manager.announce(replace(self._incident, count=1))

    def remember(self, rescue: Rescue) -> None:
        """Have the rescue at hand for the messages about this death. Others store it."""
        with self._lock:
            self._incident = replace(self._incident, rescue=rescue)

    def absorb(self, repeat: Incident) -> bool:
        """Counts a later turn of a restart loop. False if that is an incident of its own."""
        with self._lock:
            first = self._incident
            # A verdict that is still to be completed may yet get a sharper cause.
            undecided = not (first.complete and repeat.complete) and first.exit == repeat.exit
            if first.gave_up or not (undecided or first.diagnosis.cause == repeat.diagnosis.cause):
                return False
            if not self._manager.update(self.id, {"count": first.count + 1}):
                return False
            self._incident = replace(first, count=first.count + 1)
            self._manager.announce(self._incident)
            return True

    def count_more(self, workers: int) -> None:
        with self._lock:
            self._incident = replace(self._incident, count=self._incident.count + workers)
            self._manager.update(self.id, {"count": self._incident.count})

    def settle(self, hang: Hang) -> None:
        with self._lock:
            diagnosis = self._incident.diagnosis
            if hang.state == "cleared":
                words = f"This cleared {units.duration(hang.seconds or 0)} later."
                diagnosis = replace(diagnosis, summary=f"{words} {diagnosis.summary}")
            self._manager.update(self.id, to_json({"hang": hang, "diagnosis": diagnosis}))

    def give_up(self) -> None:
        with self._lock:
            if not self._incident.gave_up:
                self._incident = _given_up(self._incident)
                diagnosis = to_json(self._incident.diagnosis)
                self._manager.update(self.id, {"gave_up": True, "diagnosis": diagnosis})


def _can_hit_many(incident: Incident) -> bool:
    is_from_outside = incident.diagnosis.category in ("killed", "out-of-memory")
    return is_from_outside or incident.kind == "shutdown"


def _blows(endings: list[tuple[datetime, str]]) -> int:
    """Count as one the kernels that ended together, as they do when their server is killed."""
    blows: list[tuple[datetime, set[str]]] = []
    for time, kernel_id in sorted(endings):
        if not blows or time - blows[-1][0] > _SAME_BLOW or kernel_id in blows[-1][1]:
            blows.append((time, set()))
        blows[-1][1].add(kernel_id)
    return len(blows)


def _given_up(incident: Incident) -> Incident:
    return replace(_explained_further(incident, _GAVE_UP), gave_up=True)


def _explained_further(incident: Incident, words: str) -> Incident:
    explanation = incident.diagnosis.explanation + words
    return replace(incident, diagnosis=replace(incident.diagnosis, explanation=explanation))
