"""One life of one kernel: applies its sources' events, and starts whatever they call for.

Any thread may call `emit` and `add_source`. The rest belongs to the owner's, unless it says so.
"""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future

from ..containment import contained
from ..incidents.draft import IncidentDraft
from . import events
from .cell_message import CellMessage
from .cells import Run
from .death import DeathInProgress
from .events import Event
from .evidence.warnings import draft_error
from .filing import FiledDeath, Filing
from .flight_recorder import FlightRecorder
from .hang_watch import HangWatch
from .inquiry import Inquiry
from .memory_watch import MemoryWatch
from .rescue.copier import Copier
from .services import Services
from .snapshot import Launch, Snapshot
from .sources.hold import Hold, SuspectedCrash
from .sources.output import CapturedOutput
from .sources.source import Source
from .state import KernelState
from .worker_watch import WorkerWatch


class KernelWatcher:
    def __init__(
        self,
        services: Services,
        launch: Launch,
        previous: "Future[FiledDeath | None]",
        living: Callable[[], Iterator[KernelState]],
        interrupt: Callable[[], None] | None,
    ) -> None:
        self._services, self._living = services, living
        self._interrupt = interrupt or (lambda: None)
        self.state = KernelState(launch)
        self.closed: Future[None] = Future()  # all is filed, and nothing is open
        self._sources: tuple[Source, ...] = ()
        self._filing = Filing(services.incidents, services.find_notebook)
        self._hold = Hold(self.emit, services.settings.hold_seconds)
        self._recorder = FlightRecorder(services, self.state, self.snapshot)
        self.memory = MemoryWatch(services, self)
        self.inquiry = Inquiry(services, self)
        self.workers = WorkerWatch(services, self, self._filing)
        self.hangs = HangWatch(services, self, self._filing)
        self.death = DeathInProgress(services, self, self._filing, previous)
        self.cell_message = CellMessage(services, self.death)

    def emit(self, event: Event) -> None:
        self._services.owner.post(self._apply, event)

    def add_source(self, source: Source) -> None:
        def add() -> None:
            self._sources += (source,)
            source.start()

        self._services.owner.post(add)

    def neighbours(self) -> list[KernelState]:
        kernel_id = self.state.launch.kernel_id
        return [other for other in self._living() if other.launch.kernel_id != kernel_id]

    def snapshot(self) -> Snapshot:
        output = sum((source.output() for source in self._sources), CapturedOutput())
        return self.state.snapshot(output, self.neighbours())

    def emit_gathered(self) -> None:
        """Before a sample or a look, which would otherwise be put down to the previous cell."""
        for source in self._sources:
            with contained("reading a kernel's events"):
                source.emit_gathered()

    def request_stack(self, insist: bool) -> None:
        for source in self._sources:
            source.request_stack(insist)

    def request_threads(self) -> None:
        for source in self._sources:
            source.request_threads()

    def interrupt_cell(self, run: Run, why: str) -> None:
        for source in self._sources:
            source.explain_interrupt(run.start, why)
        self._interrupt()

    def greet(self) -> None:
        for source in self._sources:
            source.greet()

    def ask_probe(self, request: bytes, descriptors: Sequence[int]) -> bool:
        """From any thread."""
        return any(source.ask_probe(request, descriptors) for source in self._sources)

    def copier(self) -> Copier | None:
        state, services = self.state, self._services
        if not (sys.platform == "linux" and state.has_probe and state.pid):
            return None
        fraction, limit = (
            services.settings.rescue_memory_fraction,
            state.launch.memory_limit_variable,
        )
        return Copier(state.pid, self.ask_probe, fraction, limit, services.copies.refusal)

    def warn(self, draft: Callable[[], IncidentDraft]) -> None:
        self._services.warnings.run(lambda: self._filing.file("warning", draft()))

    def catch_up(self) -> None:
        """On a worker."""
        for source in self._sources:
            with contained("reading a kernel's last words"):
                source.catch_up()

    def abandon(self) -> None:
        """Leaves a living kernel to carry on alone."""
        self.state.apply(events.Exited(None))
        self.memory.stop()
        self.hangs.close()
        self._close_sources()
        self._close()

    def _apply(self, event: Event) -> None:
        if isinstance(event, events.Copied):
            return self.death.rescue.on_copied(event.outcome)
        if self.closed.done() and not isinstance(event, events.GaveUp):
            return
        self.state.apply(event)
        for source in self._sources:
            source.hear(event)
        if isinstance(event, events.ArgumentsSeen):
            self._hold.has_arguments.set()
        if self.death.has_begun or isinstance(event, events.Ending | events.Released):
            self._follow_death(event)
        else:
            self._follow_life(event)

    def _follow_life(self, event: Event) -> None:
        if isinstance(event, events.CellStarted | events.CellFinished | events.Ready):
            self.hangs.on_progress()
        match event:
            case events.CellStarted():
                self.memory.on_cell_started()
                launch = self.state.launch
                self._services.copies.on_cell_started(launch.kernel_id, launch.life_id)
            case events.CellFinished(exception=exception) if run := self.state.just_finished:
                self.memory.on_cell_finished(run)
                if exception and self.workers.cell_that_lost_one != run.number:
                    self._look_for_known_fault(run, exception)
            case events.Sampled(looks_held=looks_held):
                self.memory.on_sample(event)
                self._recorder.keep_up()
                if looks_held:
                    self._look_for_hold()
                for ended in event.ended_workers:
                    self.workers.on_ended(ended)
                self.hangs.on_sample()
            case events.WorkerEnded():
                self.workers.on_ended(event)
            case events.WorkerSignalled(pid, signal):
                self.workers.on_signalled(pid, signal)
            case events.EndRequested():
                self.workers.flush()
            case events.Interrupted():
                self.hangs.on_interrupted()
            case events.ThreadsSeen() | events.StackSeen():
                self.inquiry.hear(event)
            case events.CrashDumped(dump) if dump:
                self._look_for_hold()
            case events.ExitSuspected() if self.state.holding and (copier := self.copier()):
                self._hold.look_for_exit(copier)
            case events.Launched():
                self.hangs.on_launched()
                self.memory.nudge()
            case events.KernelProcessFound() | events.Ready():
                self.memory.nudge()
        if self.state.pid is None:
            self._recorder.keep_up()  # No samples come for a kernel on another machine.

    def _follow_death(self, event: Event) -> None:
        self.memory.stop()
        self.hangs.close()
        owner = self._services.owner
        match event:
            case events.Held():
                self.death.begin(event)
            case events.Released():
                self.death.on_released(event)
            case events.GaveUp():
                self.death.give_up()
            case events.Exited() | events.LaunchFailed():
                self.death.begin(event)
                self.cell_message.on_exited()
                owner.after(self.death.drained, self._close_sources)
                owner.after(self.death.completed, self._close)

    def _look_for_known_fault(self, run: Run, exception: str) -> None:
        snapshot = self.snapshot()
        self._services.warnings.run(
            lambda: self._filing.file_if_known_fault(draft_error(snapshot, run, exception))
        )

    def _look_for_hold(self) -> None:
        state = self.state
        if state.holding and state.pid and (copier := self.copier()):
            signal = state.dump.signal if state.dump else None
            threads = tuple(filter(None, state.cells.running))
            sample = self.memory.sampler_for_crash()
            ask = functools.partial(self._services.owner.post, self._request_last_line)
            self._hold.look_for(SuspectedCrash(state.pid, signal, threads, sample, ask, copier))

    def _request_last_line(self) -> None:
        for source in self._sources:
            source.request_last_line()

    def _close_sources(self) -> None:
        sources, self._sources = self._sources, ()
        for source in sources:
            with contained("closing a kernel's watch"):
                source.close()

    def _close(self) -> None:
        if not self.closed.done():
            self._recorder.remove()  # Only now: until its incident is whole, it may be needed.
            self.state.forget_evidence()
            self.death.rescue.close()
            self.closed.set_result(None)
