"""This module connects the parts of the probe to the shell and to the server."""

from __future__ import annotations

import _thread
import contextlib
import functools
import os
import signal
import sys
from typing import Any, Callable

from . import protocol
from .cells import Cells
from .changes import Changes
from .channel import Channel, peer_pid, receive_bytes, receive_with_descriptors
from .children import Children
from .faults import Faults
from .forks import Forks
from .handover import hand_over
from .hooks import hook_kernel, introduction, is_ipykernel
from .import_hook import ImportHook
from .own_process import OwnProcess
from .pausing import Pause
from .portable_rescue import PortableRescue
from .requests import Requests
from .rescue import Rescue
from .signals import USES_PROC, is_in_hold
from .tap import CellEdge, Tap


def attach(shell: Any, address: str, hold: bool) -> None:
    if is_ipykernel(shell):
        channel = Channel(address)
        try:
            _set_up(shell, channel, hold)
        except Exception as error:
            channel.give_up(error)


def _set_up(shell: Any, channel: Channel, hold: bool) -> None:
    taps = [Tap(stream, channel.memory) for stream in (sys.stdout, sys.stderr) if Tap.fits(stream)]
    pause, imports = Pause(is_in_hold), ImportHook()
    faults = Faults(pause)
    edge, changes = CellEdge(taps), Changes(shell, channel.contained)

    def cross_edge() -> None:
        changes.after_cell()
        edge.cross()

    cells = Cells(shell, channel, OwnProcess(), cross_edge)
    for tap in taps:
        tap.install()
    faults.arm(hold, peer_pid(channel.socket), imports)
    Children(channel, cells, faults.workers_path).install(imports)
    sys.meta_path.insert(0, imports)
    hook_kernel(shell, channel, cells)
    rescue = Rescue(shell, channel, changes, cells.innermost_frame)
    forks = Forks(rescue.kernel, channel)
    portable = PortableRescue(rescue.kernel, faults.posix_hold, pause, forks.fork_untied)
    requests = Requests(channel, cells, rescue, portable)
    _add_forks(requests, forks, faults.parking.unpark if USES_PROC else pause.unpark)
    # Not a threading.Thread: the user's code should not find it among its own.
    _thread.start_new_thread(channel.contained(_serve), (channel, taps, requests, faults, forks))
    hello = {
        **introduction(shell),
        "taps": [tap.descriptor for tap in taps],
        "holding": faults.holding,
        "uses_proc": USES_PROC,
        "can_park": faults.posix_hold.can_park,
        "worker_dumps": faults.workers_descriptor,
    }
    fork_line, pipes = forks.quiet.monitors_end, [tap.pipe for tap in taps]
    channel.introduce(hello, [faults.source, fork_line, *pipes, *faults.exit_line])
    for monitors_end in (fork_line, *faults.exit_line[1:]):
        os.close(monitors_end)


def _add_forks(requests: Requests, forks: Forks, unpark: Callable[[], None]) -> None:
    requests.plain = {
        protocol.ASK_FOR_QUIET_FORK: forks.quiet.fork,  # Memory is running out, so it comes first.
        protocol.ASK_TO_REAP: forks.quiet.reap,
        **requests.plain,
        protocol.ASK_TO_UNPARK: unpark,
        protocol.ASK_TO_END_FORKS: forks.end_all,
    }
    for request, is_dying in ((protocol.ASK_FOR_FORK, False), (protocol.ASK_FOR_LAST_FORK, True)):
        requests.with_descriptors[request] = (
            2,
            functools.partial(forks.fork_tied, is_dying=is_dying),
        )


def _serve(
    channel: Channel, taps: list[Tap], requests: Requests, faults: Faults, forks: Forks
) -> None:
    if faults.holding:  # The kernel may crash before a busy server has answered.
        parking = protocol.PARKING_SIGNALS if USES_PROC else [protocol.POSIX_PARK_SIGNAL]
        signal.pthread_sigmask(signal.SIG_BLOCK, parking)
    routes: list[tuple[int, int]] = []
    with contextlib.suppress(OSError):
        # The server sends each launch pipe with the console that it leads to.
        _, descriptors = receive_with_descriptors(channel.socket)
        routes = _connect_consoles(taps, list(zip(descriptors[::2], descriptors[1::2])))
        channel.contained(forks.prepare_thread)(faults.holding and USES_PROC)
        while True:
            asked, descriptors = receive_bytes(channel.socket)
            if not asked:
                break
            requests.answer(asked, descriptors)
    channel.open = False
    for pipe, console in routes:
        hand_over(pipe, console)
    faults.stop_holding()


def _connect_consoles(taps: list[Tap], routes: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Take the server out of the way where it has nothing to learn, and return the routes that
    still lead through it. What is written to `sys.stderr.fileno()` can be last words."""
    for pipe, console in routes[:]:
        on_route = [tap for tap in taps if os.path.sameopenfile(tap.original, pipe)]
        for tap in on_route:
            tap.console = console
        if [tap.descriptor for tap in on_route] == [1]:
            os.dup2(console, on_route[0].original, inheritable=False)
            os.close(pipe)
            routes.remove((pipe, console))
    return routes
