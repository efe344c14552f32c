"""On Windows, `run` uses one process as both the kernel's parent and its watcher."""

import os
import signal
import sys
from concurrent.futures import wait

from traitlets.config import Config

assert sys.platform == "win32"

from ..monitor.batch import start_batch_monitor
from ..monitor.local_sources import LocalSources
from .command import connection_file_in, may_be_ipykernel
from .connection_source import ConnectionSource
from .http_server import serving_http
from .inside.split import WATCHED_VARIABLE
from .inside.windows import end_with, set_event, start_child
from .launch import describe

_VERDICT_SECONDS, _CLOSING_SECONDS = 1, 5


def run_unwatched(argv: list[str]) -> None:
    signal.signal(signal.SIGINT, lambda *_: None)
    end_with(start_child(argv).wait())


def watch(argv: list[str], launched_event: int | None = None) -> None:
    """Run and watch the kernel, and then end this process with the same exit code."""
    # A client ends the kernel by ending us, and a record would be left behind.
    monitor = start_batch_monitor(Config(KernelDoctor={"flight_recorder": False}))
    env = dict(os.environ)
    launch = describe(argv, env, os.getcwd(), monitor.settings.hold_seconds > 0)
    interrupt_event = env.get("JPY_INTERRUPT_EVENT", "")
    kernel = monitor.watch(launch, lambda: set_event(int(interrupt_event or 0)), _VERDICT_SECONDS)
    sources = LocalSources(monitor, kernel)
    if launched_event:  # Otherwise `enable` would start the kernel again, with no end.
        env[WATCHED_VARIABLE] = "1"
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches the kernel by itself.
    probe = sources.make_probe() if may_be_ipykernel(argv) else None
    process = start_child(argv, **sources.prepare({"env": env}, probe))
    if launched_event:
        set_event(launched_event)
    try:
        sources.after_launch(process, None)
        kernel.add_source(ConnectionSource(monitor, kernel, connection_file_in(argv)))
        with serving_http(monitor, launch.kernel_id):
            process.wait()
        wait([kernel.cell_message.was_heard], _CLOSING_SECONDS)
        monitor.close_after_last_kernel()
        monitor.closed.wait(_CLOSING_SECONDS)
    finally:
        end_with(process.wait())
