"""This module decides whether a kill was the OOM killer's. SIGKILL alone proves nothing."""

import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import psutil

from ... import units
from ...model import Finding, Memory, Sample
from ..linux.procfs import number_after, read_text

HOST_COUNTER = "/proc/vmstat"
_NEAR_LIMIT = 0.9
_UNSEEN_SECONDS = 0.25  # between the last sample and the kill
_FIRST_PID_NAMESPACE = "pid:[4026531836]"
_KILL = re.compile(
    rb"^\d+,\d+,(\d+),[^;]*;"
    rb"(.*Killed process (\d+) .*?anon-rss:(\d+)kB(?:, file-rss:\d+kB, shmem-rss:(\d+)kB)?)"
)


@dataclass(frozen=True)
class Counter:
    """This is a count of OOM kills at a moment when the kernel was known to be alive."""

    file: str
    count: int

    def rise(self) -> int | None:
        now = read_counter(self.file)
        return None if now is None else now.count - self.count


@dataclass(frozen=True)
class LoggedKill:
    pid: int
    size: int
    text: str


def read_counter(file: str | None) -> Counter | None:
    count = number_after("oom_kill ", read_text(file)) if file else None
    return None if file is None or count is None else Counter(file, count)


def logged_kills(since: float) -> list[LoggedKill]:
    """Return the OOM kills in Linux's log, if we may read it and its pids are ours."""
    kills = []
    try:
        if os.readlink("/proc/self/ns/pid") != _FIRST_PID_NAMESPACE:
            return []
        log = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return []
    # The log's clock is close to the monotonic one, but drifts.
    earliest = (time.monotonic() - (time.time() - since)) * 0.999 - 5
    try:
        for _ in range(100_000):
            try:
                record = os.read(log, 8192)
            except BrokenPipeError:
                continue  # Overwritten while we read.
            except OSError:
                break
            match = _KILL.match(record) if b"Killed process" in record else None
            if match and int(match[1]) / 1e6 >= earliest:
                text = match[2].decode(errors="replace")
                size = (int(match[4]) + int(match[5] or 0)) * 1024
                kills.append(LoggedKill(int(match[3]), size, text))
    finally:
        os.close(log)
    return kills


def named_in_log(pid: int | None, kills: list[LoggedKill]) -> Finding | None:
    texts = [kill.text for kill in kills if kill.pid == pid]
    return Finding("oom-confirmed", f"The system log says: {texts[-1]}") if texts else None


def judge(
    pid: int | None,
    kills: list[LoggedKill],
    rise: int | None,
    workers_lost: int,
    memory: Memory,
) -> Finding | None:
    """`rise` is that of the cgroup's counter across the death. `workers_lost` counts children,
    larger than the kernel, that ended in the same interval: the OOM killer takes those first."""
    if logged := named_in_log(pid, kills):
        return logged
    if rise and (kills or rise <= workers_lost):
        return None
    if rise and rise > 0:
        text = f"The OOM kill counter of the kernel's cgroup rose by {rise} across this death."
        return Finding("oom-confirmed", text)
    return at_the_limit(memory)


def at_the_limit(memory: Memory) -> Finding | None:
    """Return a finding if memory was at a limit that kills. An rlimit only fails allocations."""
    if not (memory.limit and memory.limit_used and memory.timeline):
        return None
    takes_part = memory.timeline[-1].used >= 0.1 * memory.limit
    is_rlimit = memory.limit_source in ("RLIMIT_AS", "RLIMIT_DATA")
    before, last = memory.timeline[-2:][0], memory.timeline[-1]
    rate = max(last.used - before.used, 0) / max(last.time - before.time, 0.01)
    reached = memory.limit_used + rate * _UNSEEN_SECONDS >= _NEAR_LIMIT * memory.limit
    if is_rlimit or not (reached and takes_part):
        return None
    used, limit = units.size(memory.limit_used), units.size(memory.limit)
    rising = f", rising by {units.size(rate)} a second" if rate > 1 << 20 else ""
    return Finding("oom-likely", f"At the last sample, {used} of {limit} were in use{rising}.")


def has_ended(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return True


def with_logged_size(
    memory: Memory, pid: int | None, time: float, kills: Sequence[LoggedKill]
) -> Memory:
    """Add the size at the kill from the system log, which the last sample can only approach."""
    size = max((kill.size for kill in kills if kill.pid == pid), default=0)
    if not memory.timeline or size <= memory.timeline[-1].used:
        return memory
    growth = memory.growth
    if growth and growth.pattern != "each-run":
        growth = replace(growth, amount=growth.amount + size - memory.timeline[-1].used)
    timeline = (*memory.timeline, Sample(time, size))
    return replace(memory, peak=max(memory.peak or 0, size), timeline=timeline, growth=growth)
