"""`run` on Windows, where one process is both the kernel's parent and its watcher."""

import os
import signal
import sys
from concurrent.futures import wait

from traitlets.config import Config

assert sys.platform == "win32"

from ..monitor.batch import start_batch_core
from ..monitor.local_sources import LocalSources
from .answers import answering
from .command import connection_file_in, may_be_ipykernel
from .inside.split import WATCHED_VARIABLE
from .inside.windows import end_with, set_event, start_child
from .launch import describe
from .sources import Surroundings

_VERDICT_SECONDS, _CLOSING_SECONDS = 1, 5


def run_unwatched(argv: list[str]) -> None:
    signal.signal(signal.SIGINT, lambda *_: None)
    end_with(start_child(argv).wait())


def watch(argv: list[str], launched_event: int | None = None) -> None:
    """Ends this process as the kernel ends."""
    core, env = start_batch_core(Config()), dict(os.environ)
    core.services.settings.flight_recorder = False  # A client ends the kernel by ending us.
    launch = describe(argv, env, os.getcwd(), core.services.settings.hold_seconds > 0)
    interrupt_event = env.get("JPY_INTERRUPT_EVENT", "")
    kernel = core.watch(launch, lambda: set_event(int(interrupt_event or 0)))
    kernel.cell_message.patience = _VERDICT_SECONDS
    sources = LocalSources(core.services, kernel)
    if launched_event:  # Otherwise `enable` would start the kernel again, with no end.
        env[WATCHED_VARIABLE] = "1"
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches the kernel by itself.
    process = start_child(argv, **sources.prepare({"env": env}, may_be_ipykernel(argv)))
    if launched_event:
        set_event(launched_event)
    try:
        sources.after_launch(process, None)
        kernel.add_source(Surroundings(core.services, kernel, connection_file_in(argv)))
        with answering(core, kernel):
            process.wait()
        wait([kernel.cell_message.was_heard], _CLOSING_SECONDS)
        core.close_after_last_kernel()
        core.closed.wait(_CLOSING_SECONDS)
    finally:
        end_with(process.wait())
