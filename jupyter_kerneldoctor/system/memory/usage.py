"""This module measures the memory of a kernel and its workers, apart from page cache."""

import os
import re
import sys
from dataclasses import dataclass

import psutil

from ...diagnosis.parsing.commands import command_line, program_in
from ...model import WorkerMemory
from ...probe.protocol import FORK_NAME
from ..linux.procfs import number_after, read_text
from ..linux.threads import thread_ids
from .systems import size_outside_linux

_MOST_PROCESSES = 512
_WORTH_NAMING_BYTES = 16 << 20
_SIGKILL_BIT = 1 << 8
_PENDING = re.compile(r"\n(?:Sig|Shd)Pnd:\t(\w+)")
_LISTS_CHILDREN = os.path.exists(f"/proc/self/task/{os.getpid()}/children")


@dataclass(frozen=True)
class Usage:
    total: int
    reserved: int  # by the kernel itself, touched or not
    address_space: int
    larger_workers: tuple[int, ...] = ()  # the ones that an OOM killer would take first
    workers: frozenset[int] = frozenset()
    largest_worker: WorkerMemory | None = None


def descendants(pid: int) -> list[int]:
    """Our own forks of a kernel are left out."""
    if not _LISTS_CHILDREN:
        return [e for e in _children_by_psutil(pid, recursive=True) if not _is_our_fork(e)]
    family = [pid]
    for member in family:
        found = children(member) if len(family) < _MOST_PROCESSES else ()
        family += (each for each in found if not _is_our_fork(each))
    return family[1:]


def _is_our_fork(pid: int) -> bool:
    return read_text(f"/proc/{pid}/comm") == f"{FORK_NAME}\n"


def children(pid: int) -> list[int]:
    if not _LISTS_CHILDREN:
        return _children_by_psutil(pid, recursive=False)
    # psutil would read every process of the machine.
    lists = (read_text(f"/proc/{pid}/task/{thread}/children") for thread in thread_ids(pid))
    return [int(each) for text in lists for each in text.split()][:_MOST_PROCESSES]


def _children_by_psutil(pid: int, recursive: bool) -> list[int]:
    try:
        return [each.pid for each in psutil.Process(pid).children(recursive)[:_MOST_PROCESSES]]
    except psutil.Error:
        return []


def measure(kernel: psutil.Process, others: list[int]) -> Usage | None:
    """Return the usage, or None once the kernel has given up its memory."""
    own = measure_alone(kernel)
    workers = {pid: sizes for pid in others if (sizes := _sizes(pid))[0]}
    if own is None or not workers:
        return own
    shares, alone = map(sum, zip(*workers.values(), strict=True))
    size = (sys.platform == "linux" and _sizes(kernel.pid)[0]) or own.total
    size = max(size, own.total + alone - shares)  # A fork of ours takes a share of the kernel's.
    larger = tuple(pid for pid, (share, _) in workers.items() if share > size)
    largest = _largest(kernel.pid, {pid: sizes[1] for pid, sizes in workers.items()})
    return Usage(
        size + shares, own.reserved, own.address_space, larger, frozenset(workers), largest
    )


def _largest(kernel: int, sizes: dict[int, int]) -> WorkerMemory | None:
    pid = max(sizes, key=lambda each: sizes[each])
    if sizes[pid] < _WORTH_NAMING_BYTES:
        return None
    words = _command(pid)
    name = None if words == _command(kernel) else program_in(command_line(words))
    alike = [size for size in sizes.values() if size > sizes[pid] / 4]
    return WorkerMemory(pid, name, sum(alike), len(alike))


def _command(pid: int) -> list[str]:
    try:
        return psutil.Process(pid).cmdline()
    except (psutil.Error, OSError):
        return []


def no_larger_than(kernel: int, children: list[int]) -> set[int]:
    """Return the living children that are no larger than the kernel, such as new forks."""

    def pages(pid: int) -> int:
        return int((read_text(f"/proc/{pid}/statm") or "0 0").split()[1])

    most = pages(kernel)
    return {pid for pid in children if 0 < pages(pid) <= most}


def measure_alone(process: psutil.Process) -> Usage | None:
    if sys.platform == "linux":
        return _from_status(read_text(f"/proc/{process.pid}/status"))
    return Usage(size, size, size) if (size := size_outside_linux(process.pid)) else None


def size_alone(pid: int) -> int:
    """Return a process's memory without its workers', or 0 if it has gone."""
    try:
        usage = measure_alone(psutil.Process(pid))
    except psutil.Error:
        return 0
    return usage.total if usage else 0


def _from_status(status: str) -> Usage | None:
    """Parse /proc/PID/status. psutil would mix shared memory, which counts, with page cache."""

    def size(*names: str) -> int:
        return sum(number_after(name, status) or 0 for name in names) * 1024

    # A large victim lingers while its memory is freed.
    is_being_killed = any(int(mask, 16) & _SIGKILL_BIT for mask in _PENDING.findall(status))
    used = size("RssAnon:", "RssShmem:") or size("VmRSS:")  # gVisor gives only the sum.
    if is_being_killed or not used:
        return None
    return Usage(used, size("VmData:", "VmStk:"), size("VmSize:"))


def _sizes(pid: int) -> tuple[int, int]:
    """Return a process's memory with its share of common pages (PSS), and without them (USS)."""
    if sys.platform != "linux":
        return (size := size_outside_linux(pid)), size
    rollup = read_text(f"/proc/{pid}/smaps_rollup")
    if (anonymous := number_after("Pss_Anon:", rollup)) is not None:
        share = anonymous + (number_after("Pss_Shmem:", rollup) or 0)
        return share * 1024, min(number_after("Private_Dirty:", rollup) or 0, share) * 1024
    try:
        info = psutil.Process(pid).memory_full_info()
    except psutil.Error:
        return 0, 0
    return int(getattr(info, "pss", info.uss)), info.uss
