"""This is the state of one kernel process. Only the monitor's loop changes it, by `apply`."""

import math
import time
from collections.abc import Iterable
from dataclasses import replace

from ...diagnosis.parsing.dumps import Dump
from ...model import KernelRef, Neighbour, Phase, PythonFrame, Runtime, Variable
from ...serial import Json
from ...system.inspection import Inspection
from ...system.memory.track import MemoryTrack
from . import events
from .begun_requests import BegunRequests
from .cell_frames import users_frames
from .cell_log import CellLog, Run, latest_runs
from .events import Event, Sees
from .output import CapturedOutput
from .snapshot import Launch, Snapshot, Status

_MOST_SECRETS = 200
_MOST_DEAD_COMMANDS = 50
_STABLE_SECONDS = 10  # as Jupyter's restarter counts it
_WITHOUT_PROBE = (
    "The probe is not running in this kernel, so a crash has no line or stack, and the last of a "
    "native library's output may be lost."
)
_OTHER_PROVISIONER = (
    "{} launches this kernel, so its output and stacks are out of reach. For a full watch, leave "
    "the provisioner to its default."
)


class KernelState:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.notebook, self.runtime, self.sees = launch.notebook, launch.runtime, launch.sees
        self.launched_pid: int | None = None
        self.pid: int | None = None
        self.holding = self.uses_proc = self.can_park = self.is_waiting_to_die = False
        self.ready_at: float | None = None
        self.interrupted_at = 0.0
        self.asked_to_end = self.ended = self.in_callback = False
        self.is_dying = False  # It has crashed or ended.
        self.connection: Json | None = None
        self._probes_runtime: Runtime | None = None
        self.cell_that_lost_worker: int | None = None  # by its number
        self.cell_waiting_for_dead_worker: int | None = None
        self.cells = CellLog()
        self.begun = BegunRequests()
        self.inherited_runs: tuple[Run, ...] = ()
        self.was_restored = False
        self.just_finished: Run | None = None
        self.exit_called_in: Run | None = None
        self.dump: Dump | None = None
        self.last_seen_stack: tuple[PythonFrame, ...] = ()
        self.last_seen_arguments: events.ArgumentsSeen | None = None
        self.exit_stack: tuple[PythonFrame, ...] | None = None
        self.exit_inspection: Inspection | None = None
        self.ending_seen: events.EndingSeen | None = None
        self.variables: tuple[Variable, ...] = ()
        self.grown_from: dict[str, int] = {}  # each one's size before it last began to grow
        self.memory = MemoryTrack()
        self.worker_dumps: str | None = None
        self.first_run: Run | None = None
        self.signal_to_itself: str | None = None
        # Their arguments may be in the kernel's output, long after they died.
        self.dead_commands: tuple[tuple[str, str], ...] = ()
        self.secrets: tuple[str, ...] = ()  # that its cells have put in its environment

    def apply(self, event: Event) -> None:
        match event:
            case events.CellStarted(Run(thread=None)) if self.has_probe:
                pass  # From iopub, which the probe has overtaken.
            case events.CellStarted(run, missed):
                if run.memory_before is None:
                    run = replace(run, memory_before=self.memory.used)
                self.ready_at, self.last_seen_stack = self.ready_at or time.time(), ()
                self.last_seen_arguments = self.exit_stack = self.signal_to_itself = None
                self.cells.start(run, missed)
                self.begun.is_complete &= not missed
                if run.request:
                    self.begun.add(run.request.msg_id)
                self.first_run = self.first_run or replace(run, source="")
            case events.CellFinished():
                self._finish_cell(event)
            case events.Sampled(reading) if reading:
                self.memory.add(reading, self.cells.last.start if self.cells.last else 0)
            case events.CodeCompiled(thread, file, source):
                self.cells.add_file(thread, file, source)
            case events.Restored(runs):
                self.was_restored = True
                self.inherited_runs = latest_runs([*self.inherited_runs, *runs])
            case events.CallbackRunning(running):
                self.in_callback = running
            case events.VariablesSized(variables):
                before, self.variables = {e.name: e.size for e in self.variables}, variables
                self.grown_from = {
                    each.name: self.grown_from[each.name]
                    if each.size >= before.get(each.name, math.inf)
                    else each.size
                    for each in variables
                }
            case events.StackSeen(frames) if frames and self._is_beside_cell(frames):
                pass
            case events.StackSeen(frames):
                self.last_seen_stack = frames
            case events.ArgumentsSeen():
                self.last_seen_arguments = event
            case events.ExitSuspected(frames):
                self.exit_stack = frames
            case events.EndingSeen():
                self.ending_seen = event
            case events.ExitInspected(inspection):
                self.exit_inspection = inspection
            case events.WorkerEnded(command=command) if command:
                dead = (command, self.cells.last.source if self.cells.last else "")
                earlier = (each for each in self.dead_commands if each != dead)
                self.dead_commands = (*earlier, dead)[-_MOST_DEAD_COMMANDS:]
            case events.WorkerSignalled(pid, signal) if pid in (0, self.pid):
                self.signal_to_itself = signal
            case events.SecretsSet(secrets):
                self.secrets = tuple(dict.fromkeys((*self.secrets, *secrets)))[-_MOST_SECRETS:]
            case events.Dying():
                self.is_waiting_to_die = True
            case events.CrashDumped(dump) if self._is_second_crash(dump):
                pass
            case events.CrashDumped(dump):
                self.dump = dump
            case events.KernelProcessFound(pid):
                self.pid = pid
            case events.Launched(pid):
                self.launched_pid, self.pid = pid, self.pid or pid
            case events.ProbeAttached():
                self._attach_probe(event)
            case events.ProbeLost():
                self.sees, self.holding, self.in_callback = self.launch.sees, False, False
                self.begun.is_complete = False
                for thread in list(self.cells.running):
                    self.cells.finish(thread, time.time())
            case events.Ready():
                self.ready_at = self.ready_at or time.time()
            case events.Renamed(notebook):
                self.notebook = notebook
            case events.Interrupted(moment):
                self.interrupted_at = moment
            case events.EndRequested() if not (
                self.is_waiting_to_die or (self.holding and self.dump)
            ):
                self.asked_to_end = True  # unless it has crashed already, and waits for us
            case events.Exiting() if self.exit_called_in is None:
                self.asked_to_end = True  # by a client, past the kernel manager
            case events.Exited() | events.LaunchFailed():
                self.is_dying = self.ended = True
            case events.Held() | events.Released():
                self.is_dying = True
            case events.CellLostWorker(cell, waits_for_ever=True):
                self.cell_waiting_for_dead_worker = cell
            case events.CellLostWorker(cell):
                self.cell_that_lost_worker = cell
            case events.ConnectionFound(connection):
                self.connection = connection
            case events.InstallDescribed(runtime):
                self.runtime = _corrected(runtime, self._probes_runtime)

    def forget_evidence(self) -> None:
        """Free the memory that the evidence takes, once the incident is filed."""
        self.cells, self.memory, self.exit_inspection = CellLog(), MemoryTrack(), None
        self.inherited_runs = ()

    def _is_beside_cell(self, frames: tuple[PythonFrame, ...]) -> bool:
        """A signal for the stack can land on one of Jupyter's threads, and a kill can cut the
        answer short. The stack that was seen before then says more."""
        return bool(self.cells.running and self.last_seen_stack and not users_frames(frames))

    def _is_second_crash(self, dump: Dump | None) -> bool:
        """Reading a dying kernel's variables can crash it again, with another signal."""
        first = self.dump.signal if self.dump else None
        return self.is_waiting_to_die and bool(dump and dump.signal != first)

    def _finish_cell(self, event: events.CellFinished) -> None:
        self.just_finished = self.cells.finish(
            event.thread,
            event.time,
            self.memory.used if event.memory is None else event.memory,
            bool(event.exception),
            event.interrupted,
            event.raised_at,
        )
        self.exit_stack = self.signal_to_itself = None
        if event.exit_called:
            self.exit_called_in = self.exit_called_in or self.just_finished

    def _attach_probe(self, event: events.ProbeAttached) -> None:
        self.sees |= event.sees
        self.holding, self.begun.is_complete = event.holding, True
        self.uses_proc, self.can_park = event.uses_proc, event.can_park
        self.cells = CellLog()  # On a busy machine, iopub can have spoken first.
        self.first_run = None
        if event.worker_dumps is not None:
            self.worker_dumps = f"/proc/{self.pid}/fd/{event.worker_dumps}"
        self._probes_runtime = event.runtime
        self.runtime = _corrected(self.runtime, event.runtime)

    @property
    def has_probe(self) -> bool:
        return Sees.EVERY_CELL in self.sees

    @property
    def kernel(self) -> KernelRef:
        return KernelRef(self.launch.kernel_id, self.launch.name, self.pid)

    @property
    def was_never_used(self) -> bool:
        """Return whether the kernel ended before any use, as in one turn of a restart loop."""
        stable = self.ready_at is not None and time.time() - self.ready_at >= _STABLE_SECONDS
        return not (self.cells.last or stable)

    @property
    def phase(self) -> Phase:
        if self.cells.running:
            return "executing"
        return "idle" if self.ready_at else "startup"

    @property
    def idle_since(self) -> float | None:
        if self.phase != "idle":
            return None
        return (self.cells.last and self.cells.last.end) or self.ready_at

    @property
    def idle_seconds(self) -> float | None:
        return None if (since := self.idle_since) is None else round(max(time.time() - since, 0), 1)

    def status(self) -> Status:
        reason = None
        if Sees.OUTPUT not in self.sees:
            reason = _OTHER_PROVISIONER.format(self.launch.launched_by)
        elif self.launch.expects_probe and self.ready_at and not self.has_probe:
            reason = _WITHOUT_PROBE
        return Status(
            self.kernel,
            self.notebook,
            "basic" if reason else "full",
            reason,
            self.phase,
            self.idle_seconds,
            self.ended,
            self.memory.latest,
            self.cells.current,
        )

    def snapshot(self, output: CapturedOutput, others: Iterable["KernelState"]) -> Snapshot:
        neighbours = tuple(
            Neighbour(
                each.launch.kernel_id, each.notebook, each.memory.used or 0, each.idle_seconds
            )
            for each in others
        )
        return Snapshot(
            time=time.time(),
            launch=self.launch,
            kernel=self.kernel,
            notebook=self.notebook,
            runtime=self.runtime,
            sees=self.sees,
            wrapped=self.pid != self.launched_pid,
            holding=self.holding,
            was_never_used=self.was_never_used,
            phase=self.phase,
            idle_since=self.idle_since,
            in_callback=self.in_callback,
            runs=self.cells.runs(),
            running=tuple(self.cells.running.values()),
            dropped_runs=self.cells.dropped,
            exit_called_in=self.exit_called_in,
            dump=self.dump,
            last_seen_stack=self.last_seen_stack,
            last_seen_arguments=self.last_seen_arguments,
            exit_stack=self.exit_stack,
            exit_inspection=self.exit_inspection,
            variables=self.variables,
            memory=self.memory.record(),
            neighbours=neighbours,
            output=output,
            first_run=self.first_run,
            ending_seen=self.ending_seen,
            dead_commands=self.dead_commands,
            secrets=self.secrets,
            inherited_runs=self.inherited_runs,
            signal_to_itself=self.signal_to_itself,
        )


def _corrected(runtime: Runtime, from_probe: Runtime | None) -> Runtime:
    """What the probe reports from inside the kernel wins over what was read from the disk."""
    if from_probe is None:
        return runtime
    return replace(
        runtime,
        interpreter=from_probe.interpreter,
        version=from_probe.version,
        prefix=from_probe.prefix,
        import_path=from_probe.import_path,
    )
