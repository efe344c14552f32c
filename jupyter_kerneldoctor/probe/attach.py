"""This module connects the parts of the probe to the shell and to the server."""

from __future__ import annotations

import _thread
import contextlib
import os
import signal
import sys
from typing import Any

from .cells import Cells
from .changes import Changes
from .channel import Channel, peer_pid, receive_bytes, receive_with_descriptors
from .children import Children
from .faults import Faults
from .handover import hand_over
from .hooks import hook_kernel, introduction, is_ipykernel
from .import_hook import ImportHook
from .own_process import OwnProcess
from .protocol import PARKING_SIGNALS
from .requests import Requests
from .rescue import Rescue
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
    faults, imports = Faults(), ImportHook()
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
    # Not a threading.Thread: the user's code should not find it among its own.
    rescue = Rescue(shell, channel, changes, cells.innermost_frame)
    requests = Requests(shell.kernel, channel, cells, faults.parking, rescue)
    _thread.start_new_thread(channel.contained(_serve), (channel, taps, requests, faults))
    hello = {
        **introduction(shell),
        "taps": [tap.descriptor for tap in taps],
        "holding": faults.holding,
        "worker_dumps": faults.workers_descriptor,
    }
    fork_line = rescue.quiet_fork.monitors_end
    channel.introduce(hello, [faults.source, fork_line, *(tap.pipe for tap in taps)])
    os.close(fork_line)


def _serve(channel: Channel, taps: list[Tap], requests: Requests, faults: Faults) -> None:
    routes: list[tuple[int, int]] = []
    with contextlib.suppress(OSError):
        # The server sends each launch pipe with the console that it leads to.
        _, descriptors = receive_with_descriptors(channel.socket)
        routes = _connect_consoles(taps, list(zip(descriptors[::2], descriptors[1::2])))
        if faults.holding:
            signal.pthread_sigmask(signal.SIG_BLOCK, PARKING_SIGNALS)
        requests.prepare_thread(faults.holding)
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
