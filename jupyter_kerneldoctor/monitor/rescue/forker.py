"""This module has a kernel on Linux fork, whether it is dying, stuck or well. Its calls block."""

import time
from collections.abc import Callable

from ...incidents import rescue_reasons
from ...incidents.store.saves import RescueError
from ...probe import protocol
from ...system.linux import gil
from ...system.linux.hold import Freeze
from ...system.linux.threads import id_outside, status_of, thread_ids
from ..state.kernel_state import KernelState
from .fork import Fork
from .portable_target import PortableTarget
from .save_link import AskProbe
from .target import Target, ask_for_link, saved_kernel

_ATTEMPTS = 3
_READY_SECONDS = 0.25
_POLITE_SECONDS, _LAST_SECONDS = 1, 4  # A parked thread waits for 5 s.
_LIVING_SECONDS = 20


class Forker(Target):
    def of_crashed(self, freeze: Freeze) -> Fork:
        """Fork a crashed kernel, in which only the probe's thread is running."""
        try:
            return self._attempt(protocol.ASK_FOR_LAST_FORK, freeze.wait_for_probe)
        except RescueError:
            if freeze.has_ended or (self.is_wanted and not status_of(self.pid, self.pid).is_alive):
                raise RescueError(rescue_reasons.TOO_SLOW) from None
            raise

    def of_exiting(self, freeze: Freeze) -> Fork:
        if self.is_wanted and not freeze.park_exiting_thread():
            raise RescueError(rescue_reasons.NOT_PAUSED)
        try:
            return self.of_crashed(freeze)
        finally:
            self.ask(protocol.ASK_TO_UNPARK, ())

    def of_living(self, cell_threads: tuple[int, ...]) -> tuple[Fork, bool]:
        """Return the fork, and whether the kernel was stuck."""
        parked = list[int]()

        def wait(has_answered: Callable[[float], bool]) -> bool:
            if has_answered(_POLITE_SECONDS):
                return True
            cells = [id_outside(self.pid, each) or self.pid for each in cell_threads or (self.pid,)]
            # Parking a thread in the middle of Python's own work can fail, so few come first.
            for threads in (cells, [each for each in thread_ids(self.pid) if each not in cells]):
                parked.extend(gil.park(self.pid, threads))
                if has_answered(_POLITE_SECONDS):
                    return True
            return has_answered(_LAST_SECONDS)

        def between_attempts() -> None:
            if parked:  # It may have been parked with a lock that the fork needs.
                self.ask(protocol.ASK_TO_UNPARK, ())

        try:
            return self._attempt(protocol.ASK_FOR_FORK, wait, between_attempts), bool(parked)
        except RescueError:
            self.ask(protocol.ASK_TO_END_FORKS, ())
            raise

    def _attempt(
        self,
        request: bytes,
        wait_for_probe: Callable[[Callable[[float], bool]], bool],
        between_attempts: Callable[[], None] = lambda: None,
    ) -> Fork:
        """Try a few times, because a fork can hang at once on a lock that another thread had."""
        if not self.is_wanted:
            raise RescueError(rescue_reasons.TURNED_OFF)
        for _ in range(_ATTEMPTS):
            fork = ask_for_link(Fork, self.pid, self.ask, request)
            has_forked = wait_for_probe(fork.has_forked)
            if has_forked and _becomes_ready(fork):
                return fork
            fork.close()
            between_attempts()
            if not has_forked and request == protocol.ASK_FOR_FORK:
                raise RescueError(rescue_reasons.NO_ANSWER)
            if not has_forked:
                break
        raise RescueError(rescue_reasons.FORK_HANGS)


def target_for(
    state: KernelState, ask: AskProbe, is_wanted: bool
) -> Forker | PortableTarget | None:
    """Only the monitor's loop may call this."""
    if not (state.has_probe and state.pid):
        return None
    if state.uses_proc:
        return Forker(state.pid, ask, saved_kernel(state), is_wanted)
    return PortableTarget(state.pid, ask, saved_kernel(state), is_wanted, state.can_park)


def _becomes_ready(fork: Fork) -> bool:
    """Wait until the fork is ready, for as long as it is running and not asleep."""
    deadline = time.monotonic() + _LIVING_SECONDS
    while not fork.is_ready(_READY_SECONDS):
        if time.monotonic() > deadline or not (fork.fork_pid and gil.is_working(fork.fork_pid)):
            return fork.is_ready(0)
    return True
