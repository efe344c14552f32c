"""A `KernelWatcher` applies the events of one kernel process, and passes each to the right part.
Any thread may call `emit` and `add_source`. Everything else runs on the monitor's loop."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future

from ..config import KernelDoctor
from ..incidents.draft import IncidentDraft
from ..system.job_time import is_time_to_save
from ..system.memory.limits import parse_size
from .cell_message import CellMessage
from .cell_notices import VS_CODE_CELL, CellNotices
from .checks.hang_checker import HangChecker
from .checks.memory_checker import MemoryChecker
from .checks.stack_sampler import StackSampler
from .checks.worker_checker import WorkerChecker
from .concurrency.loop import MonitorLoop
from .concurrency.thread_pool import ThreadPools
from .death import DeathHandler
from .evidence.warnings import draft_error
from .filing.flight_recorder import FlightRecorder
from .filing.incident_filer import FiledDeath, IncidentFiler
from .filing.past_tense_filer import PastTenseFiler
from .filing.working_recorder import WorkingRecorder
from .rescue.ahead.lookout import Lookouts
from .rescue.ahead.precaution import Observed, Precaution
from .rescue.ahead.schedule import Work
from .rescue.forker import Forker, target_for
from .rescue.portable_target import PortableTarget
from .rescue.quiet_forker import QuietForker
from .rescue.rescuer import Rescuer
from .rescue.saver import SavedKernel
from .rescue.target import saved_kernel
from .shutdown import Shutdown, ShutdownRescue, Steps, is_worth_saving
from .sources.base import Source, SourceGroup
from .sources.held_crash import CrashHolder, SuspectedCrash
from .sources.memory_sampler import SamplingRounds
from .sources.portable_hold import PortableHolder
from .state import events
from .state.cell_log import Run
from .state.events import Event
from .state.kernel_state import KernelState
from .state.snapshot import Launch, Snapshot

_LOOP_SECONDS = 10
_GROWING_BYTES = 1 << 20


class KernelWatcher:
    def __init__(
        self,
        launch: Launch,
        settings: KernelDoctor,
        loop: MonitorLoop,
        pools: ThreadPools,
        rounds: SamplingRounds,
        rescuer: Rescuer,
        lookouts: Lookouts,
        filer: IncidentFiler,
        previous: "Future[FiledDeath | None]",
        living: Callable[[], Iterator[KernelState]],
        interrupt: Callable[[], None],
        verdict_seconds: float,
    ) -> None:
        self._settings, self._loop, self._pools = settings, loop, pools
        self._rescuer, self._filer, self._living = rescuer, filer, living
        state = self.state = KernelState(launch)
        sources = self.sources = SourceGroup()
        self.closed: Future[None] = Future()  # all is filed, and nothing is open
        snapshot = self._snapshot
        self._lookouts = lookouts
        self._past_tense = PastTenseFiler(filer.incidents, pools.warnings, state)
        self.notices = CellNotices(settings.cell_message, state, sources)
        self.precaution = Precaution(
            rescuer.saver,
            sources,
            self._describe_for_save,
            lambda: loop.post(self.memory.on_paused),
        )
        self._rescue = rescuer.for_a_crash(self.precaution)
        self._hold = CrashHolder(self.emit, self._rescue, settings.hold_seconds)
        self._portable_hold = PortableHolder(self.emit, self._rescue, self._ask_for_arguments)
        self._has_arguments = threading.Event()
        self._recorder = FlightRecorder(settings, loop, pools.recording, state, snapshot)
        self._working = WorkingRecorder(
            loop, pools.remembering, state, filer.incidents.environments, settings.store_source
        )
        self.stacks = StackSampler(loop, pools.looking, sources, snapshot, settings.store_source)
        self.memory = MemoryChecker(
            settings,
            loop,
            rounds,
            state,
            snapshot,
            sources,
            self.emit,
            self._used_by_others,
            self._file_warning,
            interrupt,
        )
        self._workers = WorkerChecker(
            settings.worker_deaths,
            loop,
            pools.warnings,
            state,
            snapshot,
            filer,
            state.apply,
            self._past_tense.on_filed,
        )
        self.hangs = HangChecker(
            settings.hang_seconds,
            loop,
            pools,
            state,
            snapshot,
            filer,
            self.stacks.requests,
            self.stacks.sample,
            sources.request_kernel_info,
            self._past_tense.on_filed,
        )
        self.death = DeathHandler(
            loop, pools, state, snapshot, sources.catch_up, filer, self._rescue, previous
        )
        self.cell_message = CellMessage(self.death.completed, self._rescue.stored, verdict_seconds)

    def emit(self, event: Event) -> None:
        self._loop.post(self._apply, event)

    def add_source(self, source: Source) -> None:
        self._loop.post(self.sources.add, source)

    def abandon(self) -> None:
        """Leave a living kernel to carry on alone."""
        self.state.apply(events.Exited(None))
        self.memory.stop()
        self.hangs.close()
        self.sources.close()
        self._close()

    def save_before_shutdown(self, why: Shutdown) -> Steps | None:
        target = None if self.state.is_dying or sys.platform != "linux" else self._target()
        if not (target and target.is_wanted and is_worth_saving(target.kernel)):
            return None
        self.precaution.close()
        quiet = QuietForker(target.pid, self.sources)
        saver, saves = self._rescuer.saver, self._rescuer.saves
        rescue = ShutdownRescue(saver, saves, self._filer, quiet, target.kernel, self._snapshot())
        return rescue.start(why)

    def _apply(self, event: Event) -> None:
        if self.closed.done() and not isinstance(event, events.GaveUp):
            return
        self.state.apply(event)
        self.sources.on_event(event)
        if isinstance(event, events.ArgumentsSeen):
            self._has_arguments.set()
        if self.state.is_dying:
            self._follow_death(event)
        else:
            self._follow_life(event)

    def _follow_life(self, event: Event) -> None:
        if isinstance(event, events.CellStarted | events.CellFinished | events.Ready):
            self.hangs.on_progress()
        if isinstance(event, events.CellStarted | events.CellFinished | events.Sampled):
            self._tell_lookout()
        if isinstance(event, events.CellFinished):
            self._past_tense.on_cell_finished()
        match event:
            case events.CellStarted():
                self.memory.on_cell_started()
            case events.RestoreAsked():
                pid = self.state.pid or 0
                kernel_id, answer = self.state.launch.kernel_id, self._rescuer.answer_magic
                ask, cell = self.sources.ask_probe, self.state.cells.current
                must_wrap = bool(cell and VS_CODE_CELL.match(cell.id or ""))
                self._pools.rescuing.run(lambda: answer(kernel_id, pid, ask, event, must_wrap))
            case events.CellFinished(exception=exception) if run := self.state.just_finished:
                self.memory.on_cell_finished(run)
                self._working.on_cell_finished(run)
                if exception and self.state.cell_that_lost_worker != run.number:
                    self._look_for_known_fault(run, exception)
            case events.Sampled(looks_held=looks_held):
                self.memory.on_sample(event)
                self._recorder.keep_up()
                if looks_held:
                    self._hold_if_dying(event)
                for ended in event.ended_workers:
                    self._workers.on_ended(ended)
                self.hangs.on_sample()
            case events.WorkerEnded():
                self._workers.on_ended(event)
            case events.WorkerSignalled(pid, signal):
                self._workers.on_signalled(pid, signal)
            case events.EndRequested():
                self.precaution.close()
                self._workers.flush()
                self._working.flush()
            case events.Interrupted():
                self.precaution.spare()
                self.hangs.on_interrupted()
            case events.ThreadsSeen() | events.StackSeen():
                self.stacks.on_event(event)
            case (
                events.CrashDumped()
                | events.ExitSuspected()
                | events.ExitBegun()
                | events.WaitingOnWindows()
            ):
                self._hold_if_dying(event)
            case events.Launched():
                self.hangs.on_launched()
                self.memory.sample_soon()
            case events.Ready():
                self.memory.sample_soon()
                self._working.on_ready()
            case events.HandlerRaised():
                self.hangs.on_handler_raised()
            case events.KernelProcessFound():
                self.memory.sample_soon()
        if self.state.pid is None:
            self._recorder.keep_up()  # No samples come for a kernel on another machine.

    def _follow_death(self, event: Event) -> None:
        self._lookouts.remove(self.precaution)
        self._working.flush()
        self.memory.stop()
        self.hangs.close()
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
                self._loop.after(self.death.filed, self._tell_cell)
                self._loop.after(self.death.drained, self.sources.close)
                self._loop.after(self.death.completed, self._close)

    def _look_for_known_fault(self, run: Run, exception: str) -> None:
        snapshot = self._snapshot()
        self._pools.warnings.run(
            lambda: self._filer.file_if_known_fault(draft_error(snapshot, run, exception))
        )

    def _hold_if_dying(self, sign: Event) -> None:
        state = self.state
        signal = state.dump.signal if state.dump else None
        match sign, self._target():
            case events.WaitingOnWindows() as waiting, PortableTarget() as target:
                self._portable_hold.on_windows_wait(target, waiting)
            case _ if not state.holding or sign == events.CrashDumped(None):
                pass
            case events.ExitBegun() as begun, PortableTarget() as target:
                self._portable_hold.on_exit_begun(target, begun)
            case events.CrashDumped(), PortableTarget() as target if signal:
                self._portable_hold.on_dump(target, signal)
            case events.ExitSuspected(), Forker() as forker:
                self._hold.look_for_exit(forker)
            case _, Forker() as forker:
                threads, ask = tuple(filter(None, state.cells.running)), self._ask_for_arguments
                sample = self.memory.sampler_for_crash()
                self._hold.look_for(
                    SuspectedCrash(forker.pid, signal, threads, sample, ask, forker)
                )

    def _ask_for_arguments(self) -> threading.Event:
        """Any thread may call this."""
        self._has_arguments.clear()
        self._loop.post(self.sources.request_last_line)
        return self._has_arguments

    def _tell_cell(self) -> None:
        connection = self.state.connection if self._settings.cell_message else None
        self.cell_message.send(self.death.filed.result(), self.death.requests, connection)

    def _file_warning(self, draft: Callable[[], IncidentDraft]) -> None:
        self._pools.warnings.run(lambda: self._filer.file("warning", draft()))
        self._past_tense.on_filed()

    def _tell_lookout(self) -> None:
        state, latest, last = self.state, self.state.memory.latest, self.state.cells.last
        if (
            sys.platform == "linux"
            and self._settings.rescue
            and state.has_probe
            and state.pid
            and latest
        ):
            is_running, asked_at = bool(state.cells.running), state.memory.asked_too_much_at
            seen = Observed(
                state.pid,
                latest.cgroup,
                parse_size(state.launch.memory_limit_variable),
                latest.usage.total,
                latest.usage.workers,
                is_running or state.in_callback or state.memory.last_step() > _GROWING_BYTES,
                Work(last.number, is_running, asked_at > last.start) if last else None,
                is_time_to_save(time.time(), latest.usage.total)
                and is_worth_saving(saved_kernel(state)),
            )
            self._lookouts.update(self.precaution, seen)

    def _describe_for_save(self) -> tuple[SavedKernel, dict[str, int]]:
        """This is not for the loop, since it waits for it."""
        state, ask = self.state, self._loop.ask
        ask(self.sources.emit_gathered).result(_LOOP_SECONDS)
        return ask(lambda: (saved_kernel(state), state.grown_from)).result(_LOOP_SECONDS)

    def _snapshot(self) -> Snapshot:
        return self.state.snapshot(self.sources.output(), self._neighbours())

    def _neighbours(self) -> list[KernelState]:
        kernel_id = self.state.launch.kernel_id
        return [other for other in self._living() if other.launch.kernel_id != kernel_id]

    def _used_by_others(self) -> int:
        others = self._neighbours() if self.state.launch.memory_limit_variable else ()
        return sum(other.memory.used or 0 for other in others)

    def _target(self) -> Forker | PortableTarget | None:
        return target_for(self.state, self.sources.ask_probe, self._settings.rescue)

    def _close(self) -> None:
        if not self.closed.done():
            self._recorder.remove()  # Only now: until its incident is whole, it may be needed.
            self._lookouts.remove(self.precaution)
            if not self.death.was_a_death:
                self.precaution.close()
                self._pools.recording.run(self.precaution.discard)
            self._past_tense.close()
            self.state.forget_evidence()
            self._rescue.attach_to(None)
            self._workers.close()
            self.closed.set_result(None)
