"""Defines what was seen (Evidence), what it means (Diagnosis) and what is kept (Incident). Sizes
are bytes, `time`, `start` and `end` numbers are Unix seconds, and what is not known is None or
empty."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

SCHEMA = 1

Kind = Literal["death", "warning", "error", "worker", "hang", "shutdown"]
KINDS_WITH_SAVES = ("death", "shutdown")
Phase = Literal["executing", "startup", "idle", "unknown"]
Confidence = Literal["confirmed", "likely", "unknown"]
Category = Literal[
    "out-of-memory",
    "gpu-memory",
    "gpu-failure",
    "runtime-conflict",
    "binary-mismatch",
    "missing-library",
    "cpu-instruction",
    "arithmetic-fault",
    "memory-fault",
    "stack-overflow",
    "failed-assertion",
    "no-display",
    "resource-limit",
    "fork-safety",
    "exit-call",
    "killed",
    "startup-environment",
    "hang",
    "unknown",
]
LimitSource = Literal[
    "cgroup-v2", "cgroup-v1", "MEM_LIMIT", "RLIMIT_AS", "RLIMIT_DATA", "host", "commit"
]
Installer = Literal["pip", "conda"]
# An environment is sealed if it is read-only, and does not look in the user's home folder either.
Restriction = Literal["read-only", "sealed", "system", "colab"]
FindingKind = Literal[
    "oom-confirmed",  # the system says that it killed this kernel for memory
    "oom-likely",  # the timeline ends at the limit
    "memory-near-limit",  # a live kernel: the limit is near, or the trend reaches it soon
    "memory-guard",  # a live kernel: the guard interrupted the cell
    "memory-leak",  # a live kernel: it grows on each run of one cell
    "server-lost",  # the server ended without shutting this kernel down
    "culled",  # the server ended this kernel for being idle
    "server-stopped",  # the server was told to stop, and shut this kernel down
    "job-time-up",  # SIGTERM came at the batch job's time limit
    "watcher-lost",  # the kernel had no server, and our process ended with it
    "stack-exhausted",  # the C stack ran out
    "truncated-mapping",  # a mapped file is shorter than its mapping; details: file
    "shm-full",  # /dev/shm is mapped and has no room; details: size
    "shm-leftovers",  # no process uses some files there; details: file, leftover_size
    "signal-from-cell",  # the kernel sent the fatal signal to itself
    "cell-sends-signal",  # the running cell has a command that could have sent it
    "handler-raised",  # the kernel's own code raised, in place of running a cell
    "signal-from-outside",  # the fatal signal was sent, not raised by the kernel's code
    "ended-from-outside",  # on Windows, with no call of exit
    "exit-requested",  # the cell called exit() or quit()
    "shadowing-file",  # a user's file hides a module that the kernel needs; details: file, module
    "compiled-at-run-time",  # the fault was in machine code that belongs to no file
    "library-overwritten",  # a loaded library's file was written over in place; details: file
    "library-replaced",  # a loaded library's file was deleted, as by an upgrade; details: file
    "built-for-numpy-1",  # the library that crashed knows only numpy 1, and numpy 2 is loaded
    "nothing-fatal",  # a pasted log has no sign of a death or an error
    "interrupt-ignored",  # details: error (native, waiting or caught), program
    "deadlock",  # nothing can release the cell; details: error (locks, pipe, fork-openmp...)
    "no-answer",  # a kernel has not finished starting
    "timed-out",  # a batch run gave up on a cell
    "launch-failed",  # the process could not be started; details: error (ENOENT...), program
]


@dataclass(frozen=True)
class Exit:
    code: int | None = None
    signal: str | None = None


@dataclass(frozen=True)
class Cell:
    id: str | None = None
    execution_count: int | None = None
    source: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Origin:
    """The crash was not in a cell's own run. `running` is the cell that ran meanwhile."""

    kind: Literal["thread", "callback"]
    running: int | None = None


@dataclass(frozen=True)
class PythonFrame:
    """Stacks list the innermost frame first. A cell's `file` reads like `<cell 3>`."""

    file: str
    line: int | None
    function: str


@dataclass(frozen=True)
class PythonThread:
    id: int | None  # as the kernel itself knows it
    name: str
    frames: tuple[PythonFrame, ...]
    is_main: bool = False
    is_stopping: bool = False  # It is cleaning up after an interrupt.
    has_alarm: bool = False  # A timer's signal is due, which will run a handler on it.
    ident: int = 0  # as `threading.get_ident` gives it


