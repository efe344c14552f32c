"""This module decides when to sample a kernel's memory, and when to warn or interrupt."""

import asyncio
import math
import time
from collections.abc import Callable

from ... import units
from ...config import KernelDoctor
from ...incidents.draft import IncidentDraft
from ...model import FindingKind
from ...system.memory.alarm import Alarm, is_in_danger, is_urgent, next_interval
from ...system.memory.limits import Limit
from ...system.memory.track import CONFIRMING_SECONDS
from ..concurrency.loop import MonitorLoop
from ..evidence.memory import leak_in
from ..evidence.warnings import draft_leak, draft_memory_alarm
from ..sources.base import Source
from ..sources.memory_sampler import MemorySampler, SampleRequest, SamplingRounds
from ..state.cell_log import Run
from ..state.events import Emit, Event, Sampled
from ..state.kernel_state import KernelState
from ..state.snapshot import Snapshot

_MOST_OF_A_CORE = 0.1
_SHORTEST_INTERVAL = 0.1
_STACK_ANSWER_SECONDS = 0.025
_BRIEF_SECONDS = 0.01
_LITTLE_BYTES = 1 << 20


class MemoryChecker:
    def __init__(
        self,
        settings: KernelDoctor,
        loop: MonitorLoop,
        rounds: SamplingRounds,
        state: KernelState,
        snapshot: Callable[[], Snapshot],
        sources: Source,
        emit: Emit,
        used_by_others: Callable[[], int],
        file_warning: Callable[[Callable[[], IncidentDraft]], object],
        interrupt: Callable[[], None],
    ) -> None:
        self._settings, self._loop, self._rounds = settings, loop, rounds
        self._state, self._snapshot, self._sources, self._emit = state, snapshot, sources, emit
        self._used_by_others, self._file_warning = used_by_others, file_warning
        self._interrupt = interrupt
        self._sampler = MemorySampler(rounds.meter)
        self._alarm = Alarm(settings.memory_warning_fraction)
        self._timer: asyncio.TimerHandle | None = None
        self._due, self._not_before = math.inf, 0.0
        self._is_sampling = self._wants_sample_soon = self._may_have_new_workers = False
        self._was_interrupted = self._follows_cell = False
        self._last_grower: Run | None = None  # the latest finished cell that may have grown
        self._leaking_cells: set[int] = set()
        self._after_sample: list[Callable[[], None]] = []

    def sample_soon(self) -> None:
        """Take a sample soon, because something has changed, such as the running cell."""
        self._may_have_new_workers = True
        if self._is_sampling:
            self._wants_sample_soon = True
        elif self._not_before < self._due:
            self._plan(self._not_before)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def sampler_for_crash(self) -> Callable[[], None]:
        request = self._request()
        return lambda: self._emit(self._sampler.sample(request, fresh=True))

    def on_paused(self) -> None:
        """The warning is what tells the page why the cell stands still. It waits for a sample,
        since the last one may be from before the growth."""

        def warn() -> None:
            if self._alarm.begin_episode(self._state.memory):
                self._warn("memory-near-limit")

        if self._settings.memory_warnings:
            self._after_sample.append(warn)
            self.sample_soon()

    def on_cell_started(self) -> None:
        """Plan a sample if the cell lasts. Sampling a brief cell would slow its reply."""
        self._may_have_new_workers = True
        # Not sooner: a late sample of the interrupted cell's growth would bring a second warning.
        if self._was_interrupted:
            self._was_interrupted = False
            self._alarm.end_episode()
        if not self._follows_cell:
            self._follows_cell = True
            self._loop.post(self._sample_if_cell_lasts)

    def on_cell_finished(self, run: Run) -> None:
        growth = run.growth or 0
        self._was_interrupted |= run.interrupted
        if run.interrupted or growth > _LITTLE_BYTES:
            self._last_grower = run
        if (run.end or 0) - run.start > _BRIEF_SECONDS or abs(growth) > _LITTLE_BYTES:
            self.sample_soon()
        is_new = growth >= _LITTLE_BYTES and hash(run.source) not in self._leaking_cells
        if is_new and self._settings.memory_warnings:
            self._look_for_leak(run)

    def on_sample(self, sample: Sampled) -> None:
        self._is_sampling, track, now = False, self._state.memory, time.monotonic()
        running = self._state.cells.current
        # Dividing the shared pages of many large workers is slow.
        rest = sample.cost_seconds / _MOST_OF_A_CORE
        self._not_before = now + max(rest, _SHORTEST_INTERVAL)
        interval = next_interval(track, time.time() - running.start if running else None)
        # On a grid, so that kernels are sampled together and share one reading of the limits.
        due = (math.floor((now + rest) / interval) + 1) * interval
        if track.unconfirmed:
            due = now + CONFIRMING_SECONDS
        self._plan(min(due, self._not_before) if self._wants_sample_soon else due)
        while self._after_sample:
            self._after_sample.pop()()
        if sample.reading and not track.unconfirmed:
            self._react(running)

    def _sample_if_cell_lasts(self, seen_before: int | None = None) -> None:
        run = None if self._state.is_dying else self._state.cells.current
        self._follows_cell = run is not None and run.number != seen_before
        if run and self._follows_cell:
            self._loop.later(_BRIEF_SECONDS, lambda: self._look_again_at(run.number))
        elif run:
            self.sample_soon()

    def _look_again_at(self, cell: int) -> None:
        self._sources.emit_gathered()  # Its end may be among them.
        self._loop.post(self._sample_if_cell_lasts, cell)

    def _plan(self, due: float) -> None:
        self.stop()
        if self._state.pid and not self._state.ended:
            self._due = due
            self._timer = self._loop.later(due - time.monotonic(), self._sample)

    def _sample(self) -> None:
        request = self._request()
        self._is_sampling, self._wants_sample_soon, self._may_have_new_workers = True, False, False
        self._rounds.add(lambda: self._sampler.sample(request), self._emit_in_turn)

    def _emit_in_turn(self, sample: Event) -> None:
        self._sources.emit_gathered()
        self._emit(sample)

    def _request(self) -> SampleRequest:
        state, declared = self._state, self._state.launch.memory_limit_variable
        assert state.pid is not None
        return SampleRequest(
            state.pid,
            self._may_have_new_workers or state.phase != "idle",
            state.holding and state.uses_proc,
            declared,
            self._used_by_others(),
            state.worker_dumps,
        )

    def _react(self, running: Run | None) -> None:
        track, settings, wait = self._state.memory, self._settings, 0.0
        if running and track.last_step() > 0 and is_urgent(track):
            self._sources.request_stack(insist=is_in_danger(track))
            wait = 2 * _STACK_ANSWER_SECONDS
        # A step that began in an earlier cell is no reason to stop this one.
        grower = self._last_grower
        earlier = grower if grower and track.last_step_began() < (grower.end or 0) else None
        if earlier and earlier.interrupted:
            return
        is_guarded = settings.memory_guard and not earlier
        action = self._alarm.check(track, running.number if running and is_guarded else None)
        if action == "interrupt" and running and track.latest:
            self._warn("memory-guard")  # First, while the cell is still running.
            self._sources.explain_interrupt(running.start, _guard_message(track.latest.limit))
            self._interrupt()
        elif action == "warn" and settings.memory_warnings:
            self._warn("memory-near-limit", wait)

    def _warn(self, kind: FindingKind, wait_for_stack: float = 0) -> None:
        rate, cell = self._state.memory.rate(), self._state.cells.current
        first = self._snapshot()

        def file() -> None:
            later = self._state.cells.current
            is_same_cell = wait_for_stack and cell and later and cell.number == later.number
            snapshot = self._snapshot() if is_same_cell else first
            self._file_warning(lambda: draft_memory_alarm(snapshot, kind, rate))

        self._loop.later(wait_for_stack, file)

    def _look_for_leak(self, run: Run) -> None:
        if not (leak := leak_in(run, self._state.cells.runs())):
            return

        def file() -> None:
            snapshot = self._snapshot()
            self._file_warning(lambda: draft_leak(snapshot, run, leak))

        self._leaking_cells.add(hash(run.source))
        self._after_sample.append(file)
        self.sample_soon()


def _guard_message(limit: Limit) -> str:
    return (
        "Kernel Doctor's memory guard interrupted this cell, because memory was about to run out "
        f"({units.size(limit.used)} of {units.size(limit.size)} in use). Your variables are "
        "safe.\nWhat grew, and what to do: jupyter kerneldoctor list --kind warning"
    )
