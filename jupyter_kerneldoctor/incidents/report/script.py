"""Writes the cells that a kernel ran, as one script for plain Python.

Each cell is a string that a small runner executes. Pasted in as code, one syntax error, `await`
or `sys.exit` in an earlier cell would keep the script from ever reaching the fatal one."""

import re
import textwrap
from collections.abc import Iterator
from importlib import resources

from ...diagnosis.parsing.magics import plain_python
from ...diagnosis.parsing.terminal_text import one_line, printable
from ...model import Incident, RanCell
from .privacy import Privacy

INTERRUPT_AFTER_SECONDS = 5
IDLE_WAIT_SECONDS = 10

_START = """\
CELLS = []


def cell(name, source, **notes):
    CELLS.append((name, source, notes))"""
_RUNNER_START = """\
# ======== The rest only runs the cells above. ========

import os
import sys

# A file such as random.py beside this script must not hide the modules imported below.
if os.path.realpath(sys.path[0]) == os.path.dirname(os.path.realpath(sys.argv[0])):
    del sys.path[0]"""


class NoScript(ValueError):
    """This incident cannot give a script. The message says why."""


def reproducer(incident: Incident) -> str:
    check_history(incident)
    cells = incident.history.cells
    sources = [plain_python(_whole_lines(ran)) for ran in cells]
    parts = ["\n".join(_header(incident)), _START]
    for index, (ran, source) in enumerate(zip(cells, sources, strict=True)):
        fatal = _ended_in_last_cell(incident) and index == len(cells) - 1
        parts.append("\n".join(_cell(incident, ran, source, fatal)))
    parts += [_RUNNER_START, _inside("replay.py")]
    ending = ["replay = Replay()"]
    if any("get_ipython" in source or "IPython" in source for source in sources):
        parts.append(_inside("shell.py"))
        ending.append("Shell(replay.namespace)")
    wait = f", then_wait={IDLE_WAIT_SECONDS}" if _died_idle(incident) else ""
    parts.append("\n".join([*ending, f"replay.run(CELLS{wait})"]))
    return "\n\n\n".join(parts) + "\n"


def check_history(incident: Incident) -> None:
    language = incident.runtime.language
    if language and not re.fullmatch(r"i?python\d?", language, re.IGNORECASE):
        raise NoScript(f"There is no script: the kernel ran {one_line(language)}, not Python.")
    if incident.history.withheld:
        raise NoScript("There is no script: the storing of cell source is turned off.")
    if not incident.history.cells:
        reason = "the kernel died as it started" if incident.phase == "startup" else None
        raise NoScript(f"There is no script: {reason or 'no cells were recorded for this kernel'}.")


def _died_idle(incident: Incident) -> bool:
    return incident.kind == "death" and not _ended_in_last_cell(incident)


def _ended_in_last_cell(incident: Incident) -> bool:
    cell, origin = incident.cell, incident.origin
    return cell is not None and (origin is None or origin.running == cell.execution_count)


def _header(incident: Incident) -> Iterator[str]:
    # No text of the incident's in the first two lines, where a comment can set the file's encoding.
    yield "# The cells that a Jupyter kernel ran, in the order that it ran them."
    yield "# Written by jupyter-kerneldoctor."
    ending = incident.exit.signal
    if not ending and incident.exit.code is not None:
        ending = f"exit code {incident.exit.code}"
    version = f" (Python {incident.runtime.version})" if incident.runtime.version else ""
    dropped = incident.history.dropped
    for paragraph in (
        Privacy(incident, keep_strings=True).diagnosis(incident.diagnosis.summary),
        ending and f"{'A worker' if incident.worker else 'The kernel'} ended with {ending}.",
        f"Run this file in the notebook's folder, with the kernel's interpreter{version}. It does "
        "all that the cells did, shell commands included, but it skips those that install "
        "packages. The cells are not redacted: read them before you share the file.",
        dropped
        and f"The history was cut: {dropped} earlier {'cell is' if dropped == 1 else 'cells are'} "
        "missing, so names that the others use may be undefined.",
        _died_idle(incident)
        and f"The end came outside any cell, so the script waits {IDLE_WAIT_SECONDS} s after the "
        "last one, for the threads and tasks that they started.",
    ):
        if paragraph:
            yield "#"
            yield from _comment(paragraph)


def _cell(incident: Incident, ran: RanCell, source: str, fatal: bool) -> Iterator[str]:
    name = "cell" if ran.execution_count is None else f"In [{ran.execution_count}]"
    notes = ""
    if fatal:
        line = incident.cell and incident.cell.line
        where = f"at line {line} of this cell" if line else "in this cell"
        if incident.kind == "death":
            yield f"# >>>>>>>> FATAL CELL: the kernel died {where}."
        else:
            yield f"# >>>>>>>> The incident happened {where}. The kernel survived it."
    if ran.interrupted and not (fatal and incident.kind == "death"):
        yield f"# This cell was interrupted. Here it is stopped after {INTERRUPT_AFTER_SECONDS} s."
        notes = f", stop_after={INTERRUPT_AFTER_SECONDS}"
    elif ran.failed:
        yield "# This cell raised an exception, and the kernel went on."
        notes = ", raised=True"
    if ran.cut:
        yield "# This cell was cut: it was too long to keep, and its end is missing."
    yield f'cell("{name}", {_literal(source)}{notes})'


def _whole_lines(ran: RanCell) -> str:
    # Half of a line can be a different command: `!rm -r data` for `!rm -r data/tmp`.
    return ran.source.rpartition("\n")[0] if ran.cut else ran.source


def _literal(source: str) -> str:
    """Quote `source` between two line breaks, as close to how it was typed as a string can be."""
    text = "\n" + source.removesuffix("\n") + "\n"
    if printable(text) == text:
        for quotes in ('"""', "'''"):
            if quotes not in text:
                return ("r" if "\\" in text else "") + quotes + text + quotes
    escaped = text.replace("\\", "\\\\").replace('"""', r"\"\"\"").replace("\x1b", r"\x1b")
    return f'"""{printable(escaped)}"""'


def _comment(text: str) -> list[str]:
    return textwrap.wrap(one_line(text)[:1000], 98, initial_indent="# ", subsequent_indent="# ")


def _inside(name: str) -> str:
    return (resources.files(__package__) / "inside" / name).read_text(encoding="utf-8").strip()
