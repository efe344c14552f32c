"""This module makes a cell whose kernel dies fail in Voila like any other cell. Voila would throw
away that cell's outputs, and the verdict with them. If the restart came before its own check, it
would wait for ever."""

import asyncio
import functools
import sys
from typing import Any

from ..incidents.report.text import ERROR_NAME

_LOOK_SECONDS = 0.1


def keep_verdicts_in_voila() -> None:
    """Patch Voila's executor, if Voila runs in this process."""
    executor = getattr(sys.modules.get("voila.execute"), "VoilaExecutor", None)
    theirs = getattr(executor, "execute_cell", None)
    if executor is None or theirs is None or hasattr(theirs, "__wrapped__"):
        return

    @functools.wraps(theirs)
    async def execute_cell(self: Any, cell: Any, *arguments: Any, **options: Any) -> Any:
        running = asyncio.ensure_future(theirs(self, cell, *arguments, **options))
        try:
            while not (running.done() or _verdict_in(cell)):
                await asyncio.wait([running], timeout=_LOOK_SECONDS)
        finally:
            running.cancel()
        if not (verdict := _verdict_in(cell)):
            return running.result()
        await asyncio.gather(running, return_exceptions=True)
        if not self.show_tracebacks:  # Its viewers are to see no source.
            text = f"The kernel died. {verdict['evalue']}"
            cell.outputs[-1] = type(verdict)(output_type="stream", name="stdout", text=text)
        failure = sys.modules["nbclient.exceptions"].CellExecutionError
        raise failure.from_cell_and_msg(cell, verdict)

    executor.execute_cell = execute_cell


def _verdict_in(cell: Any) -> Any:
    return next((o for o in cell.get("outputs", [])[-1:] if o.get("ename") == ERROR_NAME), None)
