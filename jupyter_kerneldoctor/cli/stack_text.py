"""Formats stacks and threads for a terminal."""

from collections.abc import Iterable, Iterator, Sequence

from ..diagnosis.parsing.terminal_text import one_line
from ..model import Activity, NativeFrame, PythonFrame, ThreadActivity, WorkerActivity
from ..system.native_frames import library_frames
from .terminal import styled

LINES = 15
Section = tuple[str, list[str]]


def print_sections(sections: Iterable[Section]) -> None:
    for heading, lines in sections:
        if lines:
            print(f"\n{styled(one_line(heading))}", *(f"  {line}" for line in lines), sep="\n")


def first(lines: list[str]) -> list[str]:
    more = [f"... and {len(lines) - LINES} more, in --json"] if len(lines) > LINES else []
    return [one_line(line)[:300] for line in lines[:LINES]] + more


def python_lines(stack: Sequence[PythonFrame]) -> list[str]:
    return first([f"{each.function} at {each.file}:{each.line or '?'}" for each in stack])


def native_lines(stack: Sequence[NativeFrame]) -> list[str]:
    return first(
        [
            f"{each.function or '?'} in {each.library or 'no file'}"
            + (f" ({each.package})" if each.package else "")
            for each in stack
        ]
    )


def activity_sections(activity: Activity, with_background: bool = False) -> Iterator[Section]:
    for thread in activity.threads:
        if with_background or thread.role != "background":
            yield f"Thread {thread.name}", _lines(thread)
    for worker in activity.workers:
        yield f"Worker {worker.pid}: {worker.command[:200]}", _lines(worker)


def _lines(each: ThreadActivity | WorkerActivity) -> list[str]:
    """List the innermost first. The interpreter's own frames say less than the Python stack."""
    native = library_frames(each.native_stack) or each.native_stack[:3]
    return [f"is {one_line(each.doing)}", *native_lines(native), *python_lines(each.python_stack)]
