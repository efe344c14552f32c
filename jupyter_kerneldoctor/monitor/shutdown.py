"""This module saves a kernel's variables before a shutdown that its user did not ask for."""

import contextlib
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Literal

from ..containment import start_thread
from ..incidents.saves import SaveManager
from ..incidents.store.incidents import id_suffix
from ..incidents.store.saves import RescueError
from ..model import Finding
from .evidence.blame import blame_running
from .evidence.common import draft_of
from .filing.incident_filer import IncidentFiler
from .rescue.quiet_forker import QuietForker
from .rescue.saver import SavedKernel, Saver
from .state.snapshot import Snapshot

Shutdown = Literal["culled", "server-stopped"]
_WORTH_SAVING_SECONDS = 10
_FINDINGS = {
    "culled": "The server's culler chose this kernel, because it was idle.",
    "server-stopped": "The server was told to stop, by a signal.",
}


@dataclass(frozen=True)
class Steps:
    begun: Future[None] = field(default_factory=Future)  # The kernel may end now.
    ended: Future[None] = field(default_factory=Future)


def is_worth_saving(kernel: SavedKernel) -> bool:
    seconds = sum((run.end or time.time()) - run.start for run in kernel.runs)
    return seconds > _WORTH_SAVING_SECONDS


@dataclass(frozen=True)
class ShutdownRescue:
    saver: Saver
    saves: SaveManager
    filer: IncidentFiler
    forker: QuietForker
    kernel: SavedKernel
    snapshot: Snapshot

    def start(self, why: Shutdown) -> Steps:
        steps = Steps()
        start_thread("saving variables before a shutdown", lambda: self._run(why, steps))
        return steps

    def _run(self, why: Shutdown, steps: Steps) -> None:
        try:
            with contextlib.suppress(RescueError):
                self._save(why, steps)
        finally:
            for step in (steps.begun, steps.ended):
                if not step.done():
                    step.set_result(None)

    def _save(self, why: Shutdown, steps: Steps) -> None:
        life_id, fork = self.kernel.life_id, self.forker.fork()
        saving = self.saver.begin(fork, self.kernel, id_suffix(life_id)[1:], "shutdown")
        try:
            draft = draft_of(self.snapshot, blame_running(self.snapshot))
            # The kernel was well, so nothing that it wrote is evidence.
            draft = draft.with_evidence(stderr="", stdout="").with_findings(
                Finding(why, _FINDINGS[why])
            )
            handle = self.filer.file_shutdown(draft, life_id, saving.rescue)
            notebook = self.saver.real_path(handle.incident.notebook)
            saving.save.change(incident=handle.id, notebook=notebook)
            steps.begun.set_result(None)
        finally:
            self.saver.follow(saving)
        if saving.rescue.save:
            self.saves.note(handle.id, saving.rescue)
        elif stored := self.saves.incidents.store.get(handle.id):
            self.saves.incidents.delete(stored)
