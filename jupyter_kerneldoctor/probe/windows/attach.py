"""This module connects the parts of the probe to the shell and to the server."""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import os
import sys
from typing import Any

assert sys.platform == "win32"

from ..cells import Cells
from ..changes import Changes
from ..channel import EventChannel
from ..children import Children
from ..hooks import hook_kernel, introduction, is_ipykernel
from ..import_hook import ImportHook
from ..pausing import Pause
from ..portable_rescue import PortableRescue
from ..protocol import ASKED_AT, EventName
from ..requests import Requests
from ..rescue import Rescue
from .crashes import watch_for_crashes
from .hold import WindowsHold
from .link import FOR_EVER, Link, kernel32, now
from .mailbox import Mailbox
from .unicode_console import give_console_back

_COMMITTED_AT, _WORDS = 7, 9  # in PROCESS_MEMORY_COUNTERS, as words of 64 bits


def attach(shell: Any, address: str, hold: bool) -> None:
    """`address` ends with the descriptors whose pipes stand in for a console."""
    if is_ipykernel(shell):
        path, _, consoles = address.rpartition("|")
        link = Link(path, is_new=False)
        channel = EventChannel(memoryview(link.memory), link.call.set)
        channel.contained(_set_up)(shell, channel, link, hold, list(map(int, consoles)))


def _set_up(shell: Any, channel: EventChannel, link: Link, hold: bool, consoles: list[int]) -> None:
    imports, changes, pause = ImportHook(), Changes(shell, channel.contained), Pause()

    def cross_edge() -> None:
        changes.after_cell()
        _forget_dumps(link)

    cells = Cells(shell, channel, _OwnWindowsProcess(), cross_edge)
    watch_for_crashes(link, hold, imports)
    if consoles:
        with contextlib.suppress(OSError):  # It was started with no console.
            give_console_back(consoles)
    Children(channel, cells, None).install(imports)
    sys.meta_path.insert(0, imports)
    hook_kernel(shell, channel, cells)
    rescue = Rescue(shell, channel, changes, cells.innermost_frame)
    portable = PortableRescue(rescue.kernel, WindowsHold(link, pause), pause, lambda *_: False)
    _thread.start_new_thread(_serve, (link, Requests(channel, cells, rescue, portable)))
    channel.send(EventName.HELLO, main_thread=_thread.get_ident(), **introduction(shell))


def _forget_dumps(link: Link) -> None:
    """Empty the file of dumps, because faulthandler also dumps exceptions that get handled."""
    if os.lseek(link.dumps, 0, os.SEEK_CUR):
        os.ftruncate(link.dumps, os.lseek(link.dumps, 0, os.SEEK_SET))


def _serve(link: Link, requests: Requests) -> None:
    mailbox = Mailbox(link.memory)
    while link.ask.wait(FOR_EVER):
        for request, descriptors in mailbox.take_all():
            requests.answer(request, descriptors)
        for request, place in ASKED_AT.items():
            if link.memory[place]:
                link.memory[place] = 0
                requests.answer(request, [])


class _OwnWindowsProcess:
    def __init__(self) -> None:
        self._counters = (ctypes.c_uint64 * _WORDS)()
        self._handle = ctypes.c_size_t(kernel32.GetCurrentProcess())

    def memory(self) -> int:
        size = ctypes.sizeof(self._counters)
        kernel32.K32GetProcessMemoryInfo(self._handle, self._counters, size)
        return int(self._counters[_COMMITTED_AT])

    def newest_thread(self) -> int:
        return 0

    def now(self) -> float:
        return now()
