"""This module samples a living kernel's stacks on request, in a thread pool."""

import concurrent.futures
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from ..activity.sampling import ActivitySample, StackRequests, sample_activity
from ..concurrency.loop import MonitorLoop
from ..concurrency.thread_pool import ThreadPool
from ..sources.base import Source
from ..state.events import Event, StackSeen, ThreadsSeen
from ..state.snapshot import Snapshot


class StackSampler:
    def __init__(
        self,
        loop: MonitorLoop,
        pool: ThreadPool,
        sources: Source,
        snapshot: Callable[[], Snapshot],
        with_source: bool,
    ) -> None:
        self._loop, self._pool, self._snapshot, self._with_source = (
            loop,
            pool,
            snapshot,
            with_source,
        )
        self._answers: dict[type[Event], Future[Any]] = {}
        self._under_way: Future[tuple[Snapshot, ActivitySample]] | None = None
        self.requests = StackRequests(
            lambda seconds: self._ask(ThreadsSeen, sources.request_threads, seconds),
            lambda seconds: self._ask(StackSeen, lambda: sources.request_stack(True), seconds),
        )

    def sample(self) -> "Future[tuple[Snapshot, ActivitySample]]":
        """Begin a sample, or share the one under way, because a thread can have only one tracer."""
        if self._under_way:
            return self._under_way
        snapshot = self._snapshot()
        pid = snapshot.kernel.pid
        assert pid is not None
        self._under_way = looking = self._pool.submit(
            lambda: (snapshot, sample_activity(snapshot, pid, self.requests, self._with_source))
        )
        self._loop.after(looking, self._forget)
        return looking

    def on_event(self, event: ThreadsSeen | StackSeen) -> None:
        if answer := self._answers.pop(type(event), None):
            answer.set_result(event.threads if isinstance(event, ThreadsSeen) else event.frames)

    def _forget(self) -> None:
        self._under_way = None

    def _ask(self, kind: type[Event], request: Callable[[], None], seconds: float) -> Any:
        """Send a request to the kernel and wait for its answer. This runs in a thread pool."""
        expected: Future[Future[Any]] = Future()

        def ask() -> None:
            expected.set_result(self._answers.setdefault(kind, Future()))
            request()

        self._loop.post(ask)
        try:
            return expected.result(seconds).result(seconds)
        except concurrent.futures.TimeoutError:
            return None
