"""This module decides whose code a death belongs to. The running cell may have nothing to do with
it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from ...model import Origin, PythonFrame
from ...system.linux.threads import Thread
from ...system.native_frames import library_frames
from ...system.unwinding import NativeStacks
from ..state.cell_frames import innermost_cell, is_jupyters, line_in
from ..state.cell_log import Run, was_born_in
from ..state.snapshot import Snapshot


@dataclass(frozen=True)
class Blame:
    run: Run | None
    stack: tuple[PythonFrame, ...] = ()  # of the thread that it happened on
    origin: Origin | None = None
    waiting_stack: tuple[PythonFrame, ...] = ()  # of the cell's own thread, if that is another


def blame_running(snapshot: Snapshot, stack: tuple[PythonFrame, ...] = ()) -> Blame:
    """Blame the running cell for something that hits the whole process, such as a kill."""
    if snapshot.current is None and snapshot.in_callback:
        return Blame(None, origin=Origin("callback"))
    return Blame(snapshot.current, stack if snapshot.current else ())


def blame_crash(
    snapshot: Snapshot,
    stack: tuple[PythonFrame, ...] | None,
    thread: Thread | None,
    native: NativeStacks,
) -> Blame:
    """`stack` is None if none was dumped, and empty if the thread runs no Python."""
    frames, current = stack or (), snapshot.current
    if own := _run_on_crashed_thread(snapshot, frames, thread):
        return Blame(own, frames)
    holder = innermost_cell(frames, snapshot.runs)
    running = current.execution_count if current else None
    if snapshot.in_callback and any(frame.function == "comm_msg" for frame in frames):
        return Blame(holder, frames, Origin("callback", running))
    if _is_background(stack, thread):
        origin = Origin("thread", running)
        if holder or not (current and _works_for(current, snapshot, frames, thread, native)):
            return Blame(holder, frames, origin)
        return Blame(current, frames, origin, snapshot.last_seen_stack)
    if thread is None and current:
        return Blame(current, frames)
    if holder or snapshot.in_callback:  # A task, a timer or a GUI's event.
        return Blame(holder, frames, Origin("callback", running))
    return Blame(None, frames)


def _run_on_crashed_thread(
    snapshot: Snapshot, frames: Sequence[PythonFrame], thread: Thread | None
) -> Run | None:
    if thread:
        return next((run for run in snapshot.running if run.thread == thread.id), None)
    entries = [at for at, frame in enumerate(frames) if frame.function == "run_code"]
    cell_frames = frames[: entries[-1]][-1:] if entries else ()
    return next((run for run in snapshot.running if line_in(run, cell_frames)), None)


def _is_background(stack: Sequence[PythonFrame] | None, thread: Thread | None) -> bool:
    if thread:
        return not thread.is_main
    if not stack:
        return stack is not None
    return stack[-1].function == "_bootstrap" and not any(map(is_jupyters, stack))


def _works_for(
    run: Run,
    snapshot: Snapshot,
    frames: Sequence[PythonFrame],
    thread: Thread | None,
    native: NativeStacks,
) -> bool:
    """Return whether the cell started the thread, or is inside the same library as it is."""
    if thread and was_born_in(run, thread):
        return True
    crashed, waiting = library_frames(native.crashed), library_frames(native.of_cell)
    if {frame.library for frame in crashed} & {frame.library for frame in waiting}:
        return True
    cell_stack = snapshot.last_seen_stack
    inside_cell = next((at for at in range(len(cell_stack)) if line_in(run, [cell_stack[at]])), 0)
    import_path = snapshot.runtime.import_path
    return bool(_packages(frames, import_path) & _packages(cell_stack[:inside_cell], import_path))


def _packages(frames: Sequence[PythonFrame], import_path: Sequence[str]) -> set[str]:
    folders = sorted((os.path.join(each, "") for each in import_path if each), key=len)
    packages = set()
    for frame in frames:
        if inside := [each for each in folders if frame.file.startswith(each)]:
            packages.add(frame.file.removeprefix(inside[-1]).partition(os.sep)[0])
    return packages - {"threading.py"}  # Every thread passes through it.
