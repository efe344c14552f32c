"""A `KernelMonitor` watches any number of kernels. Any thread may call its public methods."""

import asyncio
import atexit
import os
import subprocess
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from ..config import KernelDoctor
from ..containment import contained, start_thread
from ..incidents.flight_recovery import FlightRecovery
from ..incidents.manager import Action, IncidentManager
from ..incidents.past_tense import KINDS_OF_LIVING
from ..incidents.saves import SaveManager
from ..incidents.store.files import remove_abandoned_writes
from ..incidents.store.flights import HEARTBEAT_SECONDS, flights_folder
from ..serial import Json
from ..system.memory.brink import Stillness
from ..system.memory.own_heap import give_back_free_memory
from .activity.sampling import ActivitySample
from .concurrency.loop import MonitorLoop
from .concurrency.thread_pool import ThreadPools
from .filing.incident_filer import FiledDeath, FindNotebook, IncidentFiler
from .launch_variables import LaunchVariables
from .rescue.ahead.lookout import Lookouts
from .rescue.rescuer import Life, Rescuer
from .rescue.saver import Saver
from .shutdown import Shutdown, Steps
from .sources.console import Console
from .sources.memory_sampler import SamplingRounds
from .sources.process_exit import ProcessSource
from .state import events
from .state.kernel_state import KernelState
from .state.snapshot import Launch, Snapshot, Status
from .watcher import KernelWatcher

if TYPE_CHECKING:
    import zmq

T = TypeVar("T")
_CLOSING_SECONDS, _SAVING_SECONDS = 5, 15


