"""This module decides whether anything outside a kernel and its workers can end their waits."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property

from .linux.memory_map import mapping_at
from .linux.waits import ProcessWaits, Wait
from .memory.usage import descendants

# They wake by themselves, and never release what a cell waits for.
_BACKGROUND_THREAD = re.compile(r"ZMQbg/|jemalloc_bg|cuda-EvtHandlr|cuda0{4}")
_BACKGROUND_PROCESS = re.compile(r"resource_tracker|semaphore_tracker|debugpy[/.]adapter")
_FORK_SERVER = "multiprocessing.forkserver"
_PRIVATE_SEMAPHORE = re.compile(r"\(deleted\)$|/sem\.(?:mp|loky)-")


class Family:
    def __init__(self, pid: int) -> None:
        self.kernel = ProcessWaits(pid)

    @cached_property
    def workers(self) -> list[ProcessWaits]:
        living = [each for each in map(ProcessWaits, descendants(self.kernel.pid)) if each.waits]
        return [each for each in living if not _is_background(each)]

    def is_fork(self, worker: ProcessWaits) -> bool:
        return worker.words == self.kernel.words

    def is_closed(self, process: ProcessWaits, wait: Wait) -> bool:
        """Return whether only the kernel or one of its workers can end this wait."""
        if process.awaits_gil(wait) or wait.is_on_own_lock:
            return True
        if wait.has_timeout or wait.state != "S":
            return False
        if wait.call == "futex":
            shared = mapping_at(process.mappings, wait.arguments[0])
            path = shared.path if shared else ""
            return not path.startswith("/dev/shm/") or bool(_PRIVATE_SEMAPHORE.search(path))
        if wait.call == "child":
            return True
        files = [process.file_at(each) for each in process.descriptors_in(wait)]
        return bool(files) and all(self._has_end(file, wait.call != "write") for file in files)

    def open_waits(self) -> Iterator[Wait]:
        for process in (self.kernel, *self.workers):
            waits = (wait for wait in process.waits if not is_background(wait))
            yield from (wait for wait in waits if not self.is_closed(process, wait))

    def is_deadlocked(self, background_threads: Collection[int]) -> bool:
        return all(wait.thread in background_threads for wait in self.open_waits())

    def self_locked_forks(self) -> list[ProcessWaits]:
        """Return the forks whose threads all wait on locks that no other process can release."""
        return [
            worker
            for worker in self.workers
            if self.is_fork(worker)
            and all(wait.is_on_own_lock or is_background(wait) for wait in worker.waits)
        ]

    def has_full_pipe(self) -> bool:
        """Return whether any thread waits in a write, which in a deadlock means a full pipe."""
        members = (self.kernel, *self.workers)
        return any(wait.call == "write" for each in members for wait in each.waits)

    def _has_end(self, file: str, for_writing: bool) -> bool:
        return any((file, for_writing) in each.pipe_ends for each in (self.kernel, *self.workers))


def is_background(wait: Wait) -> bool:
    return bool(_BACKGROUND_THREAD.match(wait.name))


def _is_background(process: ProcessWaits) -> bool:
    """Return whether this is a helper process, such as a fork server, and not a worker."""
    line, main = " ".join(process.words), process.waits[0]
    is_fork_server = _FORK_SERVER in line and main.call == "epoll"
    return is_fork_server or main.name == "kernel-copy" or bool(_BACKGROUND_PROCESS.search(line))
