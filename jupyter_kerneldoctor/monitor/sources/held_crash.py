"""This module finds a dying kernel that waits to be inspected, takes what is needed, and lets it
die."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from ...containment import contained, start_thread
from ...incidents import rescue_reasons
from ...system.inspection import (
    Inspection,
    inspect_maps,
    with_changed_libraries,
    with_copied_stacks,
)
from ...system.linux.hold import (
    Freeze,
    HeldProcess,
    end_if_parked_for_good,
    find_exiting,
    find_held,
    release,
)
from ...system.linux.threads import id_outside, status_of
from ...system.memory.usage import descendants
from ..rescue.copier import Copier
from ..rescue.copy import Copy, NoCopy
from ..state import events
from ..state.events import Emit

_DUMP_SECONDS = 2
_NOT_INSPECTED = "The crashed kernel could not be inspected."


@dataclass(frozen=True)
class SuspectedCrash:
    pid: int
    dumped_signal: str | None
    cell_threads: tuple[int, ...]  # the latest last
    sample_memory: Callable[[], None]
    ask_for_arguments: Callable[[], None]
    copier: Copier


class CrashHolder:
    """The holder works on a thread of its own, so that it never waits in a queue."""

    def __init__(self, emit: Emit, on_copied: Callable[[Copy | str], None], seconds: float) -> None:
        """`on_copied` gets the copy, which it must keep or end, or the reason for having none."""
        self._on_copied = on_copied
        self._emit, self._seconds = emit, seconds
        self._looking, self._looking_for_exit = threading.Lock(), threading.Lock()
        self.has_arguments = threading.Event()

    def look_for(self, crash: SuspectedCrash) -> None:
        """Look for the held thread. This is called for each piece of a dump, and the last
        counts."""
        self._crash = crash
        if self._looking.acquire(blocking=False):
            start_thread("holding a crashed kernel", self._look)

    def look_for_exit(self, copier: Copier) -> None:
        if self._looking_for_exit.acquire(blocking=False):
            start_thread("holding an exiting kernel", lambda: self._inspect_exit(copier))

    def _inspect_exit(self, copier: Copier) -> None:
        if not (held := find_exiting(copier.pid)):
            return self._looking_for_exit.release()
        with self._rescue() as copies, Freeze(held, self._seconds) as freeze:
            inspection = with_copied_stacks(inspect_maps(held), held, None, self._seconds)
            self._emit(events.ExitInspected(inspection))
            copies.append(copier.of_exiting(freeze))
        end_if_parked_for_good(held)

    def _look(self) -> None:
        since, pid = time.monotonic(), self._crash.pid
        while status_of(pid, pid).is_alive:
            if held := find_held(pid, self._crash.dumped_signal):
                return self._inspect(held)
            # A child that native code forked has skipped the probe's fork hooks.
            child = next(filter(None, (find_held(each, None) for each in descendants(pid))), None)
            waited = time.monotonic() - since
            if child or waited > _DUMP_SECONDS:
                if child:
                    self._emit(events.CrashDumped(None))
                self._looking.release()
                return release(child) if child else None
            time.sleep(0.002 + waited / 4)

    def _inspect(self, held: HeldProcess) -> None:
        self._found = Inspection(held.signal.name, note=_NOT_INSPECTED)
        with self._rescue() as copies, contextlib.ExitStack() as holding:
            try:
                freeze = holding.enter_context(Freeze(held, self._seconds))
                is_responsive = self._take_evidence(held, freeze)
            finally:
                found, self._found = self._found, Inspection(None)
                self._emit(events.Released(found))
            self._crash.copier.check()
            if is_responsive:
                copies.append(self._crash.copier.of_crashed(freeze))

    def _take_evidence(self, held: HeldProcess, freeze: Freeze) -> bool:
        """Inspect the frozen kernel, and return whether the probe's thread still answers."""
        deadline = time.monotonic() + self._seconds
        with contained("inspecting a crashed kernel"):
            self._found = replace(inspect_maps(held), note=_NOT_INSPECTED)
        self._crash.sample_memory()
        self._emit(events.Held(self._found))
        with contained("looking for changed libraries"):
            self._found = with_changed_libraries(self._found, held)
        thread = self._cell_thread(held, self._found)
        self._found = with_copied_stacks(self._found, held, thread, deadline - time.monotonic())
        if thread and (thread != held.thread or not self._crash.dumped_signal):
            self._emit(events.StackSeen(()))
            freeze.have_stack_dumped(thread)
        self.has_arguments.clear()
        if (self._crash.copier.refusal and not thread) or not freeze.let_only_the_probe_run():
            return False
        self._crash.ask_for_arguments()
        return freeze.wait_for_probe(self.has_arguments.wait)

    @contextlib.contextmanager
    def _rescue(self) -> Iterator[list[Copy]]:
        """Tell of the copy that the block has made, or of why it made none."""
        copies: list[Copy] = []
        outcome: Copy | str = rescue_reasons.NO_ANSWER
        try:
            yield copies
            outcome = copies[0].listed() if copies else outcome
        except NoCopy as reason:
            outcome = str(reason)
        finally:
            self._on_copied(outcome)

    def _cell_thread(self, held: HeldProcess, inspection: Inspection) -> int | None:
        threads = self._crash.cell_threads
        if inspection.thread and inspection.thread.id in threads:
            return held.thread
        return id_outside(held.pid, threads[-1]) if threads else None