@dataclass(frozen=True)
class NativeFrame:
    function: str | None
    library: str | None
    package: str | None = None


@dataclass(frozen=True)
class Culprit:
    package: str | None
    version: str | None
    library: str | None
    function: str | None = None


@dataclass(frozen=True)
class Library:
    """This names a native library file and the package that brought it."""

    path: str
    package: str | None = None
    version: str | None = None
    installer: Installer | None = None


@dataclass(frozen=True)
class Installed:
    """This is a package in the kernel's environment. `name` is pip's, if it has one."""

    name: str
    version: str | None
    installer: Installer
    record: str = ""
    time: float = 0
    conda_name: str | None = None
    build: str | None = None
    channel: str | None = None
    is_native: bool = False  # Only conda has it.
    is_in_user_site: bool = False
    hides: str | None = None  # the version that the environment has, behind the user's copy
    declared: tuple[str, ...] | None = None  # If the user asked for it: a project's options for it.


@dataclass(frozen=True)
class Lead:
    """The installed versions alone say this against a package. `wanted` would mend it."""

    kind: Literal["unmet", "known-bad", "hidden"]
    package: str
    text: str
    wanted: str
    source: str | None = None


@dataclass(frozen=True)
class Project:
    """This tool keeps the environment in step with a manifest, and undoes other changes."""

    tool: Literal["uv", "poetry", "pixi"]
    program: str
    manifest: str
    environment: str | None = None  # pixi's name for it


@dataclass(frozen=True)
class Runtime:
    """This says where the kernel runs."""

    os: Literal["linux", "macos", "windows"] | None = None
    os_version: str | None = None
    machine: str | None = None
    language: str | None = None
    interpreter: str | None = None
    version: str | None = None
    prefix: str | None = None
    installer: Installer | None = None
    cwd: str | None = None
    import_path: tuple[str, ...] = ()
    needs_uv: bool = False  # uv made the environment, and gave it no pip
    image: str | None = None  # the container's, as a hub names it
    variable_names: tuple[str, ...] = ()  # of its environment at launch; never their values
    conda: str | None = None  # conda, mamba or micromamba, with its path if PATH lacks it
    uv: str | None = None
    project: Project | None = None
    restriction: Restriction | None = None
    is_in_home: bool = False


@dataclass(frozen=True)
class Sample:
    time: float
    used: int
    limit_used: int | None = None  # by everything that counts against the limit


@dataclass(frozen=True)
class CellMemory:
    """This is one run of a cell on the timeline. `end` is None if it never finished."""

    execution_count: int | None
    id: str | None
    start: float
    end: float | None = None
    growth: int | None = None
    peak: int | None = None
    used_after: int | None = None


@dataclass(frozen=True)
class Variable:
    name: str
    type: str
    size: int


@dataclass(frozen=True)
class Argument:
    """This describes something that the fatal line uses, and never holds its value."""

    name: str
    type: str
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    size: int | None = None


@dataclass(frozen=True)
class Change:
    """A package was installed or replaced before a death. One that was removed has no `version`."""

    package: str
    version: str | None
    seconds_before: float
    since_start: bool  # of this kernel
    previous: str | None = None  # For a conda package, this reads `version=build`.
    has_worked_before: bool = False  # The same cell, or the kernel's start, did before the change.
    is_involved: bool = False


@dataclass(frozen=True)
class Neighbour:
    """This is another kernel of the same server. `idle_seconds` is None while it is busy."""

    kernel_id: str
    notebook: str | None
    used: int
    idle_seconds: float | None


@dataclass(frozen=True)
class Growth:
    """`rate` is bytes a second, or bytes a run for `each-run`."""

    pattern: Literal["one-allocation", "steady", "each-run"]
    amount: int
    rate: int | None = None
    seconds: float | None = None
    runs: int | None = None


@dataclass(frozen=True)
class WorkerMemory:
    """This is the largest of `count` workers, which together hold `used`. `name` is a command's."""

    pid: int
    name: str | None
    used: int
    count: int = 1


@dataclass(frozen=True)
class Memory:
    peak: int | None = None
    limit: int | None = None
    limit_source: LimitSource | None = None
    limit_used: int | None = None  # by everything that counts against the limit
    gpu_used: int | None = None
    gpu_limit: int | None = None
    growth: Growth | None = None
    timeline: tuple[Sample, ...] = ()
    cells: tuple[CellMemory, ...] = ()
    variables: tuple[Variable, ...] = ()
    neighbours: tuple[Neighbour, ...] = ()
    worker: WorkerMemory | None = None  # if it was workers that grew, and not the kernel
    asked: int | None = None  # in all, with the cell's largest request, if that is over the limit


