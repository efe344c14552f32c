"""This module finds the workers whose end no code in the kernel has asked about, and reads their
dumps."""

import contextlib
import mmap
import os
from collections.abc import Iterator, Sequence

from ...diagnosis.parsing.dumps import Dump, last_dump
from ...diagnosis.parsing.exit_status import exit_of
from ...model import Exit, WorkerMemory
from ...probe.protocol import FORK_NAME
from ...probe.worker_dumps import SLOT_BYTES, open_dumps
from ...system.linux.procfs import read_stat, read_text
from ...system.linux.threads import id_inside
from ...system.memory.oom import has_ended
from ...system.memory.track import Reading
from ...system.memory.usage import size_alone
from ..state.events import WorkerEnded

_MOST_DUMPS = 512
_POOLS = {"pt_data_worker": "DataLoader"}  # by the name that its workers give themselves


def zombies(kernel: int, pids: Sequence[int]) -> Iterator[WorkerEnded]:
    for pid in pids:
        stat = read_stat(pid)
        if stat and stat.state == "Z" and os.WIFSIGNALED(stat.wait_status):
            status, name = exit_of(-os.WTERMSIG(stat.wait_status)), stat.name
            is_fork = read_text(f"/proc/{kernel}/comm").strip() == name
            pool = _POOLS.get(name)
            command = "" if is_fork or pool else name
            if name != FORK_NAME:
                yield WorkerEnded(id_inside(pid, pid), status, "zombie", command, name, pool)


class LostWorker:
    """This finds the largest worker, if it went as the OOM counter rose. It is judged later."""

    def __init__(self) -> None:
        self._last: Reading | None = None
        self._dying: WorkerMemory | None = None  # A large process takes a while to end.

    def after(self, reading: Reading) -> Iterator[WorkerEnded]:
        before, self._last = self._last, reading
        if before and before.oom_counter != reading.oom_counter:
            self._dying = self._dying or before.usage.largest_worker
        if (worker := self._dying) and has_ended(worker.pid):
            self._dying, killed = None, Exit(signal="SIGKILL")
            yield WorkerEnded(
                worker.pid, killed, "loss", worker.name or "", pool=_pool_of(worker.pid)
            )
        elif worker and size_alone(worker.pid):
            self._dying = None


def dumped(path: str) -> list[WorkerEnded]:
    found: list[WorkerEnded] = []
    with contextlib.suppress(OSError):  # There is no more data, or no more kernel.
        if os.stat(path).st_blocks:
            with _opened(path) as file:
                at = 0
                for _ in range(_MOST_DUMPS):
                    pid = os.lseek(file, at, os.SEEK_DATA) // SLOT_BYTES
                    at = (pid + 1) * SLOT_BYTES
                    if has_ended(pid) and (signal := _read(file, pid).signal):
                        status = Exit(signal=signal)
                        found.append(WorkerEnded(pid, status, "dump", pool=_pool_of(pid)))
    return found


def _pool_of(pid: int) -> str | None:
    """Name a worker's pool from its process name, which lasts until its status is collected."""
    return _POOLS.get(stat.name) if (stat := read_stat(pid)) else None


def take_dump(path: str, pid: int) -> Dump | None:
    with contextlib.suppress(OSError, ValueError), _opened(path) as file:
        dump, start = _read(file, pid), pid * SLOT_BYTES
        size = min(os.fstat(file).st_size - start, SLOT_BYTES)
        if dump.signal:
            with mmap.mmap(file, size, offset=start) as slot:
                slot.madvise(mmap.MADV_REMOVE)
            return dump
    return None


@contextlib.contextmanager
def _opened(path: str) -> Iterator[int]:
    file = open_dumps(path)
    try:
        yield file
    finally:
        os.close(file)


def _read(file: int, pid: int) -> Dump:
    data = os.pread(file, SLOT_BYTES, pid * SLOT_BYTES)
    return last_dump(data.partition(b"\0")[0].decode("ascii", "replace"))
