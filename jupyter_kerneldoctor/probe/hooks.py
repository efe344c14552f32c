"""This module hooks into ipykernel, to call the probe around each cell and widget callback."""

from __future__ import annotations

import atexit
import functools
import os
import sys
from typing import Any

from .cells import Cells
from .channel import EventChannel
from .protocol import EventName


def is_ipykernel(shell: Any) -> bool:
    """Return whether the shell is ipykernel's. Others, such as xeus-python, work differently."""
    ipykernel = sys.modules.get("ipykernel.kernelbase")
    return ipykernel is not None and isinstance(shell.kernel, ipykernel.Kernel)


def introduction(shell: Any) -> dict[str, Any]:
    import_path = [entry for entry in sys.path if isinstance(entry, str) and len(entry) < 300]
    connection_file = getattr(shell.kernel.parent, "abs_connection_file", None)
    return {
        "pid": os.getpid(),
        "connection_file": os.path.abspath(connection_file) if connection_file else None,
        "interpreter": sys.executable,
        "version": sys.version.split()[0],
        "prefix": sys.prefix,
        "import_path": import_path[:100],
    }


def hook_kernel(shell: Any, channel: EventChannel, cells: Cells) -> None:
    _hook_cells(shell, channel, cells)
    _hook_callbacks(shell.kernel, channel)
    _hook_start(shell.kernel, channel)
    atexit.register(lambda: channel.send(EventName.EXITING, requested=bool(shell.exit_now)))


def _hook_cells(shell: Any, channel: EventChannel, cells: Cells) -> None:
    """Wrap IPython's `trigger`. In a registered callback, an interrupt would be ignored."""
    theirs = shell.events.trigger
    before, after = channel.contained(cells.before), channel.contained(cells.after)

    @functools.wraps(theirs)
    def trigger(event: str, *arguments: Any, **options: Any) -> None:
        if event == "pre_run_cell":
            before(*arguments)
        theirs(event, *arguments, **options)
        if event == "post_run_cell":
            try:
                after(*arguments)
            except BaseException as error:
                # An interrupt, or another signal's handler. Raised from here it would cost the
                # reply, so it counts as the cell's last line.
                if arguments[0] is not None and arguments[0].success:
                    arguments[0].error_in_exec = error.with_traceback(None)
                    shell.showtraceback((type(error), error, None), exception_only=True)
                after(*arguments)

    shell.events.trigger = trigger


def _hook_callbacks(kernel: Any, channel: EventChannel) -> None:
    theirs = kernel.shell_handlers.get("comm_msg")

    def handle(*arguments: Any, **options: Any) -> Any:
        channel.send(EventName.CALLBACK, running=True)
        try:
            return theirs(*arguments, **options)
        finally:
            channel.send(EventName.CALLBACK, running=False)

    if theirs is not None:
        kernel.shell_handlers["comm_msg"] = functools.wraps(theirs)(handle)


def _hook_start(kernel: Any, channel: EventChannel) -> None:
    """Report when the kernel starts to serve, which is after the user's own start-up files."""

    def start(*arguments: Any, **options: Any) -> Any:
        del kernel.start
        channel.send(EventName.READY)
        return kernel.start(*arguments, **options)

    kernel.start = start
