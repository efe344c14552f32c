"""A user can ask to copy a living kernel, to restore a copy, or to discard one. Each of these calls
blocks, and raises NoCopy with the reason if it cannot be done."""

import concurrent.futures
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any

from ...config import KernelDoctor
from ...incidents import rescue_reasons
from ...incidents.store.incidents import IncidentStore
from ...model import Incident
from ...probe.protocol import ASK_TO_FORGET_COPIES
from ...serial import Json, from_json, to_json
from ..concurrency.loop import MonitorLoop
from ..concurrency.thread_pool import ThreadPool
from .copier import Copier
from .copy import NoCopy
from .keeper import MOST_LISTED, CopyKeeper, Kept, Life

if TYPE_CHECKING:  # A standalone kernel's watcher never restores, and these are slow to load.
    import zmq
    from jupyter_client.manager import KernelManager

_LOOP_SECONDS = 10


class Rescuer:
    def __init__(
        self,
        settings: KernelDoctor,
        loop: MonitorLoop,
        pool: ThreadPool,
        keeper: CopyKeeper,
        store: IncidentStore,
        zmq_context: "Callable[[], zmq.Context[Any]]",
        latest_life: Callable[[str], Life | None],
    ) -> None:
        """The methods block, so callers give them to `submit`, which runs them in `pool`."""
        self._settings, self._loop, self._keeper, self._store = settings, loop, keeper, store
        self._zmq_context, self._latest_life = zmq_context, latest_life
        self.submit = pool.submit

    def copy_living(self, kernel_id: str) -> bool:
        """Copy a kernel, and return whether it is stuck and so will ignore a shutdown request."""

        def prepare() -> tuple[Copier, tuple[int, ...], str]:
            kernel = self._latest_life(kernel_id)
            copier = self._keeper.copier(*kernel) if kernel else None
            if not (kernel and copier) or kernel.state.is_dying:
                raise NoCopy(self._keeper.refusal or rescue_reasons.CANNOT_COPY)
            state = kernel.state
            self._keeper.check_room(kernel_id, state.launch.life_id)
            return copier, tuple(filter(None, state.cells.running)), state.launch.life_id

        def keep() -> None:
            kernel = self._latest_life(kernel_id)
            runs = kernel.state.cells.runs() if kernel else ()
            self._keeper.keep(Kept(copy, kernel_id, life_id, runs))

        copier, threads, life_id = self._loop.ask(prepare).result(_LOOP_SECONDS)
        copy, is_stuck = copier.of_living(threads)
        try:
            copy.listed()
            self._loop.ask(keep).result()
        except NoCopy:
            copy.end()
            copier.ask(ASK_TO_FORGET_COPIES, ())
            raise
        return is_stuck

    def restore(self, kernel_id: str, manager: "KernelManager", incident_id: str | None) -> Json:
        from .restoring import Restoration  # It loads jupyter_client.

        ask, keeper, rescue = self._loop.ask, self._keeper, None
        kept = ask(lambda: keeper.begin_restore(kernel_id, incident_id)).result(_LOOP_SECONDS)
        try:
            outcome = Restoration(
                self._loop,
                self._zmq_context(),
                self._settings.store_source,
                kept,
                manager,
                lambda: self._latest_life(kernel_id),
            ).run()
            stored = kept.incident_id and self._store.get(kept.incident_id)
            note = rescue_reasons.caution(from_json(Incident, stored)) if stored else None
            if outcome.restored:
                now = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
                kept.restored_at = now.replace("+00:00", "Z")
            if outcome.is_whole:
                rescue = replace(kept.rescue(), state="restored", reason=note)
                rescue = replace(rescue, cells=outcome.cells[:MOST_LISTED])
                rescue = replace(rescue, skipped=outcome.skipped[:MOST_LISTED])
                rescue = replace(rescue, restored_count=len(outcome.restored))
        finally:
            _await_stored(ask(lambda: keeper.end_restore(kept, rescue)))
        return {
            "restored": outcome.restored,
            "skipped": to_json(outcome.skipped),
            "cells": to_json(outcome.cells),
            "note": note,
        }

    def discard(self, kernel_id: str, incident_id: str | None) -> None:
        def drop() -> "Future[object] | None":
            kept = self._keeper.begin_restore(kernel_id, incident_id)
            kernel = self._latest_life(kernel_id)
            if kernel and kernel.state.launch.life_id == kept.life_id:
                kernel.ask_probe(ASK_TO_FORGET_COPIES, ())
            return self._keeper.drop(kernel_id, rescue_reasons.DISCARDED)

        _await_stored(self._loop.ask(drop))


def _await_stored(asked: "Future[Future[object] | None]") -> None:
    """Wait until the incident has been changed, so that the caller finds it so."""
    if storing := asked.result(_LOOP_SECONDS):
        concurrent.futures.wait([storing], _LOOP_SECONDS)
