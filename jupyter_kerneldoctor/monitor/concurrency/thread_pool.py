"""Blocking work runs on threads of our own, so that it never fills Jupyter's thread pool."""

import collections
import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from ...containment import contained, start_thread

T = TypeVar("T")
_MOST_WAITING = 500
_SPARE_SECONDS = 2


class Overloaded(Exception):
    """Too much is waiting, so the work was not taken."""


class ThreadPool:
    """A pool starts threads when they are needed, and ends all but one when they are not. A
    ThreadPoolExecutor would not do: Python waits for its threads at exit, even on a hung disk."""

    def __init__(self, task: str, most_threads: int = 1) -> None:
        self._task, self._most_threads = task, most_threads
        self._changed = threading.Condition()
        self._waiting: collections.deque[tuple[Future[Any], Callable[[], Any]]] = (
            collections.deque()
        )
        self._threads: list[threading.Thread] = []
        self._idle = 0
        self._closed = False

    def submit(self, work: Callable[[], T]) -> "Future[T]":
        future: Future[T] = Future()
        with self._changed:
            if self._closed or len(self._waiting) >= _MOST_WAITING:
                future.set_exception(Overloaded(self._task))
                return future
            self._waiting.append((future, work))
            if len(self._waiting) > self._idle and len(self._threads) < self._most_threads:
                with contextlib.suppress(RuntimeError):  # With none to be had, the work waits.
                    self._threads.append(start_thread(self._task, self._run))
            self._changed.notify()
        return future

    def run(self, work: Callable[[], T]) -> "Future[T | None]":
        """Submit work whose failure nobody else would see. A failure is logged, and gives None."""
        outcome: Future[T | None] = Future()

        def settle(future: "Future[T]") -> None:
            result = None
            with contained(self._task), contextlib.suppress(Overloaded):
                result = future.result()
            outcome.set_result(result)

        self.submit(work).add_done_callback(settle)
        return outcome

    def close(self, deadline: float) -> None:
        """Finish the waiting work, until `deadline` on the monotonic clock."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in list(self._threads):
            thread.join(max(deadline - time.monotonic(), 0))

    def _run(self) -> None:
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        with self._changed:
            self._idle += 1
            patience = _SPARE_SECONDS if len(self._threads) > 1 else None
            self._changed.wait_for(lambda: self._waiting or self._closed, patience)
            self._idle -= 1
            if not self._waiting and (self._closed or len(self._threads) > 1):
                self._threads.remove(threading.current_thread())
                return False
            if not self._waiting:
                return True
            future, work = self._waiting.popleft()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
        return True


class ThreadPools:
    """The pools are separate so that a hung disk or a slow stack delays only one kind of work."""

    def __init__(self) -> None:
        self.launching = ThreadPool("preparing a launch")
        self.sampling = ThreadPool("sampling memory")
        self.draining = ThreadPool("reading a kernel's last words", 4)
        self.deaths = ThreadPool("explaining a death", 4)
        self.naming = ThreadPool("completing a verdict", 2)
        self.warnings = ThreadPool("filing what a kernel has survived")
        self.looking = ThreadPool("looking at a living kernel", 4)
        self.rescuing = ThreadPool("saving or restoring variables", 8)
        self.recording = ThreadPool("keeping flight records")
        self.remembering = ThreadPool("remembering which packages worked")

    def close(self, deadline: float) -> None:
        """Finish the waiting work, until `deadline` on the monotonic clock."""
        for pool in vars(self).values():
            pool.close(deadline)
