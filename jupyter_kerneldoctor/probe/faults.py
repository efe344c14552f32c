"""This module has a dying kernel dump its Python stack to the server, and then wait to be
inspected.

A library that is loaded later puts its handler on top, and passes on the faults that are not its
own. So faulthandler is never really turned off: that would remove the library's handler, or leave
it passing faults to one that ignores them. The user's calls only change where the dump goes.
"""

from __future__ import annotations

import atexit
import ctypes
import faulthandler
import functools
import os
import signal
import sys
from typing import Any, Callable

from . import worker_dumps
from .exits import ExitHold
from .import_hook import ImportHook
from .parking import Parking
from .pausing import Pause
from .posix_hold import PosixExitHold, PosixHold
from .protocol import FATAL_SIGNALS, PAUSE_SIGNAL, STACK_SIGNAL
from .signals import (
    CAN_HOLD,
    DEFAULT_ACTION,
    HELD_SIGNALS,
    USES_PROC,
    Action,
    SignalsBlocked,
    enlarge_alternate_stack,
    get_actions,
    hold_action,
    keep_dumps_where_python_can_run,
    place_for,
    set_actions,
    sigaction,
)

_PR_SET_PTRACER = 0x59616D61
_CLOSE_ON_EXEC = 1
_JVM_SIGNALS = (signal.SIGILL, signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV)
_TORCH_SIGNALS = "torch.utils.data._utils.signal_handling"


