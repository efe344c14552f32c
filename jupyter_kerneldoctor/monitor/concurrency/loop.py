"""One thread changes the state of all kernels and runs their timers. It never blocks."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from ...containment import contained

T = TypeVar("T")
_TASK = "following a kernel"


class MonitorLoop:
    """The monitor has its own event loop, so that a busy or absent server delays nothing."""

    def __init__(self) -> None:
        self._loop = asyncio.SelectorEventLoop()
        self._thread: int | None = None

    def run(self) -> None:
        """Run the loop on this thread until `stop` is called."""
        self._thread = threading.get_ident()
        with contextlib.closing(self._loop):
            self._loop.run_forever()
        self._thread = None

    def post(self, work: Callable[..., object], *arguments: object) -> None:
        """Queue work from any thread. It runs in order, or never if the loop has stopped."""
        if threading.get_ident() == self._thread:  # This spares a system call.
            self._loop.call_soon(_call, work, *arguments)
        else:
            with contextlib.suppress(RuntimeError):
                self._loop.call_soon_threadsafe(_call, work, *arguments)

    def ask(self, question: Callable[[], T]) -> "Future[T]":
        """Run `question` on the loop, and return a future of its answer. Any thread may call
        this."""

        async def answer() -> T:
            return question()

        return self.run_coroutine(answer())

    def run_coroutine(self, coroutine: Coroutine[None, None, T]) -> "Future[T]":
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def after(self, future: "Future[Any]", work: Callable[[], object]) -> None:
        future.add_done_callback(lambda _: self.post(work))

    # The rest is for the loop's own thread.

    def later(self, seconds: float, work: Callable[[], object]) -> asyncio.TimerHandle:
        return self._loop.call_later(seconds, _call, work)

    def when_readable(self, descriptor: int, work: Callable[[], object]) -> None:
        self._loop.add_reader(descriptor, _call, work)

    def ignore(self, descriptor: int) -> None:
        self._loop.remove_reader(descriptor)

    def stop(self) -> None:
        self._loop.stop()


def _call(work: Callable[..., object], *arguments: object) -> None:
    with contained(_TASK):
        work(*arguments)
