"""This module takes a kernel's death from its first sign to a complete incident. The steps are
chained on the monitor's loop, and each one that can block runs in a thread pool. If a step fails,
that is logged and the others still run."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace

from ..incidents import rescue_reasons
from ..system.job_time import is_end_of_job
from .concurrency.loop import MonitorLoop
from .concurrency.thread_pool import ThreadPools
from .evidence.deaths import exit_in, inspection_in
from .filing.incident_filer import FiledDeath, IncidentFiler
from .rescue.crash_rescue import CrashRescue
from .state.cell_log import Request
from .state.events import Ending, Exited, Held, Released
from .state.kernel_state import KernelState
from .state.snapshot import Snapshot

_INTERRUPT_SECONDS = 5


class DeathHandler:
    def __init__(
        self,
        loop: MonitorLoop,
        pools: ThreadPools,
        state: KernelState,
        snapshot: Callable[[], Snapshot],
        catch_up: Callable[[], None],
        filer: IncidentFiler,
        rescue: CrashRescue,
        previous: "Future[FiledDeath | None]",
    ) -> None:
        """`previous` is the `filed` future of the process that this kernel had before."""
        self._loop, self._pools, self._state, self._new_snapshot = loop, pools, state, snapshot
        self._catch_up, self._filer, self._rescue = catch_up, filer, rescue
        self._previous = previous
        self._snapshot: Snapshot | None = None
        self._released: Future[Released] = Future()
        self.has_begun = self.was_a_death = False
        self.requests: tuple[Request, ...] = ()  # that will never be answered
        self.drained: Future[None] = Future()  # the sources are needed no more
        self.filed: Future[FiledDeath | None] = Future()  # None if it was no death
        self.completed: Future[None] = Future()

    def begin(self, ending: Ending) -> None:
        """Begin to handle the death. Only the first call counts, since a held kernel exits too."""
        if not self.has_begun:
            self.has_begun = True
            self._drain(lambda: self._take_snapshot(ending))

    def on_released(self, event: Released) -> None:
        self.begin(Held(event.inspection))
        self._released.set_result(event)

    def give_up(self) -> None:
        def tell() -> None:
            if filed := self.filed.result():
                self._pools.deaths.run(filed.handle.give_up)

        self._loop.after(self.filed, tell)

    def _drain(self, then: Callable[[], None]) -> None:
        self._loop.after(self._pools.draining.run(self._catch_up), then)

    def _take_snapshot(self, ending: Ending) -> None:
        try:
            state, snapshot = self._state, self._new_snapshot()
            interrupted = time.time() - state.interrupted_at < _INTERRUPT_SECONDS
            signal = exit_in(snapshot, ending).signal
            by_interrupt = interrupted and signal == "SIGINT"
            # The kernel's client gets the job's signal too, and then asks the kernel to end.
            by_request = state.asked_to_end and not is_end_of_job(signal, snapshot.time)
            is_at_rest = not (snapshot.running or snapshot.exit_called_in)
            # We do not see a client's request to shut down, only the interrupt that comes first.
            # R ends with 1 if that finds it between two messages.
            is_ordinary = ending == Exited(0) or (interrupted and ending == Exited(1))
            is_clean = state.launch.is_standalone and is_at_rest and is_ordinary
            self._snapshot = None if by_request or by_interrupt or is_clean else snapshot
            self.requests = tuple(run.request for run in snapshot.running if run.request)
        finally:
            self._loop.after(self._previous, lambda: self._file(ending))
            if isinstance(ending, Held):
                self._loop.after(self._released, lambda: self._drain(self._after_hold))
            else:
                self.drained.set_result(None)
                self._loop.after(self.filed, lambda: self._complete(ending))

    def _file(self, ending: Ending) -> None:
        snapshot, previous = self._snapshot, self._previous.result()
        if snapshot is None:
            return self.filed.set_result(None)
        self.was_a_death = True
        filing = self._pools.deaths.run(
            lambda: self._filer.file_death(snapshot, ending, previous, self._rescue.with_save_ahead)
        )
        self._loop.after(filing, lambda: self.filed.set_result(filing.result()))

    def _after_hold(self) -> None:
        """Add the stack and arguments seen during the hold to the snapshot taken at the crash."""
        state = self._state
        self._snapshot = self._snapshot and replace(
            self._snapshot,
            last_seen_stack=state.last_seen_stack,
            last_seen_arguments=state.last_seen_arguments,
        )
        self.drained.set_result(None)
        ending = Held(self._released.result().inspection)
        self._loop.after(self.filed, lambda: self._complete(ending))

    def _complete(self, ending: Ending) -> None:
        snapshot, filed = self._snapshot, self.filed.result()
        if not (snapshot and filed and inspection_in(snapshot, ending)) or filed.is_repeat:
            return self._finish()
        if not (isinstance(ending, Held) or snapshot.exit_inspection):
            self._rescue.refuse(rescue_reasons.never_held(filed.handle.incident))
        self._rescue.attach_to(filed.handle)
        work = self._pools.naming.run(
            lambda: self._filer.complete_death(snapshot, ending, filed, self._rescue.stored)
        )
        self._loop.after(work, self._finish)

    def _finish(self) -> None:
        filed = self.filed.result()
        self._rescue.attach_to(
            filed.handle if filed and not filed.is_repeat else None, bool(self._snapshot)
        )
        # A watcher is part of a cycle, and the collector comes late for what is that old.
        self._snapshot, self._released, self._previous = None, Future(), Future()
        self.completed.set_result(None)
