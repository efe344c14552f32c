"""This module lists the state that no save can hold, so that the restore can name it."""

from __future__ import annotations

import contextlib
import re
import sys
import threading
from typing import Any, Iterator, Tuple

from .cell_text import CellText

Loss = Tuple[str, str]  # its kind, and its subject
# A library starts these again by itself, or their owner is a variable that is named as missing.
_HELPERS = re.compile(
    r"ipykernel|IPython|_kerneldoctor|zmq|tornado|asyncio|tqdm|debugpy|_?pydev|concurrent"
    r"|multiprocessing|joblib|threading$"
)
_SQLITE_IN_MEMORY = re.compile(r""":memory:|mode=memory|sqlite://['"]""")
_DUCKDB_IN_MEMORY = re.compile(r"\.connect\(\s*\)|:memory:|duckdb\.(sql|execute|query|register)\(")
_MAKES_A_TABLE = re.compile(
    r"(?i)\bcreate\s+(or\s+replace\s+)?(temp\w*\s+)?(table|view|macro)\b"
    r"|\.(register|create|create_view|to_table|to_view|to_sql|create_all)\("
)
_USES_OUTPUTS = re.compile(r"\bOut\[|(?<![\w.'\"])_\d+\b")


def find(shell: Any, changes: Any, text: CellText, own_sources: str) -> list[Loss]:
    found = [("call", each) for each in text.setting_calls]
    for search in (_threads(), _tasks(shell), _in_libraries(f"{text.text}\n{own_sources}")):
        with contextlib.suppress(Exception):
            found += search
    if text.compiles_random_numbers and "numba" in sys.modules:
        found.append(("numba-stream", ""))
    if _USES_OUTPUTS.search(text.text):
        found.append(("outputs", ""))
    if changes.untracked_modules:
        found.append(("untracked", str(changes.untracked_modules)))
    return [(why, subject[:100]) for why, subject in dict.fromkeys(found)]


def _threads() -> Iterator[Loss]:
    for thread in list(vars(threading)["_active"].values()):
        target = getattr(thread, "_target", None) or getattr(thread, "function", None)
        module = getattr(target or type(thread), "__module__", None)
        if not _HELPERS.match(module or ""):
            yield "thread", str(thread.name)


def _tasks(shell: Any) -> Iterator[Loss]:
    for task in sys.modules["asyncio"].all_tasks(shell.kernel.io_loop.asyncio_loop):
        frame = getattr(task._coro, "cr_frame", None)
        if frame and frame.f_globals is shell.user_global_ns:
            yield "task", frame.f_code.co_name


def _in_libraries(text: str) -> Iterator[Loss]:
    """A database cannot be asked safely after a crash, so this goes by the code."""
    if _MAKES_A_TABLE.search(text):
        if "duckdb" in sys.modules and _DUCKDB_IN_MEMORY.search(text):
            yield "database", "DuckDB"
        if "sqlite" in text and _SQLITE_IN_MEMORY.search(text):
            yield "database", "SQLite"
    if getattr(sys.modules.get("torch.cuda"), "_initialized", False):
        yield "gpu-stream", ""