class Faults:
    def __init__(self, pause: Pause) -> None:
        self.source, self._sink = os.pipe()
        os.set_blocking(self._sink, False)
        self.holding = False
        self._enable, self._disable = faulthandler.enable, faulthandler.disable
        self._users_choice: Callable[[], object] | None = None
        self._dump = Action()
        self._places = [place_for(number) for number in FATAL_SIGNALS]
        self._fatal_signals_blocked = SignalsBlocked(FATAL_SIGNALS)
        self._left_to_jvm: set[int] = set()
        self._exit_hold: ExitHold | PosixExitHold | None = None
        self.exit_line: tuple[int, ...] = ()
        self.parking, self.posix_hold = Parking(), PosixHold(pause)
        self.workers_descriptor: int | None = None
        self.workers_path: str | None = None
        self._session = os.getsid(0)
        create = getattr(ctypes.CDLL(None), "memfd_create", None)  # conda's `os` may lack it.
        descriptor = create(worker_dumps.NAME.encode(), _CLOSE_ON_EXEC) if create else -1
        if descriptor >= 0:
            self.workers_descriptor = descriptor
            self.workers_path = f"/proc/{os.getpid()}/fd/{descriptor}"

    def arm(self, hold: bool, server_pid: int | None, imports: ImportHook) -> None:
        if server_pid:
            # Under Yama, the server's helpers may read our stacks only if we say so.
            arguments = map(ctypes.c_ulong, (_PR_SET_PTRACER, server_pid, 0, 0, 0))
            allow_reading = functools.partial(ctypes.PyDLL(None).prctl, *arguments)
            allow_reading()
            os.register_at_fork(after_in_child=allow_reading)
        answers = not get_actions([STACK_SIGNAL])[STACK_SIGNAL].handler
        if answers:
            self._answer_stack_requests()
        # Whoever handles these signals already (a JVM, the user's own faulthandler) keeps them.
        taken = any(action.handler for action in get_actions(FATAL_SIGNALS).values())
        if taken or faulthandler.is_enabled():
            if answers:
                enlarge_alternate_stack()
            return
        self.holding = hold and CAN_HOLD
        if self.holding:
            set_actions({number: hold_action(number) for number in HELD_SIGNALS})
        self._direct_dump()
        stack_end = enlarge_alternate_stack()
        if self.holding:
            keep_dumps_where_python_can_run()
        if self.holding and USES_PROC:
            self.parking.arm()
            self._exit_hold = ExitHold() if answers else None
        elif self.holding:
            self._exit_hold = exit_hold = PosixExitHold() if answers else None
            self.exit_line = exit_hold.ends if exit_hold else ()
            self.posix_hold.arm(stack_end, exit_hold)
        self._dump = get_actions(FATAL_SIGNALS)[signal.SIGSEGV]
        self._own_handlers = (self._dump.handler, hold_action(signal.SIGSEGV).handler)
        self._answer_as_if_disabled()
        imports.before.update(dict.fromkeys(worker_dumps.STARTS_A_JVM, self._make_way_for_jvm))
        os.register_at_fork(after_in_child=self._become_worker)
        atexit.register(self.stop_holding)

    def stop_holding(self) -> None:
        """Remove the handlers that hold a crashed kernel. faulthandler remembers the handlers
        beneath it, and puts them back as Python ends. To change them, it has to come off and go on
        again."""
        if not (self.holding or self._left_to_jvm):
            return
        self.holding = False
        if self._exit_hold:
            self._exit_hold.stop()
        with self._fatal_signals_blocked:  # Half-changed handlers would swallow one.
            self._remove_hold()

    def _remove_hold(self) -> None:
        for number, action, _ in self._places:
            sigaction(number, None, action)
        self._disable()
        for number, action, _ in self._places:
            sigaction(number, action if number in self._left_to_jvm else DEFAULT_ACTION, None)
        self._direct_dump()
        for number, action, handler in self._places:
            # A hold on top means that native code, or Py_FatalError, has turned faulthandler off.
            if handler[0] not in self._own_handlers:
                sigaction(number, action, None)

    def _direct_dump(self) -> None:
        if self._users_choice:
            try:
                self._users_choice()
                return
            except (OSError, ValueError):
                pass  # Their file has been closed since.
        # Walking the threads that still run can itself crash, and change the signal.
        self._enable(self._sink, all_threads=False)

    def _become_worker(self) -> None:
        """A forked child never waits, and dumps to a slot of its own. No inherited descriptor is
        touched, since its parent may have closed them all and opened files of its own."""
        self._sink, self._exit_hold = worker_dumps.NOWHERE, None  # The system has stopped that.
        if self.workers_path and os.getsid(0) == self._session:  # A daemon has left it.
            self._sink = worker_dumps.open_slot(self.workers_path)
        if not (self._users_choice or self.holding):
            self._direct_dump()
        self.stop_holding()
        # A DataLoader's worker puts its handlers in place of all others.
        torch = sys.modules.get(_TORCH_SIGNALS)
        theirs = getattr(torch, "_set_worker_signal_handlers", None)
        if theirs and not isinstance(theirs, functools.partial):
            vars(torch)["_set_worker_signal_handlers"] = functools.partial(
                self._dump_before, theirs
            )

    def _dump_before(self, set_handlers: Callable[[], None]) -> None:
        before = get_actions(FATAL_SIGNALS)
        set_handlers()
        after = get_actions(FATAL_SIGNALS)
        if not self._users_choice:
            self._disable()
            set_actions({n: after[n] for n in after if after[n].handler != before[n].handler})
            self._direct_dump()
            set_actions({n: after[n] for n in after if after[n].handler == before[n].handler})

    def _answer_stack_requests(self) -> None:
        faulthandler.register(STACK_SIGNAL, self._sink, all_threads=False)
        dumping = get_actions([STACK_SIGNAL])[STACK_SIGNAL]
        if USES_PROC:  # A crashed thread may be asked for its stack and paused at once.
            dumping.mask[0] |= 1 << (PAUSE_SIGNAL - 1)
            set_actions({STACK_SIGNAL: dumping})
        ours = dumping.handler
        number, action, handler = place_for(STACK_SIGNAL)

        def leave_to_parent() -> None:
            sigaction(number, None, action)
            if handler[0] == ours:
                faulthandler.unregister(number)

        os.register_at_fork(after_in_child=leave_to_parent)

    def _answer_as_if_disabled(self) -> None:
        @functools.wraps(self._enable)
        def enable(*arguments: Any, **options: Any) -> None:
            self._enable(*arguments, **options)
            self._users_choice = functools.partial(self._enable, *arguments, **options)
            if not USES_PROC:  # Only the dump would tell the monitor of a crash.
                self.stop_holding()
            unhandled = (
                n for n, action in get_actions(FATAL_SIGNALS).items() if not action.handler
            )
            set_actions(dict.fromkeys(unhandled, self._dump))

        @functools.wraps(self._disable)
        def disable() -> bool:
            was_enabled, self._users_choice = is_enabled(), None
            self._direct_dump()
            if self._left_to_jvm:
                self._make_way_for_jvm()
            return was_enabled

        @functools.wraps(faulthandler.is_enabled)
        def is_enabled() -> bool:
            return self._users_choice is not None

        vars(faulthandler).update(enable=enable, disable=disable, is_enabled=is_enabled)

    def _make_way_for_jvm(self) -> None:
        for number, action in get_actions(_JVM_SIGNALS).items():
            if action.handler == self._dump.handler and not self._users_choice:
                set_actions({number: Action()})
                self._left_to_jvm.add(number)
