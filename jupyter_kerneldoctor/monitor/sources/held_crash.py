"""This module finds a dying kernel that waits to be inspected, takes what is needed, and lets it
die."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from ...containment import contained, start_thread
from ...incidents import rescue_reasons
from ...incidents.store.saves import RescueError
from ...system.inspection import (
    Inspection,
    inspect_maps,
    with_changed_libraries,
    with_copied_stacks,
)
from ...system.linux.fault_site import faulted_at_wild_address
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
from ..rescue.crash_rescue import CrashRescue
from ..rescue.damage import damage_from_fault
from ..rescue.fork import Fork
from ..rescue.forker import Forker
from ..state import events
from ..state.events import Emit

_DUMP_SECONDS = 2
_FORKING_SECONDS = 15  # for a large kernel on a busy machine
_NOT_INSPECTED = "The crashed kernel could not be inspected."


@dataclass(frozen=True)
class SuspectedCrash:
    pid: int
    dumped_signal: str | None
    cell_threads: tuple[int, ...]  # the latest last
    sample_memory: Callable[[], None]
    ask_for_arguments: Callable[[], threading.Event]  # It is set when they have come.
    forker: Forker


class CrashHolder:
    """The holder works on a thread of its own, so that it never waits in a queue."""

    def __init__(self, emit: Emit, rescue: CrashRescue, seconds: float) -> None:
        self._emit, self._rescue, self._seconds = emit, rescue, seconds
        self._looking, self._looking_for_exit = threading.Lock(), threading.Lock()

    def look_for(self, crash: SuspectedCrash) -> None:
        """Look for the held thread. This is called for each piece of a dump, and the last
        counts."""
        self._crash = crash
        if self._looking.acquire(blocking=False):
            start_thread("holding a crashed kernel", self._look)

    def look_for_exit(self, forker: Forker) -> None:
        if self._looking_for_exit.acquire(blocking=False):
            start_thread("holding an exiting kernel", lambda: self._inspect_exit(forker))

    def _inspect_exit(self, forker: Forker) -> None:
        if not (held := find_exiting(forker.pid)):
            return self._looking_for_exit.release()
        with self._freeze(held, forker) as freeze:
            inspection = with_copied_stacks(inspect_maps(held), held, None, self._seconds)
            self._emit(events.ExitInspected(inspection))
            self._fork(forker, lambda: forker.of_exiting(freeze))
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
        self._found, forker = Inspection(held.signal.name, note=_NOT_INSPECTED), self._crash.forker
        with contextlib.ExitStack() as holding:
            try:
                freeze = holding.enter_context(self._freeze(held, forker))
                has_cell = self._take_evidence(held, freeze)
                damage = damage_from_fault(faulted_at_wild_address(held), self._found.findings)
                if (forker.is_wanted or has_cell) and freeze.let_only_the_probe_run():
                    # The fork comes first, since reading the line can hang on a corrupt heap.
                    self._fork(forker, lambda: forker.of_crashed(freeze), damage)
                    freeze.wait_for_probe(self._crash.ask_for_arguments().wait, self._seconds)
            finally:
                found, self._found = self._found, Inspection(None)
                self._emit(events.Released(found))

    def _take_evidence(self, held: HeldProcess, freeze: Freeze) -> bool:
        """Inspect the frozen kernel, and return whether a cell was running."""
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
        return bool(thread)

    @contextlib.contextmanager
    def _freeze(self, held: HeldProcess, forker: Forker) -> Iterator[Freeze]:
        """Freeze the kernel, and see that its incident hears of the variables in any case."""
        self._has_tried_to_fork = False
        freeze = Freeze(held, self._seconds + _FORKING_SECONDS * forker.is_wanted)
        try:
            with freeze:
                yield freeze
        finally:
            if not self._has_tried_to_fork:
                reason = (
                    rescue_reasons.NOT_PAUSED if forker.is_wanted else rescue_reasons.TURNED_OFF
                )
                self._rescue.refuse(reason)

    def _fork(self, forker: Forker, fork: Callable[[], Fork], damage: str | None = None) -> None:
        try:
            self._rescue.save(fork(), replace(forker.kernel, damage=damage))
        except RescueError as reason:
            self._rescue.refuse(str(reason))
        self._has_tried_to_fork = True

    def _cell_thread(self, held: HeldProcess, inspection: Inspection) -> int | None:
        threads = self._crash.cell_threads
        if inspection.thread and inspection.thread.id in threads:
            return held.thread
        return id_outside(held.pid, threads[-1]) if threads else None
