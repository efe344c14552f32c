"""This module keeps a live kernel's flight record up to date, for a death that takes the server
too."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace

from ...config import KernelDoctor
from ...incidents.store.files import write_json
from ...incidents.store.flights import (
    HEARTBEAT_SECONDS,
    FlightRecord,
    ProcessIdentity,
    flights_folder,
    this_place,
)
from ...model import Output
from ...serial import to_json
from ...system.memory.alarm import is_urgent
from ..concurrency.loop import MonitorLoop
from ..concurrency.thread_pool import ThreadPool
from ..evidence.blame import blame_running
from ..evidence.common import draft_of
from ..state.kernel_state import KernelState
from ..state.snapshot import Snapshot

_HISTORY_CHARACTERS = 32_000
_OUTPUT_CHARACTERS = 4_000
_MEMORY_STEP = 8 << 20
_BURST = 5
_WRITES_A_SECOND = 2


class FlightRecorder:
    """The recorder decides when to write on the monitor's loop, and writes in a thread pool."""

    def __init__(
        self,
        settings: KernelDoctor,
        loop: MonitorLoop,
        pool: ThreadPool,
        state: KernelState,
        snapshot: Callable[[], Snapshot],
    ) -> None:
        self._settings, self._loop, self._pool = settings, loop, pool
        self._state, self._snapshot = state, snapshot
        self._name = f"{state.launch.life_id}.json"
        self._recorded: object = None
        self._written_at, self._allowance = 0.0, float(_BURST)
        self._writing: Future[None] | None = None
        self._retry: asyncio.TimerHandle | None = None

    def keep_up(self) -> None:
        if self._state.ended or not self._settings.flight_recorder:
            return
        summary, waited = _summary(self._state), time.monotonic() - self._written_at
        if summary == self._recorded and waited < HEARTBEAT_SECONDS:
            return
        allowance = min(self._allowance + waited * _WRITES_A_SECOND, _BURST)
        is_busy = self._writing is not None and not self._writing.done()
        self._cancel_retry()
        if is_busy or (allowance < 1 and not is_urgent(self._state.memory)):
            self._retry = self._loop.later(1 / _WRITES_A_SECOND, self.keep_up)
            return
        self._recorded, self._written_at = summary, time.monotonic()
        self._allowance, snapshot = max(allowance - 1, 0), self._snapshot()
        self._writing = self._pool.run(lambda: self._write(snapshot))

    def remove(self) -> None:
        self._cancel_retry()
        if self._writing:
            self._pool.run(self._remove)

    def _cancel_retry(self) -> None:
        if self._retry:
            self._retry.cancel()
        self._retry = None

    def _write(self, snapshot: Snapshot) -> None:
        record = flight_record(snapshot, self._settings.store_source)
        # The store has its own warning for a folder that cannot be written.
        with contextlib.suppress(OSError):
            write_json(flights_folder() / self._name, to_json(record))

    def _remove(self) -> None:
        with contextlib.suppress(OSError):
            (flights_folder() / self._name).unlink()


def flight_record(snapshot: Snapshot, store_source: bool) -> FlightRecord:
    blame = blame_running(snapshot, snapshot.last_seen_stack)
    draft = draft_of(snapshot, blame, _HISTORY_CHARACTERS, 2 * _OUTPUT_CHARACTERS)
    # More was read than is kept, so that a secret at the cut was masked whole.
    output = Output(
        draft.output.stderr[-_OUTPUT_CHARACTERS:], draft.output.stdout[-_OUTPUT_CHARACTERS:]
    )
    # The kernel outlived whatever it had written, so none of it is evidence.
    draft = replace(draft.with_evidence(stderr="", stdout=""), output=output)
    latest = snapshot.memory.latest
    return FlightRecord(
        this_place(),
        tuple(filter(None, map(ProcessIdentity.find, (os.getpid(), snapshot.kernel.pid)))),
        snapshot.launch.time,
        latest.oom_counter if latest else None,
        draft if store_source else draft.without_source(),
        snapshot.launch.has_server,
    )


def _summary(state: KernelState) -> object:
    last, latest = state.cells.last, state.memory.latest
    return (
        state.phase,
        state.notebook,
        state.pid,
        state.runtime.prefix,
        last.number if last else None,
        (state.memory.used or 0) // _MEMORY_STEP,
        latest.oom_counter if latest else None,
        state.last_seen_stack,
        state.dead_commands,  # The record may hold an argument that one of them printed.
        state.secrets,
    )
