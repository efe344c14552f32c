"""This module samples the threads, stacks and workers of a living kernel."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ...diagnosis.libraries import library_in_path, package_of
from ...diagnosis.parsing.commands import (
    A_PYTHON_WORKER,
    command_line,
    runs_python,
    without_arguments,
)
from ...model import (
    Activity,
    Cell,
    NativeFrame,
    PythonFrame,
    PythonThread,
    ThreadActivity,
    WorkerActivity,
)
from ...system.linux.live_python_stacks import read_python_stacks
from ...system.linux.procfs import number_after, read_stat, read_text
from ...system.linux.thread_wording import doing
from ...system.linux.waits import ProcessWaits
from ...system.live_native_stacks import read_native_stacks
from ...system.process_family import Family, is_background
from ..state.cell_frames import line_in, users_frames, with_cell_names
from ..state.snapshot import Snapshot
from .sentence import summary_of
from .thread_roles import by_system_id, cell_thread, is_jupyter_thread

_ANSWER_SECONDS, _PATIENT_SECONDS = 0.3, 1
_LOOKS, _LOOK_SECONDS = 4, 0.02
_MOST_WORKERS, _WORKERS_WITH_PYTHON_STACKS, _WORKERS_WITH_NATIVE_STACKS = 64, 8, 2
_SWAPPING_FAULTS = 10
_GIL_IS_HELD = "Compiled code holds the GIL, so only the cell's own Python stack could be read."


@dataclass(frozen=True)
class StackRequests:
    """These calls ask the kernel for stacks. Each returns None if its timeout passes first."""

    threads: Callable[[float], tuple[PythonThread, ...] | None]
    cell_stack: Callable[[float], tuple[PythonFrame, ...] | None]  # even with the GIL held


@dataclass(frozen=True)
class ActivitySample:
    activity: Activity
    family: Family
    cell_stack: tuple[PythonFrame, ...]  # with its files as the kernel names them
    holds_gil: bool
    is_stopping: bool
    is_deadlocked: bool


def sample_activity(
    snapshot: Snapshot, pid: int, ask: StackRequests, with_source: bool
) -> ActivitySample:
    own, faults = cell_thread(snapshot, pid), _major_faults(pid)
    family = _family_at_work(pid, own)
    is_swapping = _major_faults(pid) - faults >= _SWAPPING_FAULTS and _has_swapped(pid)
    kernel, has_probe = family.kernel, snapshot.has_probe
    waits = {wait.thread: wait for wait in sorted(kernel.waits, key=lambda w: w.thread != own)}
    answer = ask.threads(_ANSWER_SECONDS) if has_probe else None
    is_python = has_probe or runs_python(kernel.words)
    spied = read_python_stacks(pid) if is_python and answer is None else ()
    stacks = read_native_stacks(kernel, list(waits.values()))
    if has_probe and answer is None:
        answer = ask.threads(_ANSWER_SECONDS if spied else _PATIENT_SECONDS)
    told = by_system_id(answer or spied, kernel)
    python = {id: thread.frames for id, thread in told.items()}
    note = stacks.note
    if has_probe and not python and (frames := ask.cell_stack(_PATIENT_SECONDS)):
        python, note = {own: frames}, f"{note or ''} {_GIL_IS_HELD}".strip()

    def describe(id: int) -> ThreadActivity:
        wait, stack, native = waits.get(id), python.get(id, ()), stacks.native.get(id, ())
        is_ours = is_jupyter_thread(snapshot, pid, id, stack) or bool(wait and is_background(wait))
        system_name = "MainThread" if id == pid and is_python else wait.name if wait else "unnamed"
        state, words = doing(kernel, wait, stack, native, is_swapping)
        return ThreadActivity(
            (told[id].name if id in told else "") or system_name,
            id if id > 0 else None,
            words,
            "cell" if id == own else "background" if is_ours else "user",
            _as_the_user_knows_it(stack, snapshot) if id == own else _named(stack, snapshot),
            _with_packages(native),
            state,
        )

    order = {"cell": 0, "user": 1, "background": 2}
    threads = sorted(
        map(describe, dict.fromkeys([own, *waits, *python])), key=lambda t: order[t.role]
    )
    workers = tuple(_workers(family, snapshot))
    activity = _activity(snapshot, python.get(own, ()), with_source)
    activity = replace(activity, threads=tuple(threads), workers=workers, note=note)
    background = {each.id or 0 for each in threads if each.role == "background"}
    return ActivitySample(
        replace(activity, summary=summary_of(activity)),
        family,
        python.get(own, ()),
        holds_gil=has_probe and answer is None,
        is_stopping=own in told and told[own].is_stopping,
        is_deadlocked=bool(waits) and family.is_deadlocked(background),
    )


def _family_at_work(pid: int, thread: int) -> Family:
    """Read the processes a few times, since a busy thread can be caught in a brief wait."""
    for _ in range(_LOOKS):
        family = Family(pid)
        if any(wait.thread == thread and wait.state in "RD" for wait in family.kernel.waits):
            break
        time.sleep(_LOOK_SECONDS)
    return family


def _major_faults(pid: int) -> int:
    time.sleep(_LOOK_SECONDS if _has_swapped(pid) else 0)
    return stat.major_faults if (stat := read_stat(pid)) else 0


def _has_swapped(pid: int) -> bool:
    return bool(number_after("VmSwap:", read_text(f"/proc/{pid}/status")))


def _activity(snapshot: Snapshot, stack: Sequence[PythonFrame], with_source: bool) -> Activity:
    if run := snapshot.current:
        line = line_in(run, users_frames(stack))
        cell = Cell(run.id, run.execution_count, run.source if with_source else None, line)
        return Activity("busy", round(snapshot.time - run.start, 1), "", cell)
    seconds = round(max(snapshot.time - (snapshot.idle_since or snapshot.launch.time), 0), 1)
    if snapshot.phase == "startup":
        return Activity("starting", seconds, "")
    return Activity("busy" if snapshot.in_callback else "idle", seconds, "")


def _workers(family: Family, snapshot: Snapshot) -> Iterator[WorkerActivity]:
    """Describe the workers, with the running ones first. Only the first few get stacks."""
    locked = family.self_locked_forks()

    def idleness(worker: ProcessWaits) -> tuple[bool, bool, bool]:
        is_running = any(wait.state in "RD" for wait in worker.waits)
        return not is_running, worker not in locked, worker.waits[0].call == "child"

    for position, worker in enumerate(sorted(family.workers, key=idleness)[:_MOST_WORKERS]):
        main = next((wait for wait in worker.waits if wait.state in "RD"), worker.waits[0])
        native: tuple[NativeFrame, ...] = ()
        if position < _WORKERS_WITH_NATIVE_STACKS:
            native = read_native_stacks(worker, [main]).native.get(main.thread, ())
        has_python = position < _WORKERS_WITH_PYTHON_STACKS and runs_python(worker.words)
        told = by_system_id(read_python_stacks(worker.pid) if has_python else (), worker)
        thread = told.get(main.thread) or told.get(worker.pid)
        python = thread.frames if thread else ()
        program = None if family.is_fork(worker) else without_arguments(command_line(worker.words))
        state, words = doing(worker, main, python, native)
        yield WorkerActivity(
            worker.pid,
            program or A_PYTHON_WORKER,
            words,
            _as_the_user_knows_it(python, snapshot),
            _with_packages(native),
            state,
        )


def _named(stack: Sequence[PythonFrame], snapshot: Snapshot) -> tuple[PythonFrame, ...]:
    return with_cell_names(stack, snapshot.runs, snapshot.current)


def _as_the_user_knows_it(
    stack: Sequence[PythonFrame], snapshot: Snapshot
) -> tuple[PythonFrame, ...]:
    return _named(users_frames(stack) or stack, snapshot)


def _with_packages(stack: Sequence[NativeFrame]) -> tuple[NativeFrame, ...]:
    """Name each frame's package from its path alone, which is quick."""
    libraries = ((frame, library_in_path(frame.library or "")) for frame in stack)
    return tuple(replace(f, package=name and (package_of(name) or name)) for f, name in libraries)
