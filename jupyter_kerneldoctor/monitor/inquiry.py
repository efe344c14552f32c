"""Looks at a living kernel for whoever asks. The owner runs it, and workers do the looking."""

import concurrent.futures
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from .activity.reading import Look, Questions, look_at
from .events import Event, StackSeen, ThreadsSeen
from .services import Services
from .snapshot import Snapshot

if TYPE_CHECKING:
    from .watcher import KernelWatcher


class Inquiry:
    def __init__(self, services: Services, kernel: "KernelWatcher") -> None:
        self._services, self._kernel = services, kernel
        self._answers: dict[type[Event], Future[Any]] = {}
        self._under_way: Future[tuple[Snapshot, Look]] | None = None
        self.questions = Questions(
            lambda seconds: self._ask(ThreadsSeen, kernel.request_threads, seconds),
            lambda seconds: self._ask(StackSeen, lambda: kernel.request_stack(True), seconds),
        )

    def look(self) -> "Future[tuple[Snapshot, Look]]":
        """Those who ask while one is under way share it: a thread can have only one tracer."""
        if self._under_way:
            return self._under_way
        snapshot, with_source = self._kernel.snapshot(), self._services.settings.store_source
        pid = snapshot.kernel.pid
        assert pid is not None
        self._under_way = looking = self._services.looking.submit(
            lambda: (snapshot, look_at(snapshot, pid, self.questions, with_source))
        )
        self._services.owner.after(looking, self._forget)
        return looking

    def hear(self, event: ThreadsSeen | StackSeen) -> None:
        if answer := self._answers.pop(type(event), None):
            answer.set_result(event.threads if isinstance(event, ThreadsSeen) else event.frames)

    def _forget(self) -> None:
        self._under_way = None

    def _ask(self, kind: type[Event], request: Callable[[], None], seconds: float) -> Any:
        """On a worker."""
        expected: Future[Future[Any]] = Future()

        def ask() -> None:
            expected.set_result(self._answers.setdefault(kind, Future()))
            request()

        self._services.owner.post(ask)
        try:
            return expected.result(seconds).result(seconds)
        except concurrent.futures.TimeoutError:
            return None
