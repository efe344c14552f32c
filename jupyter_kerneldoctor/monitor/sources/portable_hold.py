"""This module saves the variables of a dying kernel that waits, where /proc does not show it. The
death itself is filed when the process has ended, with its true status."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from ...containment import start_thread
from ...incidents import rescue_reasons
from ...incidents.store.saves import RescueError
from ...probe.protocol import ASK_TO_UNPARK
from ...system.inspection import Inspection
from ...system.memory.oom import has_ended
from ...system.native_forks import wake_native_forks
from ...system.watchdog import watchdog
from ..rescue.crash_rescue import CrashRescue
from ..rescue.damage import damage_from_fault
from ..rescue.portable_target import Answer, Await, Ending, PortableTarget
from ..state import events
from ..state.events import Emit

_POLITE_SECONDS, _ARGUMENTS_SECONDS, _LOOK_SECONDS = 0.2, 1, 0.02
_LONGEST_SLEEP_SECONDS = 12  # A crashed thread sleeps for its signal's number of seconds.
_NO_STACK = "This system does not let another process read a kernel's native stack."


class PortableHolder:
    """The holder works on a thread of its own, so that it never waits in a queue."""

    def __init__(
        self, emit: Emit, rescue: CrashRescue, ask_for_arguments: Callable[[], threading.Event]
    ) -> None:
        self._emit, self._rescue, self._ask_for_arguments = emit, rescue, ask_for_arguments
        self._looking = threading.Lock()  # It stays locked once the kernel is known to be dying.

    def on_dump(self, target: PortableTarget, signal_name: str) -> None:
        self._start(lambda: self._hold_crash(target, signal.Signals[signal_name]))

    def on_exit_begun(self, target: PortableTarget, event: events.ExitBegun) -> None:
        self._start(lambda: self._hold_exit(target, event.let_go))

    def on_windows_wait(self, target: PortableTarget, event: events.WaitingOnWindows) -> None:
        # An uncaught C++ exception waits a second time, in `abort`.
        if not self._start(lambda: self._hold_on_windows(target, event)):
            event.let_go(True)

    def _start(self, hold: Callable[[], None]) -> bool:
        if is_first := self._looking.acquire(blocking=False):
            start_thread("holding a dying kernel", hold)
        return is_first

    def _hold_on_windows(self, target: PortableTarget, event: events.WaitingOnWindows) -> None:
        answer = None
        try:
            self._emit(events.Dying())
            with target.asking_if_dying(0) as await_answer:
                answer = target.insist(await_answer)
            if ending := answer.ending if answer else None:
                ending = Ending(ending.frames, event.is_exiting, event.is_wild)
                if ending.is_exiting:
                    self._emit(events.ExitSuspected(ending.frames))
            self._save(target, ending)
        finally:
            event.let_go(bool(answer))

    def _hold_crash(self, target: PortableTarget, number: signal.Signals) -> None:
        with watchdog(target.pid, number) as pipe:
            if self._hold(target, number, pipe):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(target.pid, number)  # It is no longer handled.

    def _hold_exit(self, target: PortableTarget, let_go: Callable[[], None]) -> None:
        with watchdog(target.pid, signal.SIGKILL) as pipe:
            try:
                is_dying = self._hold(target, None, pipe)
            finally:
                target.ask(ASK_TO_UNPARK, ())
                let_go()
            deadline = time.monotonic() + _LONGEST_SLEEP_SECONDS
            while is_dying and not has_ended(target.pid) and time.monotonic() < deadline:
                time.sleep(_LOOK_SECONDS)

    def _hold(self, target: PortableTarget, number: signal.Signals | None, pipe: int) -> bool:
        """Return whether the kernel waits to be ended. It may have been a native fork's dump."""
        with target.asking_if_dying(number or 0, [pipe]) as await_answer:
            answer = self._answer(target, await_answer, pipe)
        if answer and not answer.ending:
            if not answer.has_gone:
                target.ask(ASK_TO_UNPARK, ())
                self._emit(events.CrashDumped(None))
                self._looking.release()
            return False
        self._emit(events.Dying())
        name = number.name if number else None
        self._emit(events.ExitInspected(Inspection(name, note=_NO_STACK)))
        self._save(target, answer.ending if answer else None)
        return True

    def _answer(self, target: PortableTarget, await_answer: Await, pipe: int) -> Answer | None:
        answer = await_answer(_POLITE_SECONDS)
        if answer and answer.ending:
            return answer
        if wake_native_forks(target.pid) or answer:  # A kernel that may be well gets no signal.
            return answer or await_answer(_LONGEST_SLEEP_SECONDS) or Answer()
        os.write(pipe, b".")  # A parked thread may never wake by itself.
        return target.insist(await_answer)

    def _save(self, target: PortableTarget, ending: Ending | None) -> None:
        if not ending:
            reason = rescue_reasons.GIL_HELD if target.is_wanted else rescue_reasons.TURNED_OFF
            return self._rescue.refuse(reason)
        try:
            link, damage = target.begin_save(), damage_from_fault(ending.is_wild, ())
            self._rescue.save(link, replace(target.kernel, damage=damage))
            while link.is_inside and not (link.is_closed.wait(1) or has_ended(target.pid)):
                pass
        except RescueError as refusal:
            self._rescue.refuse(str(refusal))
        if not ending.is_exiting:
            self._ask_for_arguments().wait(_ARGUMENTS_SECONDS)
