"""This module has a kernel copy itself, whether it is dying, stuck or well. Its calls block."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import psutil

from ...incidents import rescue_reasons
from ...probe import protocol
from ...system.linux import gil
from ...system.linux.hold import Freeze
from ...system.linux.threads import id_outside, thread_ids
from ...system.memory.cgroups import cgroup_of
from ...system.memory.limits import lowest_shared_limit
from ...system.memory.usage import measure_alone
from .copy import AskProbe, Copy, NoCopy

_ATTEMPTS = 3
_READY_SECONDS = 0.25
_POLITE_SECONDS = 1
_LIVING_SECONDS = 20


@dataclass(frozen=True)
class Copier:
    pid: int
    ask: AskProbe
    fraction: float
    declared_limit: str | None
    refusal: str | None  # why no copy is wanted

    def check(self) -> int:
        """Return the memory that a copy would hold, or raise NoCopy."""
        if self.refusal:
            raise NoCopy(self.refusal)
        try:
            usage = measure_alone(psutil.Process(self.pid))
        except psutil.Error:
            usage = None
        if usage is None:
            raise NoCopy(rescue_reasons.NO_ANSWER)
        limit = lowest_shared_limit(cgroup_of(self.pid), self.declared_limit)
        if usage.total > self.fraction * limit:
            raise NoCopy(rescue_reasons.too_large(usage.total, limit, self.fraction))
        return usage.total

    def of_crashed(self, freeze: Freeze) -> Copy:
        """Copy a crashed kernel, in which only the probe's thread is running."""
        return self._attempt(protocol.ASK_FOR_LAST_COPY, self.check(), freeze.wait_for_probe)

    def of_exiting(self, freeze: Freeze) -> Copy:
        memory = self.check()
        if not freeze.park_exiting_thread():
            raise NoCopy(rescue_reasons.NO_ANSWER)
        try:
            return self._attempt(protocol.ASK_FOR_LAST_COPY, memory, freeze.wait_for_probe)
        finally:
            self.ask(protocol.ASK_TO_UNPARK, ())

    def of_living(self, cell_threads: tuple[int, ...]) -> tuple[Copy, bool]:
        """Return the copy, and whether the kernel was stuck."""
        memory, parked = self.check(), list[int]()

        def wait(has_answered: Callable[[float], bool]) -> bool:
            if has_answered(_POLITE_SECONDS):
                return True
            cells = [id_outside(self.pid, each) or self.pid for each in cell_threads or (self.pid,)]
            # Parking a thread in the middle of Python's own work can fail, so few come first.
            for threads in (cells, [each for each in thread_ids(self.pid) if each not in cells]):
                parked.extend(gil.park(self.pid, threads))
                if has_answered(_POLITE_SECONDS):
                    return True
            return has_answered(_POLITE_SECONDS)

        def between_attempts() -> None:
            if parked:  # It may have been parked with a lock that the copy needs.
                self.ask(protocol.ASK_TO_UNPARK, ())

        try:
            return self._attempt(protocol.ASK_FOR_COPY, memory, wait, between_attempts), bool(
                parked
            )
        except NoCopy:
            self.ask(protocol.ASK_TO_FORGET_COPIES, ())
            raise NoCopy(rescue_reasons.NO_ANSWER_ALIVE) from None

    def _attempt(
        self,
        request: bytes,
        memory: int,
        wait_for_probe: Callable[[Callable[[float], bool]], bool],
        between_attempts: Callable[[], None] = lambda: None,
    ) -> Copy:
        """Try a few times, because a fork can hang at once on a lock that another thread had."""
        for _ in range(_ATTEMPTS):
            copy = Copy(self.ask, request, memory)
            has_forked = wait_for_probe(copy.has_forked)
            if has_forked and _becomes_ready(copy):
                return copy
            copy.end()
            between_attempts()
            if not has_forked:
                break
        raise NoCopy(rescue_reasons.NO_ANSWER)


def _becomes_ready(copy: Copy) -> bool:
    """Wait until the copy is ready, for as long as it is running and not asleep."""
    deadline = time.monotonic() + _LIVING_SECONDS
    while not copy.is_ready(_READY_SECONDS):
        if time.monotonic() > deadline or not (copy.pid and gil.is_working(copy.pid)):
            return copy.is_ready(0)
    return True
