"""Watches any number of kernels, in a server or a batch run alike. Call it from any thread."""

import atexit
import os
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future

from ..config import KernelDoctor
from ..containment import contained, start_thread
from ..incidents import rescue_reasons
from ..incidents.store.files import remove_abandoned_writes
from ..incidents.store.flights import HEARTBEAT_SECONDS, flights_folder
from ..incidents.store.holder import SERVER_ENDED
from . import events
from .filing import FiledDeath
from .flight_recovery import Recovery
from .launch_variables import LaunchVariables
from .services import Services
from .snapshot import Launch, Status
from .sources.console import Console
from .state import KernelState
from .watcher import KernelWatcher

_CLOSING_SECONDS = 5


class Core:
    def __init__(
        self,
        settings: KernelDoctor,
        warn: Callable[[str], None],
        consoles: dict[int, Console] | None = None,
    ) -> None:
        self.services = Services(settings, warn, consoles or {1: Console(1), 2: Console(2)})
        self.incidents, self._owner = self.services.incidents, self.services.owner
        self._recovery = Recovery(self.incidents, warn)
        self._pid = os.getpid()
        self._is_closing = False
        self.closed = threading.Event()
        self.launch_variables = LaunchVariables()
        # These two are the owner's.
        self._latest: dict[str, KernelWatcher] = {}  # by kernel id, until the kernel is forgotten
        self._open: set[KernelWatcher] = set()

    def start(self) -> None:
        start_thread("following kernels", self._run)
        atexit.register(self.close)

    @property
    def is_open(self) -> bool:
        """A forked child has the object, and none of its threads."""
        return self._pid == os.getpid() and not self._is_closing

    def watch(self, launch: Launch, interrupt: Callable[[], None] | None) -> KernelWatcher:
        """Until the watcher is told of an `Exited` or a `LaunchFailed`."""
        previous: Future[FiledDeath | None] = Future()
        watcher = KernelWatcher(self.services, launch, previous, self._living, interrupt)
        self._owner.post(self._admit, watcher, previous)
        return watcher

    def forget(self, kernel_id: str) -> None:
        self._owner.post(lambda: self._latest.pop(kernel_id, None))
        self._owner.post(self.services.copies.drop, kernel_id, rescue_reasons.SHUT_DOWN)

    def discard_variables(self, incident_id: str) -> None:
        drop_unless = self.services.copies.drop_unless
        self._owner.post(
            drop_unless, lambda kept: kept.incident_id != incident_id, rescue_reasons.DISCARDED
        )

    def note_interrupt(self, kernel_id: str) -> None:
        def tell(event: events.Event) -> None:
            if kernel_id in self._latest:
                self._latest[kernel_id].emit(event)

        self._owner.post(tell, events.Interrupted(time.time()))

    def latest_life(self, kernel_id: str) -> KernelWatcher | None:
        """For the owner's thread only."""
        return self._latest.get(kernel_id)

    def keep_in_step(self, kernel_ids: Collection[str], notebooks: Mapping[str, str]) -> None:
        """With a server's kernels. It drops one that it gave up on without a word."""

        def apply() -> None:
            for kernel_id, watcher in list(self._latest.items()):
                if watcher.state.ended and kernel_id not in kernel_ids:
                    del self._latest[kernel_id]
                elif notebooks.get(kernel_id, watcher.state.notebook) != watcher.state.notebook:
                    watcher.emit(events.Renamed(notebooks[kernel_id]))
            copies = self.services.copies
            copies.drop_unless(
                lambda kept: kept.kernel_id in self._latest, rescue_reasons.SHUT_DOWN
            )

        self._owner.post(apply)

    def statuses(self) -> "Future[dict[str, Status]]":
        return self._owner.ask(lambda: {id: w.state.status() for id, w in self._latest.items()})

    def recover_lost_kernels(self) -> None:
        """Again and again, since a record from elsewhere is lost only after a silence."""

        def look(pause: float) -> None:
            own = {watcher.state.launch.life_id for watcher in self._open}
            looking = self.services.recording.run(lambda: self._recovery.look(own))
            longer = min(2 * pause, HEARTBEAT_SECONDS)
            self._owner.after(looking, lambda: self._owner.later(pause, lambda: look(longer)))

        self.services.recording.run(lambda: remove_abandoned_writes(flights_folder()))
        self._owner.post(look, 1)

    def close_after_last_kernel(self) -> None:
        self._is_closing = True
        self._owner.post(self._stop_if_done)

    def close(self) -> None:
        """Living kernels carry on alone. Waits a little for the verdicts under way."""

        def abandon_living() -> None:
            for watcher in list(self._open):
                if not watcher.death.has_begun:
                    watcher.abandon()

        if self._pid == os.getpid():
            self._owner.post(abandon_living)
            self.close_after_last_kernel()
            self.closed.wait(_CLOSING_SECONDS)

    def _run(self) -> None:
        with contained("following kernels"):
            self._owner.run()
            self.services.close(time.monotonic() + _CLOSING_SECONDS)
        atexit.unregister(self.close)
        self.closed.set()

    def _admit(self, watcher: KernelWatcher, previous: "Future[FiledDeath | None]") -> None:
        kernel_id = watcher.state.launch.kernel_id
        last, self._latest[kernel_id] = self._latest.get(kernel_id), watcher
        self._open.add(watcher)
        self._owner.after(watcher.closed, lambda: self._discharge(watcher))
        if last and last.state.notebook:
            watcher.emit(events.Renamed(last.state.notebook))
        if last and last.death.has_begun:
            last.death.filed.add_done_callback(lambda filed: previous.set_result(filed.result()))
        else:
            previous.set_result(None)

    def _discharge(self, watcher: KernelWatcher) -> None:
        self._open.discard(watcher)
        # Its death may have moved an OOM counter that the others share.
        for other in () if watcher.state.asked_to_end else self._open:
            if not other.death.has_begun:
                other.memory.nudge()
        self._stop_if_done()

    def _stop_if_done(self) -> None:
        if self._is_closing:
            self.services.copies.drop_unless(lambda kept: False, SERVER_ENDED)
        if self._is_closing and not self._open:
            self._owner.stop()

    def _living(self) -> Iterator[KernelState]:
        return (watcher.state for watcher in self._latest.values() if not watcher.state.ended)
