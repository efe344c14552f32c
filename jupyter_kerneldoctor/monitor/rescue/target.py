"""This module describes a kernel whose variables are to be saved."""

import contextlib
import re
from dataclasses import dataclass
from typing import TypeVar

import psutil

from ...system.memory.usage import descendants, size_alone
from ..state.kernel_state import KernelState
from .save_link import AskProbe, SaveLink
from .saver import SavedKernel

Link = TypeVar("Link", bound=SaveLink)
_HELPER = re.compile(r"resource_tracker|semaphore_tracker|loky|forkserver|debugpy|conhost\.exe")
_MOST_PROGRAMS = 20


@dataclass(frozen=True)
class Target:
    pid: int
    ask: AskProbe
    kernel: SavedKernel
    is_wanted: bool


def saved_kernel(state: KernelState) -> SavedKernel:
    """Only the monitor's loop may call this."""
    launch, runs = state.launch, (*state.inherited_runs, *state.cells.runs())
    limit = launch.memory_limit_variable
    return SavedKernel(launch.kernel_id, launch.life_id, state.notebook, state.runtime, runs, limit)


def ask_for_link(kind: type[Link], pid: int, ask: AskProbe, request: bytes, fork: int = 0) -> Link:
    """`fork` is a child of ours that may not have taken its name yet."""
    link = kind(pid, size_alone(pid), _programs_of(pid, fork))
    link.ask(ask, request)
    return link


def _programs_of(pid: int, fork: int) -> tuple[str, ...]:
    """Name the kernel's subprocesses, but not those that a library starts again by itself."""
    names = []
    for child in descendants(pid):
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(child)
            command = " ".join(process.cmdline())  # A zombie has none.
            if command and child != fork and not _HELPER.search(command):
                names.append(process.name())
    return tuple(dict.fromkeys(names))[:_MOST_PROGRAMS]
