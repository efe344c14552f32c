"""These events are all that can be reported about one kernel process."""

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from ...diagnosis.parsing.dumps import Dump
from ...model import Argument, Exit, PythonFrame, PythonThread, Runtime, Variable
from ...serial import Json
from ...system.inspection import Inspection
from ...system.memory.track import Reading
from .cell_log import Run


class Sees(enum.Flag):
    """These flags say what a source can see. A verdict claims no more than its sources saw."""

    NOTHING = 0
    START = enum.auto()  # the life from its first moment
    OUTPUT = enum.auto()
    EVERY_CELL = enum.auto()  # even one whose announcement on iopub dies with the kernel


class Event:
    pass


Emit = Callable[[Event], None]  # may be called from any thread


@dataclass(frozen=True)
class Launched(Event):
    pid: int


@dataclass(frozen=True)
class InstallDescribed(Event):
    """The launch's interpreter and import path have been read from the disk."""

    runtime: Runtime


@dataclass(frozen=True)
class ConnectionFound(Event):
    """The kernel's ports are known, and are on this machine."""

    connection: Json = field(repr=False)


@dataclass(frozen=True)
class KernelProcessFound(Event):
    """The kernel's own process is known. Behind a wrapper script it is not the launched one."""

    pid: int


@dataclass(frozen=True)
class ProbeAttached(Event):
    sees: Sees
    holding: bool  # whether a crash will wait to be inspected
    runtime: Runtime
    worker_dumps: int | None = None  # the kernel's descriptor for them
    connection_file: str | None = None
    uses_proc: bool = False  # whether we pause and fork it through /proc
    can_park: bool = False  # without /proc


@dataclass(frozen=True)
class ProbeLost(Event):
    pass


@dataclass(frozen=True)
class Ready(Event):
    pass


@dataclass(frozen=True)
class CellStarted(Event):
    run: Run
    missed: int = 0  # this many earlier cells went unseen


@dataclass(frozen=True)
class CodeCompiled(Event):
    """A magic runs part of the cell under a file name of its own."""

    thread: int | None
    file: str | None
    source: str


@dataclass(frozen=True)
class CellFinished(Event):
    thread: int | None
    time: float
    exception: str = ""
    memory: int | None = None
    interrupted: bool = False
    exit_called: bool = False
    raised_at: tuple[PythonFrame, ...] = ()


@dataclass(frozen=True)
class SecretsSet(Event):
    """A cell has put these credentials in the kernel's environment."""

    secrets: tuple[str, ...]


@dataclass(frozen=True)
class Restored(Event):
    """The kernel has variables from a save, which these cells of earlier lives made."""

    runs: tuple[Run, ...]


@dataclass(frozen=True)
class RestoreAsked(Event):
    """A cell has run `%restore`, and waits for the answer."""

    names: tuple[str, ...]
    all: bool
    save: str | None


@dataclass(frozen=True)
class CallbackRunning(Event):
    running: bool


@dataclass(frozen=True)
class VariablesSized(Event):
    variables: tuple[Variable, ...]


@dataclass(frozen=True)
class StackSeen(Event):
    """The kernel has sent the stack of a running cell, on request."""

    frames: tuple[PythonFrame, ...]


@dataclass(frozen=True)
class ThreadsSeen(Event):
    """The kernel has sent the stacks of its threads, on request."""

    threads: tuple[PythonThread, ...]


@dataclass(frozen=True)
class WorkerEnded(Event):
    """A worker seems to have ended badly. `seen_as` says how we know: from the exit status that the
    kernel got, a shell's message, a zombie process, a faulthandler dump, or only from the process
    being gone."""

    pid: int | None
    exit: Exit
    seen_as: Literal["status", "shell", "zombie", "dump", "loss"]
    command: str = ""
    name: str = ""  # as multiprocessing knows it
    pool: str | None = None
    words: str = ""  # output that went to the kernel's code, and not to its streams
    cell_stack: tuple[PythonFrame, ...] = ()
    blocks_cell: bool = False


@dataclass(frozen=True)
class CellLostWorker(Event):
    """A worker died during the cell with this number. The cell may wait for it for ever."""

    cell: int | None
    waits_for_ever: bool = False


@dataclass(frozen=True)
class WorkerSignalled(Event):
    """The kernel has sent a signal to a worker, or to itself."""

    pid: int
    signal: str | None


@dataclass(frozen=True)
class HandlerRaised(Event):
    """ipykernel has logged that its own code raised while it handled a request to run a cell."""


@dataclass(frozen=True)
class ArgumentsSeen(Event):
    """The kernel has described the variables that one line was using, on request."""

    file: str
    line: int | None
    arguments: tuple[Argument, ...]


@dataclass(frozen=True)
class ExitSuspected(Event):
    """The kernel has dumped a stack unasked, which happens when native code calls exit()."""

    frames: tuple[PythonFrame, ...]


@dataclass(frozen=True)
class EndingSeen(Event):
    """On Windows, this has the kernel's exit code, which a wrapper may hide, and its cause."""

    code: int | None
    how: Literal["abort", "exit-call", "no-exit-call"]


@dataclass(frozen=True)
class ExitInspected(Event):
    inspection: Inspection


@dataclass(frozen=True)
class ExitBegun(Event):
    """Under POSIX alone, the kernel or a fork of it waits in a library's call of exit()."""

    let_go: Callable[[], None]


@dataclass(frozen=True)
class WaitingOnWindows(Event):
    """The kernel waits in one of our handlers. `let_go` is told whether the GIL could be had."""

    is_exiting: bool
    is_wild: bool
    let_go: Callable[[bool], None]


@dataclass(frozen=True)
class Dying(Event):
    """The kernel will end as soon as its variables are safe."""


@dataclass(frozen=True)
class CrashDumped(Event):
    """faulthandler has dumped a crash. A dump of None takes back one that was a child's."""

    dump: Dump | None


@dataclass(frozen=True)
class Sampled(Event):
    reading: Reading | None
    cost_seconds: float = 0
    looks_held: bool = False
    ended_workers: tuple[WorkerEnded, ...] = ()


@dataclass(frozen=True)
class Renamed(Event):
    notebook: str


@dataclass(frozen=True)
class Interrupted(Event):
    time: float


@dataclass(frozen=True)
class EndRequested(Event):
    pass


@dataclass(frozen=True)
class Exiting(Event):
    """The kernel is leaving its event loop because a client, or a cell, told it to."""


@dataclass(frozen=True)
class Held(Event):
    """The kernel has crashed, and is frozen for inspection."""

    inspection: Inspection


@dataclass(frozen=True)
class Released(Event):
    """The inspection is over, with all the stacks that could be copied meanwhile."""

    inspection: Inspection


@dataclass(frozen=True)
class Exited(Event):
    returncode: int | None


@dataclass(frozen=True)
class LaunchFailed(Event):
    """The kernel could not be launched. `program` is empty if none had been chosen yet."""

    error: Exception
    program: str


@dataclass(frozen=True)
class GaveUp(Event):
    """Jupyter has stopped restarting this kernel."""


Ending = Held | Exited | LaunchFailed
