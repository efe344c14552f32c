"""This module brings a dying kernel's copy and its incident together, on the loop's thread."""

from concurrent.futures import Future

from ...containment import contained
from ...incidents import rescue_reasons
from ...model import Rescue
from ..state.snapshot import Snapshot
from .copy import Copy, NoCopy
from .keeper import CopyKeeper, Kept


class RescueInProgress:
    def __init__(self, keeper: CopyKeeper) -> None:
        self._keeper = keeper
        self._outcome: Copy | str | None = None
        self._death: tuple[Snapshot, str] | None = None
        self._stored: Future[None] = Future()
        self._is_closed = False

    def on_copied(self, outcome: Copy | str) -> None:
        if self._outcome is None and not self._is_closed:
            self._outcome = outcome
            self._settle()
        elif isinstance(outcome, Copy):
            outcome.end()

    def attach_to(self, snapshot: Snapshot, incident_id: str) -> "Future[None]":
        """Give the copy to an incident. The future is done once the incident says what was kept."""
        self._death = snapshot, incident_id
        self._settle()
        return self._stored

    def close(self) -> None:
        """End a copy that no incident has claimed."""
        if isinstance(self._outcome, Copy):
            self._outcome.end()
        self._outcome, self._death, self._is_closed = None, None, True

    def _settle(self) -> None:
        if self._outcome is None or self._death is None:
            return
        (snapshot, incident_id), storing = self._death, None
        with contained("keeping a kernel's copy"):
            try:
                storing = self._keep(self._outcome, snapshot, incident_id)
                self._outcome = None
            except NoCopy as reason:
                storing = self._keeper.store(incident_id, Rescue("none", str(reason)))
        self.close()
        if storing:
            storing.add_done_callback(lambda _: self._stored.set_result(None))
        else:
            self._stored.set_result(None)

    def _keep(self, outcome: Copy | str, snapshot: Snapshot, incident_id: str) -> "Future[object]":
        if isinstance(outcome, str):
            raise NoCopy(outcome)
        if not (outcome.has_data or self._keeper.of(snapshot.kernel.id)):
            raise NoCopy(rescue_reasons.NO_VARIABLES)
        kept = Kept(
            outcome, snapshot.kernel.id, snapshot.launch.life_id, snapshot.runs, incident_id
        )
        return self._keeper.keep(kept)
