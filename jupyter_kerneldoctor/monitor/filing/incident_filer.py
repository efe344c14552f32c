"""This module diagnoses a draft and stores it as an incident. It runs in thread pools."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace

from ...containment import contained
from ...diagnosis.engine import diagnose_error
from ...incidents.draft import IncidentDraft
from ...incidents.manager import IncidentHandle, IncidentManager
from ...model import Incident, Kind, Rescue
from ...system.unwinding import NativeStacks, name_stacks
from ..evidence.deaths import draft_death, inspection_in
from ..evidence.loaded import with_loaded
from ..state.events import Ending
from ..state.snapshot import Snapshot

FindNotebook = Callable[[IncidentDraft], str | None]
_RESCUE_SECONDS = 10


@dataclass(frozen=True)
class FiledDeath:
    handle: IncidentHandle
    may_loop: bool  # the life ended before anyone could use it
    is_repeat: bool = False  # the handle is an earlier life's, and so is the verdict
    notebook: str | None = None


class IncidentFiler:
    """A filer stores the incidents of one kernel process."""

    def __init__(
        self, incidents: IncidentManager, find_notebook: FindNotebook, started: float
    ) -> None:
        self.incidents, self._find_notebook, self._started = incidents, find_notebook, started
        self._known_faults: set[str] = set()

    def file_death(
        self,
        snapshot: Snapshot,
        ending: Ending,
        previous: FiledDeath | None,
        with_save: Callable[[Incident], Incident],
    ) -> FiledDeath:
        incident = self._death(self._named(draft_death(snapshot, ending, None)), snapshot, ending)
        may_loop = snapshot.was_never_used
        if previous and previous.may_loop and may_loop and previous.handle.absorb(incident):
            return replace(previous, is_repeat=True)
        with contained("finding a save from before a death"):
            incident = with_save(incident) if incident.complete else incident
        handle = self.incidents.file(incident)
        self.incidents.note_delay(incident)
        return FiledDeath(handle, may_loop, notebook=incident.notebook)

    def complete_death(
        self, snapshot: Snapshot, ending: Ending, filed: FiledDeath, rescue_stored: "Future[None]"
    ) -> None:
        native = NativeStacks(note="The crashed kernel could not be inspected.")
        with contained("naming a native stack"):
            inspection = inspection_in(snapshot, ending)
            native = name_stacks(inspection) if inspection else native
        draft = replace(draft_death(snapshot, ending, native), notebook=filed.notebook)
        incident = self._death(draft, snapshot, ending)
        wait(
            [rescue_stored], _RESCUE_SECONDS
        )  # It is there long since, unless an object or the disk hangs.
        filed.handle.complete(incident)

    def file(self, kind: Kind, draft: IncidentDraft) -> IncidentHandle:
        """File an incident of a kernel that is still alive."""
        incident = self.incidents.build(kind, self._named(draft), started=self._started)
        return self.incidents.file(incident)

    def file_shutdown(self, draft: IncidentDraft, life_id: str, rescue: Rescue) -> IncidentHandle:
        incident = self.incidents.build("shutdown", self._named(draft), life_id)
        return self.incidents.file(replace(incident, rescue=rescue))

    def file_if_known_fault(self, draft: IncidentDraft) -> None:
        diagnosis = diagnose_error(draft.evidence, self.incidents.catalogue)
        if diagnosis and diagnosis.cause not in self._known_faults:
            self._known_faults.add(diagnosis.cause)
            self.file("error", draft)

    def _death(self, draft: IncidentDraft, snapshot: Snapshot, ending: Ending) -> Incident:
        inspection = inspection_in(snapshot, ending)
        mapped = inspection.mapped_files if inspection else None
        if draft.complete and draft.evidence.exit.signal != "SIGKILL":
            with contained("looking at what was loaded"):
                draft = with_loaded(draft, mapped or ())
        return self.incidents.build("death", draft, snapshot.launch.life_id, mapped, self._started)

    def _named(self, draft: IncidentDraft) -> IncidentDraft:
        with contained("finding a kernel's notebook"):
            draft = replace(draft, notebook=self._find_notebook(draft))
        return draft
