"""This module collects the evidence that every kind of incident has."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from ...incidents.draft import IncidentDraft
from ...incidents.output_masking import OutputMasker, Pieces
from ...model import Argument, Cell, Evidence, History, Output, OutputPart, RanCell
from ...system.installs.runtime import with_installer
from ..state.cell_frames import line_in, users_frames, with_cell_names
from ..state.cell_log import HISTORY_CHARACTERS, Run, without_restores
from ..state.snapshot import Snapshot
from .blame import Blame
from .memory import memory_of
from .secrets import masker_for


def draft_of(
    snapshot: Snapshot,
    blame: Blame,
    history: int = HISTORY_CHARACTERS,
    output: int | None = None,
    masker: OutputMasker | None = None,
) -> IncidentDraft:
    """`history` and `output` limit the characters that are kept. Output is masked here, before
    a diagnosis can quote half of a secret."""
    # Output and growth count from the start of what was running, whosever code is to blame.
    active = snapshot.current if blame.origin else blame.run
    since, until = (active.start, active.end) if active else (snapshot.idle_since or 0, None)
    masker = masker or masker_for(snapshot)
    stderr, stdout = (
        masker.pieces(_last(stream.text_pieces(), output))
        for stream in (snapshot.output.stderr, snapshot.output.stdout)
    )
    in_callback = blame.origin is not None and blame.origin.kind == "callback"
    evidence = Evidence(
        stderr=_text(stderr, since, until),
        stdout=_text(stdout, since, until),
        phase="executing" if active or in_callback else snapshot.phase,
        cell=_cell(blame),
        python_stack=with_cell_names(
            users_frames(blame.stack) or users_frames(blame.waiting_stack), snapshot.runs, active
        ),
        runtime=with_installer(snapshot.runtime),
        arguments=_arguments(snapshot, blame),
        memory=memory_of(snapshot, active),
        origin=blame.origin,
    )
    parts = (*_parts("stderr", stderr, snapshot.runs), *_parts("stdout", stdout, snapshot.runs))
    return IncidentDraft(
        snapshot.time,
        snapshot.kernel,
        snapshot.notebook,
        evidence,
        Output(_text(stderr), _text(stdout), parts),
        _history(snapshot, active, history),
    )


def _cell(blame: Blame) -> Cell | None:
    if (run := blame.run) is None:
        return None
    line = line_in(run, users_frames(blame.stack)) or line_in(run, blame.waiting_stack)
    return Cell(run.id, run.execution_count, run.source, line)


def _arguments(snapshot: Snapshot, blame: Blame) -> tuple[Argument, ...]:
    """Return the arguments seen, if their line is still on the stack of the blamed cell."""
    seen = snapshot.last_seen_arguments
    places = {(frame.file, frame.line) for frame in (*blame.stack, *blame.waiting_stack)}
    is_current = seen and (seen.file, seen.line) in places and blame.run == snapshot.current
    return seen.arguments if seen and is_current else ()


def _history(snapshot: Snapshot, last: Run | None, characters: int) -> History:
    runs = [run for run in snapshot.runs if last is None or run.number <= last.number]
    if snapshot.inherited_runs:
        own = (replace(run, source=without_restores(run.source)) for run in runs)
        runs = [*snapshot.inherited_runs, *own]
    cells: list[RanCell] = []
    for run in reversed(runs):
        characters -= len(run.source)
        if characters < 0 and cells:
            break
        ran = RanCell(run.execution_count, run.source, run.failed, run.interrupted, run.cut)
        stopped_at = run.stopped_at or line_in(run, run.raised_at)
        cells.append(replace(ran, stopped_at=stopped_at, id=run.id))
    return History(tuple(reversed(cells)), snapshot.dropped_runs + len(runs) - len(cells))


def _last(pieces: Pieces, characters: int | None) -> Pieces:
    if characters is None:
        return pieces
    kept: Pieces = []
    for moment, text in reversed(pieces):
        if characters > 0:
            kept.append((moment, text[-characters:]))
        characters -= len(text)
    return kept[::-1]


def _text(pieces: Pieces, since: float = 0, until: float | None = None) -> str:
    return "".join(text for moment, text in pieces if since <= moment <= (until or moment))


def _parts(
    stream: Literal["stderr", "stdout"], pieces: Pieces, runs: Sequence[Run]
) -> Iterator[OutputPart]:
    position, previous = 0, object()
    for moment, text in pieces:
        started = bisect.bisect_right(runs, moment, key=lambda run: run.start)
        run = runs[started - 1] if started else None
        count = run.execution_count if run and (run.end is None or moment <= run.end) else None
        if count != previous:
            yield OutputPart(stream, position, count)
        position, previous = position + len(text), count