class KernelMonitor:
    def __init__(
        self,
        settings: KernelDoctor,
        incidents: IncidentManager,
        warn: Callable[[str], None],
        consoles: Mapping[int, Console] | None = None,
        find_notebook: FindNotebook = lambda draft: draft.notebook,
        notebook_at: Callable[[str], str | None] = lambda path: None,
        root: str = "",
    ) -> None:
        """`find_notebook` names the notebook of an incident, and `notebook_at` that of a launch.
        Those names start from the folder `root`."""
        self.settings, self.incidents = settings, incidents
        self.consoles = consoles or {1: Console(1), 2: Console(2)}
        self._find_notebook, self.notebook_at = find_notebook, notebook_at
        loop, pools = self.loop, self._pools = MonitorLoop(), ThreadPools()
        stillness = Stillness()
        self._rounds = SamplingRounds(loop, pools.sampling, stillness)
        self.saves = SaveManager(settings, incidents)
        self._saver = Saver(settings, self.saves, root)
        self._lookouts = Lookouts(self._saver.protect_last_room, stillness)
        self.rescuer = Rescuer(
            settings,
            loop,
            pools.rescuing,
            self._saver,
            self.saves,
            incidents.store,
            self._zmq_context,
            self._latest_life,
        )
        self._context: zmq.Context[Any] | None = None
        self._context_lock = threading.Lock()
        self._recovery = FlightRecovery(incidents, self.saves, warn)
        self._pid = os.getpid()
        self._is_closing = False
        self.closed = threading.Event()
        self.launch_variables = LaunchVariables()
        # Only the loop's thread uses these two.
        self._latest: dict[str, KernelWatcher] = {}  # by kernel id, until the kernel is forgotten
        self._open: set[KernelWatcher] = set()

    def start(self) -> None:
        self.incidents.on_change.append(self._on_incident_changed)
        start_thread("following kernels", self._run)
        atexit.register(self.close)

    @property
    def is_open(self) -> bool:
        """Return whether kernels can be watched. A forked child has this object but no threads."""
        return self._pid == os.getpid() and not self._is_closing

    def watch(
        self, launch: Launch, interrupt: Callable[[], None] | None, verdict_seconds: float = 0
    ) -> KernelWatcher:
        """Watch one kernel process, until its watcher gets an `Exited` or a `LaunchFailed`.

        The error in a dead kernel's cell waits up to `verdict_seconds` for the native stack.
        """
        previous: Future[FiledDeath | None] = Future()
        filer = IncidentFiler(self.incidents, self._find_notebook, launch.time)
        watcher = KernelWatcher(
            launch,
            self.settings,
            self.loop,
            self._pools,
            self._rounds,
            self.rescuer,
            self._lookouts,
            filer,
            previous,
            self._living,
            interrupt or (lambda: None),
            verdict_seconds,
        )
        self.loop.post(self._add, watcher, previous)
        return watcher

    def before_launch(self, work: Callable[[], T]) -> "Future[T | None]":
        """Run work that a launch needs, and that may wait for a disk."""
        return self._pools.launching.run(work)

    def follow_process(
        self, watcher: KernelWatcher, process: "subprocess.Popen[bytes]", port: int | None
    ) -> None:
        watcher.add_source(ProcessSource(watcher.emit, process, port, self._pools.draining))

    def follow_iopub(self, watcher: KernelWatcher, connection: Json) -> None:
        from .sources.iopub import (
            IopubSource,  # It takes 9 MB, and a standalone kernel may not need it.
        )

        watcher.add_source(IopubSource(self.loop, self._zmq_context(), watcher.emit, connection))

    def forget(self, kernel_id: str) -> None:
        self.loop.post(lambda: self._latest.pop(kernel_id, None))
        for saving in self._saver.waiting_for(kernel_id):
            self._saver.forget(saving.save)  # It stays on the disk.

    def note_interrupt(self, kernel_id: str) -> None:
        def tell(event: events.Event) -> None:
            if kernel_id in self._latest:
                self._latest[kernel_id].emit(event)

        self.loop.post(tell, events.Interrupted(time.time()))

    def sample_activity(
        self, kernel_id: str
    ) -> "Future[Future[tuple[Snapshot, ActivitySample]] | None]":
        """Begin to sample a kernel's stacks. The answer is None with no living process here."""

        async def begin() -> "Future[tuple[Snapshot, ActivitySample]] | None":
            watcher = await self._up_to_date(kernel_id)
            is_here = watcher and watcher.state.pid and not watcher.state.is_dying
            return watcher.stacks.sample() if watcher and is_here else None

        return self.loop.run_coroutine(begin())

    def begun_requests(self, kernel_id: str) -> "Future[Json | None]":
        async def read() -> Json | None:
            watcher = await self._up_to_date(kernel_id)
            return watcher.state.begun.as_json() if watcher else None

        return self.loop.run_coroutine(read())

    def file_timeout(self, watcher: KernelWatcher) -> "Future[Future[None]]":
        """File a hang for a batch run that gave up. The kernel may end after the inner future."""
        return self.loop.ask(watcher.hangs.on_timeout)

    def change_incidents(self, change: Callable[[], None]) -> None:
        """Run `change` on the one thread that files warnings, so that changes keep their order."""
        self._pools.warnings.run(change)

    def sync_with_server(self, kernel_ids: Collection[str], notebooks: Mapping[str, str]) -> None:
        """Follow renames, and forget the dead kernels that the server has silently dropped."""

        def apply() -> None:
            for kernel_id, watcher in list(self._latest.items()):
                if watcher.state.ended and kernel_id not in kernel_ids:
                    del self._latest[kernel_id]
                elif notebooks.get(kernel_id, watcher.state.notebook) != watcher.state.notebook:
                    watcher.emit(events.Renamed(notebooks[kernel_id]))

        self.loop.post(apply)

    def statuses(self) -> "Future[dict[str, Status]]":
        def status(watcher: KernelWatcher) -> Status:
            inside = self._saver.progress_inside(watcher.state.launch.life_id)
            return replace(watcher.state.status(), saving=inside or watcher.precaution.progress())

        return self.loop.ask(lambda: {id: status(each) for id, each in self._latest.items()})

    def save_before_shutdown(
        self, kernel_ids: Collection[str], why: Shutdown
    ) -> "Future[list[Steps]]":
        def begin() -> list[Steps]:
            watchers = (self._latest[each] for each in kernel_ids if each in self._latest)
            return list(filter(None, (each.save_before_shutdown(why) for each in watchers)))

        return self.loop.ask(begin)

    def keep_saves_tidy(self, seconds_apart: float) -> None:
        """Delete each save when its time is up, for as long as this process lives."""

        def tidy() -> None:
            self.saves.delete_expired()
            self._saver.forget_those_gone()

        def plan() -> None:
            tidying = self._pools.recording.run(tidy)
            self.loop.after(tidying, lambda: self.loop.later(seconds_apart, plan))

        self.loop.post(plan)

    def recover_lost_kernels(self) -> None:
        """Keep looking for lost flight records. Another host's is lost only after a silence."""

        def look(pause: float) -> None:
            own = {watcher.state.launch.life_id for watcher in self._open}
            looking = self._pools.recording.run(lambda: self._recovery.look(own))
            longer = min(2 * pause, HEARTBEAT_SECONDS)
            self.loop.after(looking, lambda: self.loop.later(pause, lambda: look(longer)))

        self._pools.recording.run(lambda: remove_abandoned_writes(flights_folder()))
        self.loop.post(look, 1)

    def close_after_last_kernel(self) -> None:
        self._is_closing = True
        self.loop.post(self._stop_if_done)

    def close(self) -> None:
        """Stop watching, and wait briefly for the verdicts under way. Living kernels carry on."""

        def abandon_living() -> None:
            for watcher in list(self._open):
                if not watcher.state.is_dying:
                    watcher.abandon()

        if self._pid == os.getpid():
            self.loop.post(abandon_living)
            self.close_after_last_kernel()
            self.closed.wait(_CLOSING_SECONDS)

    def _run(self) -> None:
        with contained("following kernels"):
            self.loop.run()
            self._saver.wait_for_forks(time.monotonic() + _SAVING_SECONDS)
            self._pools.close(time.monotonic() + _CLOSING_SECONDS)
            for console in self.consoles.values():
                console.flush()
            if self._context:
                self._context.destroy()
        atexit.unregister(self.close)
        self.closed.set()

    def _add(self, watcher: KernelWatcher, previous: "Future[FiledDeath | None]") -> None:
        kernel_id = watcher.state.launch.kernel_id
        last, self._latest[kernel_id] = self._latest.get(kernel_id), watcher
        self._open.add(watcher)
        self.loop.after(watcher.closed, lambda: self._remove(watcher))
        if last:
            watcher.state.begun.follow(last.state.begun)
        if last and last.state.notebook:
            watcher.emit(events.Renamed(last.state.notebook))
        if last and last.death.has_begun:
            last.death.filed.add_done_callback(lambda filed: previous.set_result(filed.result()))
        else:
            previous.set_result(None)

    async def _up_to_date(self, kernel_id: str) -> KernelWatcher | None:
        if watcher := self._latest.get(kernel_id):
            watcher.sources.emit_gathered()
            await asyncio.sleep(0)  # The loop applies those events first.
        return watcher

    def _on_incident_changed(self, action: Action, incident: Json) -> None:
        def tell() -> None:
            if watcher := self._latest.get(incident["kernel"]["id"]):
                watcher.notices.on_change(action, incident)

        if incident["kind"] in KINDS_OF_LIVING:
            self.loop.post(tell)

    def _remove(self, watcher: KernelWatcher) -> None:
        self._open.discard(watcher)
        if watcher.death.was_a_death:  # Explaining one takes several megabytes, on several threads.
            self._pools.remembering.run(give_back_free_memory)
        # Its death may have moved an OOM counter that the others share.
        for other in () if watcher.state.asked_to_end else self._open:
            if not other.state.is_dying:
                other.memory.sample_soon()
        self._stop_if_done()

    def _stop_if_done(self) -> None:
        if self._is_closing and not self._open:
            self.loop.stop()

    def _living(self) -> Iterator[KernelState]:
        return (watcher.state for watcher in self._latest.values() if not watcher.state.ended)

    def _latest_life(self, kernel_id: str) -> Life | None:
        watcher = self._latest.get(kernel_id)
        if watcher is None:
            return None
        sources = watcher.sources
        return Life(watcher.state, sources.ask_probe, watcher.emit, sources.emit_gathered)

    def _zmq_context(self) -> "zmq.Context[Any]":
        """The monitor has its own context, because a kernel manager destroys the one it has."""
        import zmq

        with self._context_lock:
            if self._context is None:
                self._context = zmq.Context()
                # Subscribe before the first client does, or the first cell is missed.
                self._context.setsockopt(zmq.RECONNECT_IVL, 20)
                self._context.setsockopt(zmq.LINGER, 0)
            return self._context
