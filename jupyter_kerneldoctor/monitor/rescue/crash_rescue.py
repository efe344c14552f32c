"""This module saves a dying kernel's variables, and says so in its incident."""

import contextlib
from concurrent.futures import Future

from ...containment import start_thread
from ...incidents.manager import IncidentHandle
from ...incidents.saves import SaveManager, with_save_ahead
from ...incidents.store.incidents import id_suffix
from ...incidents.store.saves import RescueError
from ...model import Incident, Rescue
from .ahead.precaution import Precaution
from .damage import damage_in
from .save_link import SaveLink
from .saver import SavedKernel, Saver, Saving

_SMALL_SAVE_SECONDS = 0.25  # Most have ended by then, and the first offer has their true count.


class CrashRescue:
    """The save does not wait for the diagnosis. The two meet once the incident has been filed."""

    def __init__(self, saver: Saver, saves: SaveManager, precaution: Precaution) -> None:
        self._saver, self._saves, self._precaution = saver, saves, precaution
        self._ahead: Saving | None = None
        self._incident: Future[IncidentHandle | None] = Future()
        self.stored: Future[None] = Future()  # The incident says what was saved.

    def attach_to(self, incident: IncidentHandle | None, is_death: bool = True) -> None:
        """Only the monitor's loop may call this."""
        if not self._incident.done():
            self._is_death = is_death
            self._incident.set_result(incident)
            if incident and (ahead := self._ahead):
                start_thread("following a save", lambda: self._follow_ahead(ahead, incident))

    def with_save_ahead(self, incident: Incident) -> Incident:
        """This is for a death that leaves no time to save. It uses the disk."""
        self._ahead = self._precaution.take()
        if self._ahead is None:
            return incident
        incident = with_save_ahead(incident, self._ahead.save)
        if incident.rescue and incident.rescue.save:
            self._saver.offer(self._ahead)
        return incident

    def save(self, link: SaveLink, kernel: SavedKernel) -> None:
        start_thread("saving variables", lambda: self._save(link, kernel))

    def refuse(self, reason: str) -> None:
        start_thread("saving variables", lambda: self._refuse(reason))

    def _save(self, link: SaveLink, kernel: SavedKernel) -> None:
        try:
            saving = self._saver.begin(link, kernel, id_suffix(kernel.life_id)[1:], "crash")
        except RescueError as reason:
            return self._refuse(str(reason))
        start_thread("following a save", lambda: self._saver.follow(saving))
        if incident := self._incident.result():
            self._follow(saving, incident)
            with contextlib.suppress(RescueError):
                if self._precaution.has_save and not saving.save.cut_off():
                    self._precaution.discard()
        elif not self._is_death:  # It crashed as the user was shutting it down.
            self._saves.delete(saving.save, "")

    def _refuse(self, reason: str) -> None:
        if incident := self._incident.result():
            self.with_save_ahead(incident.incident)
            if self._ahead:
                self._follow_ahead(self._ahead, incident)
            else:
                self._store(incident, Rescue("none", reason))

    def _follow(self, saving: Saving, incident: IncidentHandle) -> None:
        notebook = self._saver.real_path(incident.incident.notebook)
        damage = damage_in(incident.incident, saving.save.about.damage)
        saving.save.change(incident=incident.id, notebook=notebook, damage=damage)
        has_ended = saving.has_ended.wait(_SMALL_SAVE_SECONDS)
        self._store(incident, saving.rescue)
        if not has_ended:
            saving.has_ended.wait()
            self._saves.note(incident.id, saving.rescue)

    def _follow_ahead(self, saving: Saving, incident: IncidentHandle) -> None:
        saving.save.change(notebook=self._saver.real_path(incident.incident.notebook))
        saving.has_ended.wait()
        self._store(incident, saving.save.rescue())

    def _store(self, incident: IncidentHandle, rescue: Rescue) -> None:
        if not self.stored.done():
            incident.remember(rescue)
            self._saves.note(incident.id, rescue)
            self.stored.set_result(None)
