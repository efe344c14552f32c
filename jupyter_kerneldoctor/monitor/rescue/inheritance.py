"""A restored kernel's history begins with the old kernel's cells, which made its variables."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from ...diagnosis.parsing.magics import plain_python
from ..state.cell_log import Run, without_restores

_HARMLESS = (ast.Import, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def inherited_runs(runs: Sequence[Run], line: int | None) -> tuple[Run, ...]:
    """`line` is where the running cell stood. Execution counts start again, so the old ones go."""
    ended = (run if run.end is not None else _before_line(run, line) for run in runs)
    return tuple(
        replace(run, execution_count=None, source=without_restores(run.source))
        for run in ended
        if run.source.strip()
    )


def _before_line(run: Run, line: int | None) -> Run:
    """Keep the statements of an unfinished cell that had ended, since the next one may be fatal."""
    source = plain_python(run.source)
    try:
        body = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        body = []
    blank_lines = source[: len(source) - len(source.lstrip())].count("\n")
    reached = (line or 0) + blank_lines
    done = [node for node in body if (node.end_lineno or reached) < reached]
    # Of several statements on that line, or in a magic's body, any may have been the last.
    is_magic = run.source.lstrip().startswith("%%")
    unsure = [node for node in body[len(done) :] if is_magic or node.lineno == reached]
    done += (node for node in unsure[:-1] if isinstance(node, _HARMLESS))
    return replace(run, source="\n".join(map(ast.unparse, done)), end=run.start, cut=False)