@dataclass(frozen=True)
class Finding:
    """A finding is a fact that the monitor established. `text` is a sentence fit to show."""

    kind: FindingKind
    text: str
    details: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class RanCell:
    """`source` is as typed, magics included. `failed` means that it raised or was interrupted."""

    execution_count: int | None
    source: str
    failed: bool = False
    interrupted: bool = False
    cut: bool = False  # the source was too long to keep whole
    stopped_at: int | None = None  # the line of the statement that raised, if that is known
    id: str | None = None


@dataclass(frozen=True)
class Worker:
    """`command` is a program without its arguments, or multiprocessing's name for the process."""

    pid: int | None
    command: str


@dataclass(frozen=True)
class WorkerDeath:
    """`program` is the short name of a command, and None for a worker that runs the cell's code."""

    worker: Worker
    program: str | None = None
    pool: str | None = None  # Pool, ProcessPoolExecutor, joblib, DataLoader or Dask
    blocks_cell: bool = False  # for ever


ThreadState = Literal[
    "computing", "lock", "gil", "thread", "sleep", "child", "pipe", "full-pipe", "socket", "file",
    "events", "input", "debugger", "disk", "swap", "stopped", "unknown"
]  # fmt: skip


@dataclass(frozen=True)
class ThreadActivity:
    """`doing` follows "is", as in "waiting on a lock". `state` is its kind."""

    name: str
    id: int | None = None
    doing: str = ""
    role: Literal["cell", "user", "background"] = "user"  # Jupyter's own are in the background.
    python_stack: tuple[PythonFrame, ...] = ()
    native_stack: tuple[NativeFrame, ...] = ()
    state: ThreadState = "unknown"


@dataclass(frozen=True)
class WorkerActivity:
    """`command` is a program without its arguments."""

    pid: int
    command: str
    doing: str = ""
    python_stack: tuple[PythonFrame, ...] = ()
    native_stack: tuple[NativeFrame, ...] = ()
    state: ThreadState = "unknown"


@dataclass(frozen=True)
class Activity:
    """This says what a living kernel is doing. `seconds` is its time in this state."""

    state: Literal["busy", "idle", "starting"]
    seconds: float
    summary: str
    cell: Cell | None = None
    threads: tuple[ThreadActivity, ...] = ()
    workers: tuple[WorkerActivity, ...] = ()
    note: str | None = None  # what could not be read, and why


@dataclass(frozen=True)
class Hang:
    """`ended` means with the kernel. `seconds` is from the filing until then."""

    state: Literal["stuck", "cleared", "ended"]
    seconds: float | None = None


@dataclass(frozen=True)
class Evidence:
    """This is all that bears on one incident. No text is from a cell that the kernel survived."""

    stderr: str = ""
    stdout: str = ""
    log: str = ""  # a pasted log, cleaned, oldest line first
    exception: str = ""  # what a cell raised, for faults that the kernel survives
    exit: Exit = Exit()
    phase: Phase = "unknown"
    cell: Cell | None = None
    python_stack: tuple[PythonFrame, ...] = ()
    native_stack: tuple[NativeFrame, ...] = ()
    culprit: Culprit | None = None
    runtime_copies: tuple[Library, ...] = ()  # the copies of OpenMP or Qt in a conflict
    runtime: Runtime = Runtime()
    memory: Memory = Memory()
    findings: tuple[Finding, ...] = ()
    origin: Origin | None = None
    arguments: tuple[Argument, ...] = ()
    changes: tuple[Change, ...] = ()
    loaded_libraries: tuple[str, ...] = ()  # by import name: those with compiled code in memory
    earlier_cells: tuple[RanCell, ...] = ()
    users_file: Cell | None = None  # what holds the fatal line, if `cell` does not
    incident_id: str | None = None  # for a watched kernel
    kernel_name: str | None = None
    on_our_server: bool = False  # a pasted log that is explained by a server that has us
    worker_death: WorkerDeath | None = None
    activity: Activity | None = None  # of a kernel that hangs
    caller: Culprit | None = None
    packages: tuple[Installed, ...] = ()
    leads: tuple[Lead, ...] = ()


@dataclass(frozen=True)
class Clue:
    """`source` is stderr, stdout, log, exception, exit, stack, libraries, memory or system."""

    source: str
    text: str


