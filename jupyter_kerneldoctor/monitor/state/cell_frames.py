"""This module maps Python stacks to cells and their lines."""

import re
from collections.abc import Iterator, Sequence

from ...model import PythonFrame
from .cell_log import Run

_OLD_CELL_FILE = re.compile(r"<ipython-input-(\d+)-\w+>")
_JUPYTER_FILE = re.compile(
    r"[/\\](?:IPython|ipykernel|debugpy)[/\\]|[/\\](?:ipykernel_launcher|decorator)\.py$"
    r"|^<decorator-gen-|[/\\]jupyter_kerneldoctor[/\\]probe[/\\]"
)
_SENT_BY_CLOUDPICKLE = "<dynamic-code>"  # It keeps the function's name and lines.
_BODY_OF_MAGIC = ("<timed exec>", "<timed eval>")
_AWAIT_WRAPPER, _AWAIT_WRAPPER_LINES = "async-def-wrapper", 3


def users_frames(frames: Sequence[PythonFrame]) -> list[PythonFrame]:
    """Return the frames without IPython's own, and without the event loop that called IPython."""
    own = [is_jupyters(frame) for frame in frames]
    entries = [at for at, frame in enumerate(frames) if own[at] and frame.function == "run_code"]
    if entries:
        frames = frames[: entries[-1]]
    elif any(own):
        in_ipykernel = (
            at for at, frame in enumerate(frames) if "ipykernel" in frame.file and own[at]
        )
        frames = frames[: next(in_ipykernel, None)]
        if frames and re.search(r"[/\\](?:asyncio|tornado)[/\\]", frames[-1].file):
            return []  # The kernel's event loop, waiting for work.
    return [frame for frame, is_own in zip(frames, own, strict=False) if not is_own]


def line_in(run: Run, frames: Sequence[PythonFrame]) -> int | None:
    """Return the innermost line of this cell, if the stack passes through it."""
    lines = (_line(run, frame, running=True) for frame in _unwrapped(frames))
    return next(filter(None, lines), None)


def innermost_cell(frames: Sequence[PythonFrame], runs: Sequence[Run]) -> Run | None:
    """Return the latest run of the cell whose code is nearest the top of the stack."""
    return next((r for frame in frames for r in reversed(runs) if _line(r, frame, False)), None)


def is_jupyters(frame: PythonFrame) -> bool:
    return bool(_JUPYTER_FILE.search(frame.file))


def with_cell_names(
    frames: Sequence[PythonFrame], runs: Sequence[Run], running: Run | None
) -> tuple[PythonFrame, ...]:
    def named(frame: PythonFrame) -> PythonFrame:
        for run in reversed(runs):
            if line := _line(run, frame, running=run.number == (running and running.number)):
                return PythonFrame(f"<cell {run.execution_count or '?'}>", line, frame.function)
        return frame

    return tuple(named(frame) for frame in _unwrapped(frames))


def _unwrapped(frames: Sequence[PythonFrame]) -> Iterator[PythonFrame]:
    """Correct the frames of a cell that awaits. On Python 3.7, IPython compiles a cell that awaits
    below some lines of its own."""
    wrapped = {frame.file for frame in frames if frame.function == _AWAIT_WRAPPER}
    for frame in frames:
        if frame.file in wrapped and frame.line:
            function = "<module>" if frame.function == _AWAIT_WRAPPER else frame.function
            frame = PythonFrame(frame.file, max(frame.line - _AWAIT_WRAPPER_LINES, 1), function)
        yield frame


def _line(run: Run, frame: PythonFrame, running: bool) -> int | None:
    if frame.line is None:
        return None
    for position, (file, lines_above) in enumerate(run.files):
        if file == frame.file:
            # A cell magic compiles to one call, whatever line of its body is running.
            is_magic = position == 0 and run.source.lstrip().startswith("%%")
            return None if is_magic else frame.line + lines_above
    if not frame.file.startswith("<"):
        return None
    if (
        running
        and frame.file in _BODY_OF_MAGIC
        and (magic := re.match(r"\s*%%.*\n\s*", run.source))
    ):
        return frame.line + magic[0].count("\n")
    blank = len(run.source) - len(run.source.lstrip())
    line = frame.line + run.source.count("\n", 0, blank)
    if frame.file == _SENT_BY_CLOUDPICKLE:
        lines = run.source.split("\n")
        definitions = re.findall(r"^\s*def (\w+)", "\n".join(lines[:line]), re.MULTILINE)
        return line if frame.function in definitions and line <= len(lines) else None
    old_name = _OLD_CELL_FILE.fullmatch(frame.file)
    return line if old_name and int(old_name[1]) == run.execution_count else None
