"""This module tells the cell's thread and the user's threads from Jupyter's own."""

import re
from collections.abc import Sequence

from ...model import PythonFrame, PythonThread
from ...system.linux.memory_map import mapping_at
from ...system.linux.threads import describe_thread, id_outside
from ...system.linux.waits import ProcessWaits
from ..state.cell_frames import innermost_cell, is_jupyters
from ..state.cell_log import was_born_in
from ..state.snapshot import Snapshot

_MONITOR_THREADS = re.compile(r"tqdm[/\\]_monitor\.py$")


def cell_thread(snapshot: Snapshot, pid: int) -> int:
    inside = snapshot.current.thread if snapshot.current else None
    return pid if inside in (None, pid) else id_outside(pid, inside or pid) or pid


def by_system_id(threads: Sequence[PythonThread], process: ProcessWaits) -> dict[int, PythonThread]:
    """Return the threads by their system id. A thread with no known id gets a negative one."""
    pid, found = process.pid, {}
    for position, thread in enumerate(threads, 1):
        known = pid if thread.is_main else thread.id or _id_by_stack(process, thread.ident)
        if known and describe_thread(pid, known) is None:
            known = id_outside(pid, known) or known
        found[known or -position] = thread
    return found


def _id_by_stack(process: ProcessWaits, ident: int) -> int | None:
    """Find a thread's id on an older Python, where only its ident (a stack address) is known."""
    stack = mapping_at(process.mappings, ident)
    on_it = [w.thread for w in process.waits if stack and stack.start <= w.stack_pointer < ident]
    return on_it[0] if len(on_it) == 1 else None


def is_jupyter_thread(
    snapshot: Snapshot, pid: int, thread: int, stack: Sequence[PythonFrame]
) -> bool:
    if any(_MONITOR_THREADS.search(frame.file) for frame in stack):
        return True
    if _was_started_by_jupyter(stack) and not innermost_cell(stack, snapshot.runs):
        return True
    born = describe_thread(pid, thread)
    return bool(born and not (snapshot.first_run and was_born_in(snapshot.first_run, born)))


def _was_started_by_jupyter(stack: Sequence[PythonFrame]) -> bool:
    """Judge by the outermost function, because any thread is inside ipykernel as it prints."""
    functions = [frame.function for frame in stack]
    started = stack[: functions.index("_bootstrap")] if "_bootstrap" in functions else ()
    # ipykernel wraps the `run` of every thread.
    own = [
        f for f in started if not (f.file.endswith("threading.py") or f.function == "run_closure")
    ]
    return any(map(is_jupyters, own[-1:]))
