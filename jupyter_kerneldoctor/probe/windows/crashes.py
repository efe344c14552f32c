"""This module has a crashing kernel dump its Python stack, and wait to be inspected and saved."""

from __future__ import annotations

import ctypes
import faulthandler
import signal
import sys
from typing import Any

assert sys.platform == "win32"

from ..import_hook import ImportHook
from ..worker_dumps import STARTS_A_JVM
from .handlers import install_handlers, set_handler
from .link import Link, address_of, kernel32


def watch_for_crashes(link: Link, hold: bool, imports: ImportHook) -> None:
    # The system calls this if the main thread ends the process, and not if another program does.
    slot = kernel32.FlsAlloc(ctypes.c_size_t(address_of(kernel32.SetEvent)))
    kernel32.FlsSetValue(slot, ctypes.c_size_t(link.exiting.handle))
    if faulthandler.is_enabled():
        return  # The user's own stays in charge.
    if hold and "AMD64" in sys.version:
        install_handlers(link)
    _dump_python_stack(link.dumps, imports)


def _dump_python_stack(descriptor: int, imports: ImportHook) -> None:
    enable, disable, is_users = faulthandler.enable, faulthandler.disable, [False]
    # Its handlers for these would turn the exception's status into exit code 3.
    faults = (signal.SIGSEGV, signal.SIGILL, signal.SIGFPE)

    def take_over() -> None:
        theirs = {number: set_handler(number, 0) for number in faults}
        enable(descriptor, all_threads=False)
        for number, handler in theirs.items():
            set_handler(number, handler)

    def users_enable(*arguments: Any, **options: Any) -> None:
        disable()
        enable(*arguments, **options)
        is_users[0] = True

    def users_disable() -> bool:
        was_enabled, is_users[0] = is_users[0], False
        disable()
        take_over()
        return was_enabled

    def make_way_for_jvm() -> None:
        """Turn faulthandler off, because a JVM faults all the time and each would be dumped."""
        if not is_users[0]:
            disable()

    take_over()
    vars(faulthandler).update(
        enable=users_enable, disable=users_disable, is_enabled=lambda: is_users[0]
    )
    imports.before.update(dict.fromkeys(STARTS_A_JVM, make_way_for_jvm))
