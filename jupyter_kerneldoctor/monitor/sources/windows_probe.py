"""This is the monitor's end of the link to the probe on Windows. A thread waits for its calls."""

import _winapi
import contextlib
import ctypes
import msvcrt
import os
import socket
import sys
import tempfile
import threading
from collections.abc import Mapping

assert sys.platform == "win32"

from ...containment import start_thread
from ...diagnosis.parsing.dumps import FATAL, last_dump
from ...probe import protocol
from ...probe.protocol import CRASH, QUIET_SECONDS, HoldSlot
from ...probe.windows.link import FOR_EVER, Link, kernel32
from ...probe.windows.mailbox import Mailbox
from ...system.inspection import Inspection
from ...system.linux.threads import Thread
from ...system.windows.handles import copy_into
from ...system.windows.loaded_modules import frames_at, loaded_modules
from ..rescue.save_link import Passed
from ..state import events
from ..state.events import Emit, Event
from .base import Source
from .probe_messages import ProbeMessages, probe_variables
from .ring_reader import MappedRings

_GATHER_MILLISECONDS = round(2000 * QUIET_SECONDS)
_LONGEST_DUMP = 128 * 1024
_QUERY_LIMITED = 0x1000
_FIRST_FAULT_STATUS, _ACCESS_VIOLATION, _IN_PAGE_ERROR = 0x80000000, 0xC0000005, 0xC0000006


class WindowsProbeSource(Source):
    def __init__(self, emit: Emit) -> None:
        self._emit, self._lock = emit, threading.Lock()
        self._path = os.path.join(tempfile.gettempdir(), f"kerneldoctor-{os.urandom(16).hex()}")
        self._link = Link(self._path, is_new=True)
        self._rings, self._messages = MappedRings(self._link.memory), ProbeMessages()
        self._mailbox = Mailbox(self._link.memory)
        self._is_open, self._process = True, 0
        self._dumps_end: int | None = None  # A crash while the variables are read dumps more.
        self._status_of_wait: int | None = None  # that the kernel will end with
        self._was_cut_short = False

    def environment(self, env: Mapping[str, str], hold: bool) -> dict[str, str]:
        consoles = "".join(str(number) for number in (1, 2) if _is_console(number))
        return probe_variables(env, f"{self._path}|{consoles}", hold)

    def start(self) -> None:
        start_thread("following the probe", self._listen)

    def emit_gathered(self) -> None:
        with self._lock:
            self._read_events()

    def catch_up(self) -> None:
        with self._lock:
            self._read_events()
            if not self._messages.hello:
                return
            size = self._dumps_end or os.fstat(self._link.dumps).st_size
            os.lseek(self._link.dumps, max(size - _LONGEST_DUMP, 0), os.SEEK_SET)
            text = os.read(self._link.dumps, min(size, _LONGEST_DUMP)).decode("ascii", "replace")
            code = _winapi.GetExitCodeProcess(self._process) if self._process else None
            if code == _winapi.STILL_ACTIVE:  # Only its wrapper has ended.
                return
            code = self._status_of_wait if self._was_cut_short else code
            # An exception that was handled leaves a dump too.
            if text and (FATAL in text or (code or 0) >= _FIRST_FAULT_STATUS):
                self._emit(events.ExitSuspected(last_dump(text).frames))
            if FATAL in text:
                return self._emit(events.EndingSeen(code, "abort"))
            has_called_exit = self._link.exiting.wait(0)
            self._emit(events.EndingSeen(code, "exit-call" if has_called_exit else "no-exit-call"))

    def explain_interrupt(self, cell_start: float, words: str) -> None:
        self._rings.leave_note(cell_start, words)

    def request_stack(self, insist: bool) -> None:
        self._ask(protocol.ASK_FOR_STACK)

    def request_threads(self) -> None:
        self._ask(protocol.ASK_FOR_THREADS)

    def request_last_line(self) -> None:
        self.ask_probe(protocol.ASK_AFTER_CRASH, ())

    def ask_probe(self, request: bytes, passed: Passed) -> bool:
        with self._lock:
            if not (self._is_open and (hello := self._messages.hello)):
                return False
            with contextlib.suppress(OSError):
                if self._mailbox.has_room:
                    self._mailbox.post(request, [_pass(each, hello["pid"]) for each in passed])
            self._link.ask.set()
            return True

    def on_event(self, event: Event) -> None:
        if isinstance(event, events.EndRequested) and self._status_of_wait:
            self._was_cut_short = True  # Jupyter will end it, with a status of its own.

    def close(self) -> None:
        with self._lock:
            self._is_open = False
            self._link.call.set()

    def _ask(self, request: bytes) -> None:
        self._link.memory[protocol.ASKED_AT[request]] = 1
        self._link.ask.set()

    def _listen(self) -> None:
        was_called = False
        while True:
            # Calls that come close together are left out, so each is followed by one more look.
            was_called = self._link.call.wait(_GATHER_MILLISECONDS if was_called else FOR_EVER)
            with self._lock:
                if not self._is_open:
                    if self._process:
                        _winapi.CloseHandle(self._process)
                    return self._link.close()
                self._read_events()
                self._inspect_crash()

    def _read_events(self) -> None:
        for line in self._rings.new_event_lines():
            for event in self._messages.events_in(line):
                self._emit(event)
                if isinstance(event, events.KernelProcessFound):
                    with contextlib.suppress(OSError):  # A handle keeps its status for us.
                        self._process = _winapi.OpenProcess(_QUERY_LIMITED, False, event.pid)

    def _inspect_crash(self) -> None:
        thread, address, code, touched, *callers = CRASH.unpack_from(self._link.memory)
        if not (thread and (hello := self._messages.hello)):
            return
        self._link.memory[:8] = bytes(8)
        self._dumps_end = os.fstat(self._link.dumps).st_size
        statuses = {protocol.ABORT_CODE: protocol.EXIT_STATUS_OF_ABORT, protocol.EXIT_CODE: None}
        self._status_of_wait = statuses.get(code, code)
        modules = loaded_modules(hello["pid"])
        crashed = Thread(thread, thread == hello["main_thread"], born=0)
        frames = frames_at(address, callers, modules)
        self._emit(events.ExitInspected(Inspection(None, crashed, modules, frames=frames)))
        is_wild = code in (_ACCESS_VIOLATION, _IN_PAGE_ERROR) and touched >= protocol.NULL_BYTES
        self._emit(events.WaitingOnWindows(code == protocol.EXIT_CODE, is_wild, self._let_go))

    def _let_go(self, is_gil_free: bool) -> None:
        with self._lock:
            if self._is_open and is_gil_free:
                self._link.release.set()
            elif self._is_open:
                self._link.set_slot(HoldSlot.TICKS_LEFT, 0)


def _pass(passed: int | socket.socket, pid: int) -> int | str:
    return copy_into(pid, [passed])[0] if isinstance(passed, int) else passed.share(pid).hex()


def _is_console(descriptor: int) -> bool:
    """Return whether a descriptor is a console. `isatty` alone is true of NUL as well."""
    handle = os.isatty(descriptor) and ctypes.c_size_t(msvcrt.get_osfhandle(descriptor))
    return bool(handle and kernel32.GetConsoleMode(handle, ctypes.byref(ctypes.c_uint())))
