"""Threads other than the monitor's loop see a kernel only through these frozen values."""

import os
import time
from dataclasses import dataclass, field
from typing import Literal

from ...diagnosis.parsing.dumps import Dump
from ...model import KernelRef, Neighbour, Phase, PythonFrame, Runtime, Variable
from ...serial import Json
from ...system.inspection import Inspection
from ...system.memory.track import MemoryRecord, Reading
from .cell_log import Run
from .events import ArgumentsSeen, EndingSeen, Sees
from .output import CapturedOutput


@dataclass(frozen=True)
class Launch:
    """This is what is known at a launch. A life lasts from one launch to that process's end."""

    kernel_id: str
    name: str | None
    runtime: Runtime
    sees: Sees
    notebook: str | None = None
    memory_limit_variable: str | None = None
    expects_probe: bool = False
    may_hold: bool = False
    launched_by: str | None = None  # another provisioner's name
    is_standalone: bool = False  # No kernel manager says when it asks the kernel to end.
    has_server: bool = True
    secrets: tuple[str, ...] = field(default=(), repr=False)  # in its environment; never stored
    life_id: str = field(default_factory=lambda: os.urandom(8).hex())
    time: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Status:
    kernel: KernelRef
    notebook: str | None
    watch: Literal["full", "basic"]
    watch_reason: str | None
    phase: Phase
    idle_seconds: float | None
    ended: bool
    memory: Reading | None
    running: Run | None
    saving: Json | None = None  # the progress of a save ahead


@dataclass(frozen=True)
class Snapshot:
    time: float
    launch: Launch
    kernel: KernelRef
    notebook: str | None
    runtime: Runtime
    sees: Sees
    wrapped: bool  # the kernel is a child of the launched process
    holding: bool
    was_never_used: bool
    phase: Phase
    idle_since: float | None
    in_callback: bool
    runs: tuple[Run, ...]
    running: tuple[Run, ...]  # the latest last
    dropped_runs: int
    exit_called_in: Run | None
    dump: Dump | None
    last_seen_stack: tuple[PythonFrame, ...]  # in the running cell
    last_seen_arguments: ArgumentsSeen | None
    exit_stack: tuple[PythonFrame, ...] | None  # of the thread on which native code called exit()
    exit_inspection: Inspection | None
    variables: tuple[Variable, ...]
    memory: MemoryRecord
    neighbours: tuple[Neighbour, ...]
    output: CapturedOutput
    first_run: Run | None  # Threads from before it are Jupyter's own.
    ending_seen: EndingSeen | None
    dead_commands: tuple[tuple[str, str], ...] = ()  # each line, and its cell's source
    secrets: tuple[str, ...] = ()  # that its cells have put in its environment
    inherited_runs: tuple[Run, ...] = ()  # of earlier lives, whose variables it has restored
    signal_to_itself: str | None = None  # that the running cell has sent

    @property
    def has_probe(self) -> bool:
        return Sees.EVERY_CELL in self.sees

    @property
    def current(self) -> Run | None:
        return self.running[-1] if self.running else None
