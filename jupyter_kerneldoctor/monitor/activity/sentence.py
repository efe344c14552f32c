"""This module says in one sentence what a kernel is doing."""

from collections.abc import Sequence

from ... import units
from ...diagnosis.parsing.commands import A_PYTHON_WORKER, program_in
from ...incidents.report.text import cell_name
from ...model import Activity, PythonFrame

_MAY_WAIT_FOR_OTHERS = ("lock", "thread", "child", "pipe", "sleep", "events", "gil", "unknown")
_WAITING_LIBRARIES = (
    "/multiprocess",
    "/concurrent/futures/",
    "/joblib/",
    "/torch/utils/data/",
    "/distributed/",
    "/subprocess.py",
    "/pexpect/",
)


def summary_of(activity: Activity) -> str:
    cell, length = activity.cell, units.duration(activity.seconds)
    if activity.state == "idle":
        return f"The kernel has been idle for {length}."
    if activity.state == "starting":
        return f"The kernel has been starting for {length}, and is {what_cell_does(activity)}."
    if cell is None:
        return f"A widget's callback is {what_cell_does(activity)}."
    line = f"line {cell.line} is" if cell.line else "is"
    return f"{cell_name(cell)} has run for {length}, and {line} {what_cell_does(activity)}."


def what_cell_does(activity: Activity) -> str:
    """Say what the cell's thread is doing or, if it waits for others, what they are doing."""
    own, *others = (each for each in activity.threads if each.role != "background")
    if own.state not in _MAY_WAIT_FOR_OTHERS:
        return own.doing
    at_work = [each for each in others if each.state in ("computing", "socket")]
    for_process = own.state in ("child", "pipe") or waits_for_workers(own.python_stack)
    if activity.workers and for_process:
        first, count = activity.workers[0], len(activity.workers)
        name = program_in(first.command) if first.command != A_PYTHON_WORKER else None
        if name or count == 1:
            return f"waiting for {name or 'a worker'}, which is {first.doing}"
        alike = sum(each.state == first.state for each in activity.workers)
        which = (
            "which are" if alike == count else f"of which {alike} {'is' if alike == 1 else 'are'}"
        )
        return f"waiting for {count} workers, {which} {first.doing}"
    if at_work:
        return f"{own.doing}, while the thread {at_work[0].name} is {at_work[0].doing}"
    return own.doing


def waits_for_workers(stack: Sequence[PythonFrame]) -> bool:
    return any(name in frame.file for frame in stack[:8] for name in _WAITING_LIBRARIES)
