"""This module holds a dying kernel with nothing but POSIX, as on macOS and gVisor.

A crashed thread waits in libc's `sleep`, as it does on Linux, so it goes on whatever else fails.
If the GIL is held, the monitor sends a signal that makes its holder release it.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import resource
import signal
import socket
import struct
import sys
from time import sleep
from typing import Any, Iterator

from .pausing import Pause
from .protocol import NULL_BYTES, POSIX_PARK_SIGNAL, STACK_SIGNAL
from .signals import WITH_DETAILS, get_actions, handler_action, pause_action, set_actions

_FAULTS = (signal.SIGSEGV, signal.SIGBUS)
# The start of a siginfo_t: the signal, errno, the code, zeros, and the address at fault.
_DETAILS = struct.Struct("3i3iP" if sys.platform == "darwin" else "3iiP")
_ADDRESS_CODES, _NO_ADDRESS_CODE = range(1, 9), 0x80
_SEARCHED_BYTES, _STACK_SLACK_BYTES = 32 << 10, 1 << 20
_EXIT_WAIT_SECONDS, _SETTLING_SECONDS = 5, 0.03
_UNBUFFERED = 2


class PosixHold:
    def __init__(self, pause: Pause) -> None:
        self._pause, self._stack_end, self._watchdog = pause, 0, -1
        self._exit_hold: PosixExitHold | None = None
        self._park: object = None

    def arm(self, alternate_stack_end: int, exit_hold: PosixExitHold | None) -> None:
        """Call this once faulthandler is on."""
        self._stack_end, self._exit_hold = alternate_stack_end, exit_hold
        actions = get_actions(_FAULTS)
        for action in actions.values():
            action.flags |= WITH_DETAILS
        set_actions(actions)
        with contextlib.suppress(MemoryError):  # A policy may forbid executable memory.
            if not get_actions([POSIX_PARK_SIGNAL])[POSIX_PARK_SIGNAL].handler:
                self._park = ctypes.CFUNCTYPE(None)(self._pause.park)
                set_actions({POSIX_PARK_SIGNAL: handler_action(self._park)})

    @property
    def can_park(self) -> bool:
        return self._park is not None

    def ending(self, suspected: int, watchdog: int = -1) -> dict[str, Any] | None:
        """Describe the death, if there is one. A native fork's dump looks like the kernel's own."""
        if (
            suspected
        ):  # faulthandler has put the hold back, or the hold has been entered and is gone.
            is_dying = get_actions([suspected])[suspected].handler in (None, pause_action().handler)
        else:
            is_dying = bool(self._exit_hold and self._exit_hold.has_begun)
        if not is_dying:
            if watchdog >= 0:
                os.close(watchdog)
            return None
        self._watchdog = watchdog
        self.keep_waiting()
        return {"thread": 0, "is_exiting": not suspected, "is_wild": self._is_wild(suspected)}

    def keep_waiting(self) -> None:
        with contextlib.suppress(OSError):
            os.write(self._watchdog, b".")

    def absorb_crashes_of(self, thread: int) -> None:
        """A second fatal signal ends the process."""

    def has_crashed(self, thread: int) -> bool:
        return False

    @contextlib.contextmanager
    def during_save_inside(self, is_dying: bool) -> Iterator[None]:
        with self._pause.of_main_thread():
            if is_dying and self.can_park:  # If it is the one that waits, it now waits for us.
                sleep(_SETTLING_SECONDS)  # It must not be waiting for the GIL.
                signal.pthread_kill(self._pause.main_thread, POSIX_PARK_SIGNAL)
            yield

    def _is_wild(self, number: int) -> bool | None:
        """The system left the address on the main thread's stack for signals. For a crash on
        another thread it is not known."""
        if number not in _FAULTS:
            return False
        start = self._stack_end - _SEARCHED_BYTES
        stack = ctypes.string_at(start, _SEARCHED_BYTES) if self._stack_end else b""
        places = range(-start % 8, len(stack) - _DETAILS.size, 8)
        found = [
            code == _NO_ADDRESS_CODE or not (address < NULL_BYTES or _is_end_of_stack(address))
            for sent, error, code, *zeros, address in (
                _DETAILS.unpack_from(stack, e) for e in places
            )
            if sent == number and not (error or any(zeros))
            if code in _ADDRESS_CODES or code == _NO_ADDRESS_CODE
        ]
        return any(found) if found else None


def _is_end_of_stack(address: int) -> bool:
    """Linux keeps the program's name at the top of the stack. On macOS, the crash report says."""
    if sys.platform != "linux":
        return False
    top = ctypes.c_size_t.in_dll(ctypes.PyDLL(None), "program_invocation_name").value
    return abs(top - resource.getrlimit(resource.RLIMIT_STACK)[0] - address) < _STACK_SLACK_BYTES


class PosixExitHold:
    """A library's `exit()` takes one byte from a socket, dumps its stack, and waits for a second.
    The monitor sees that the first has gone. The handlers are libc's, and need no interpreter."""

    def __init__(self) -> None:
        libc = self._libc = ctypes.PyDLL(None)
        ours, monitors = socket.socketpair()
        ours.setblocking(True)
        timeout = struct.pack("2l", _EXIT_WAIT_SECONDS, 0)
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, timeout)
        monitors.send(b".")
        self.ends = ours.detach(), monitors.detach()
        libc.fdopen.restype = libc.calloc.restype = ctypes.c_size_t
        self._file = ctypes.c_size_t(libc.fdopen(self.ends[0], b"r"))
        libc.setvbuf(self._file, None, _UNBUFFERED, ctypes.c_size_t(0))
        mark = ctypes.c_size_t(libc.calloc(ctypes.c_size_t(1), ctypes.c_size_t(8)))
        self._began_at, self._is_stopped = ctypes.c_int64.from_address(mark.value), False
        dump = ("raise", ctypes.c_size_t(STACK_SIGNAL))
        # They run last to first.
        for name, argument in (("fgetc", self._file), dump, ("fgetc", self._file), ("time", mark)):
            libc["__cxa_atexit"](libc[name], argument, None)
        os.register_at_fork(after_in_child=self.stop)

    @property
    def has_begun(self) -> bool:
        return bool(self._began_at.value) and not self._is_stopped

    def stop(self) -> None:
        """Put both bytes into the file's buffer, so that the socket is not touched."""
        if not self._is_stopped:
            self._is_stopped = True
            for _ in range(2):
                self._libc.ungetc(0, self._file)
