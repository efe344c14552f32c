"""Writes a diagnosis as plain text, for terminals and the server's log."""

import os
import textwrap
from collections.abc import Callable, Iterator, Sequence

from ...diagnosis.parsing.terminal_text import one_line, printable
from ...model import Cell, Diagnosis, Fix, Incident

ERROR_NAME = "KernelDied"
_CELL_WIDTH = 76
_WHAT_HAPPENED = {
    "death": "died",
    "shutdown": "was shut down, and its variables were saved",
    "warning": "has a warning",
    "worker": "lost a worker",
    "hang": "is stuck",
}


def cell_name(cell: Cell) -> str:
    return "The cell" if cell.execution_count is None else f"In [{cell.execution_count}]"


def format_line(cell: Cell | None) -> str | None:
    """A count alone does not find a cell after a restart, and its line does."""
    code = cell and _line_text(cell)
    return f"{cell_name(cell)}, line {cell.line}: {code}" if cell and code else None


def _line_text(cell: Cell) -> str:
    lines = cell.source.split("\n")[cell.line - 1 : cell.line] if cell.source and cell.line else []
    return one_line("".join(lines).strip())[:200]


def format_fixes(fixes: Sequence[Fix], heading: Callable[[str], str]) -> Iterator[str]:
    if fixes:
        yield "\n" + heading("What to do")
    for number, fix in enumerate(fixes, 1):
        yield f"  {number}. {one_line(fix.text)}"
        yield from (f"       {line}" for line in printable(fix.command or "").splitlines())
        if fix.risk:
            yield f"     Risk: {one_line(fix.risk)}"


def format_diagnosis(diagnosis: Diagnosis, heading: Callable[[str], str] = str) -> str:
    lines = [
        heading(one_line(diagnosis.summary)),
        f"({one_line(f'{diagnosis.confidence}; {diagnosis.category}; {diagnosis.cause}')})",
        "",
        one_line(diagnosis.explanation),
        *format_fixes(diagnosis.fixes, heading),
    ]
    if diagnosis.evidence:
        lines += ["", heading("Why we think so")]
    lines += [f"  {one_line(f'{clue.source}: {clue.text}')}" for clue in diagnosis.evidence]
    if diagnosis.docs:
        lines += ["", f"More: {one_line(diagnosis.docs)}"]
    return "\n".join(lines)


def format_paragraph(incident: Incident, diagnosis: Diagnosis) -> str:
    """Word an incident for the server's log. `diagnosis` must quote nothing of the kernel's."""
    what = _WHAT_HAPPENED.get(incident.kind, "survived a fault")
    sentences = [f"Kernel {incident.kernel.id} {what}.", diagnosis.summary]
    sentences += [f"Try: {fix.text}" for fix in diagnosis.fixes[:1]]
    sentences += [f"Cause: {diagnosis.cause} ({diagnosis.confidence})."]
    return one_line(" ".join([*sentences, f"More: jupyter kerneldoctor show {incident.id}"]))


def format_restore_line(incident: Incident) -> list[str]:
    if not (incident.rescue and incident.rescue.save):
        return []
    line = f"    %restore --from {os.path.basename(incident.rescue.save)}"
    return ["To get your variables back, run this in the restarted kernel:", line]


def format_for_cell(incident: Incident) -> list[str]:
    """Return an error's traceback, which begins with its name and value."""
    return _for_cell(ERROR_NAME, incident, format_restore_line(incident))


def format_notice(incident: Incident) -> list[str]:
    return _for_cell("Kernel Doctor", incident, [])


def _for_cell(heading: str, incident: Incident, restore: list[str]) -> list[str]:
    """VS Code cuts off long lines, and links a place that is written as IPython writes it. A
    command is left whole, so that it can be pasted."""
    lines, cell = wrapped(f"{heading}: {incident.diagnosis.summary}"), incident.cell
    if cell and (code := _line_text(cell)):
        name = "The cell" if cell.execution_count is None else f"Cell In[{cell.execution_count}]"
        lines += [f"{name}, line {cell.line}", *wrapped(code, "    ")]
    for fix in incident.diagnosis.fixes[:1]:
        lines += wrapped(f"Try: {fix.text}")
        lines += [f"    {line}" for line in printable(fix.command or "").splitlines()]
        lines += wrapped(f"Risk: {fix.risk}") if fix.risk else []
    return [*lines, *restore, f"More: jupyter kerneldoctor show {incident.id}"]


def wrapped(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        one_line(text),
        _CELL_WIDTH,
        initial_indent=indent,
        subsequent_indent=indent or "  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