@dataclass(frozen=True)
class Fix:
    """`risk` says what can go wrong, and is None for a safe fix."""

    text: str
    command: str | None = None
    risk: str | None = None


@dataclass(frozen=True)
class Diagnosis:
    category: Category
    cause: str
    confidence: Confidence
    summary: str
    explanation: str
    evidence: tuple[Clue, ...] = ()
    fixes: tuple[Fix, ...] = ()
    docs: str | None = None


@dataclass(frozen=True)
class KernelRef:
    id: str
    name: str | None = None
    pid: int | None = None


@dataclass(frozen=True)
class OutputPart:
    """From character `start` of a stream on, this cell was running; None means that none was."""

    stream: Literal["stderr", "stdout"]
    start: int
    execution_count: int | None


@dataclass(frozen=True)
class Output:
    stderr: str = ""
    stdout: str = ""
    parts: tuple[OutputPart, ...] = ()


@dataclass(frozen=True)
class History:
    """This holds the cells of one life in the order run. The last is the incident's `cell`, if it
    has one and no `origin`."""

    cells: tuple[RanCell, ...] = ()
    dropped: int = 0  # this many earlier cells did not fit
    withheld: bool = False  # storing source is turned off


@dataclass(frozen=True)
class Skipped:
    """This variable, or part of one, did not come back. `cell` made it, and has no source."""

    name: str
    reason: str
    cell: Cell | None = None
    held: bool = False  # It is in the save, and comes if it is asked for by name.
    part_of: str | None = None  # the variable that came back without it


@dataclass(frozen=True)
class SourceCell:
    """This cell made, or may have changed, some of the variables that did not come back."""

    id: str | None
    execution_count: int | None
    names: tuple[str, ...]
    code: str | None  # its first line that did so, unless no source is stored
    finished: bool  # False if it was still running when the kernel ended


@dataclass(frozen=True)
class Rescue:
    """This says what has become of a dead kernel's variables, and never holds their values."""

    state: Literal["available", "restored", "dropped", "none"]
    reason: str | None = None
    variables: tuple[Variable, ...] = ()  # the largest
    count: int = 0
    size: int = 0
    restored_count: int = 0
    skipped: tuple[Skipped, ...] = ()
    cells: tuple[SourceCell, ...] = ()  # in the order in which they ran
    restored_at: str | None = None  # when values last came back, be it only some
    save: str | None = None  # its folder, for as long as it lasts
    saving: bool = False
    saved_count: int = 0
    saved_size: int = 0
    expires: float | None = None
    is_from_before: bool = False  # It was made ahead of a death or a shutdown, and not at a crash.
    reset: tuple[str, ...] = ()  # what restores could not make as it was, outside the variables
    restored_into: str | None = None  # the id of that kernel's life, until it ends


@dataclass(frozen=True)
class Reproducer:
    """This is the shortest script that was found. It died the same way in `deaths` of `runs`."""

    script: str
    note: str
    deaths: int
    runs: int


@dataclass(frozen=True)
class Incident:
    id: str
    time: str
    kind: Kind
    kernel: KernelRef
    diagnosis: Diagnosis
    schema: int = SCHEMA
    seen: bool = False
    count: int = 1
    gave_up: bool = False  # Jupyter stopped restarting the kernel
    complete: bool = True  # False while the native stack is still being read
    fingerprint: str = ""
    times_this_week: int = 1
    notebook: str | None = None
    phase: Phase = "unknown"
    exit: Exit = Exit()
    cell: Cell | None = None
    python_stack: tuple[PythonFrame, ...] = ()
    native_stack: tuple[NativeFrame, ...] = ()
    native_stack_note: str | None = None  # why there is no native stack, or only part of one
    culprit: Culprit | None = None
    runtime_copies: tuple[Library, ...] = ()
    runtime: Runtime = Runtime()
    memory: Memory = Memory()
    output: Output = Output()
    history: History = History()
    origin: Origin | None = None
    notebook_deleted: bool = False  # so a new file of that name is another notebook
    arguments: tuple[Argument, ...] = ()
    changes: tuple[Change, ...] = ()
    rescue: Rescue | None = None  # for a death or a shutdown, once it is known
    kernel_ended: bool = False  # for a warning, a worker or a hang
    worker: Worker | None = None
    hang: Hang | None = None
    activity: Activity | None = None
    proven_fix: Fix | None = None  # also the first of the diagnosis's
    reproducer: Reproducer | None = None
    caller: Culprit | None = None  # the package that called the culprit
    in_console: bool = False  # A console can have a notebook's path.
