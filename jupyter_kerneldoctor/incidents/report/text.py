"""Writes a diagnosis as plain text, for terminals and the server's log."""

import os
from collections.abc import Callable, Iterator, Sequence

from ...diagnosis.parsing.terminal_text import one_line, printable
from ...model import Cell, Diagnosis, Fix, Incident

ERROR_NAME = "KernelDied"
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
    if not (cell and cell.source and cell.line):
        return None
    text = "".join(cell.source.split("\n")[cell.line - 1 : cell.line]).strip()
    return f"{cell_name(cell)}, line {cell.line}: {one_line(text)[:200]}"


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
    """Return an error's traceback, whose first line is its name and value."""
    lines = [f"{ERROR_NAME}: {one_line(incident.diagnosis.summary)}", format_line(incident.cell)]
    for fix in incident.diagnosis.fixes[:1]:
        lines.append(f"Try: {one_line(fix.text)}")
        lines += [f"    {line}" for line in printable(fix.command or "").splitlines()]
        lines.append(fix.risk and f"Risk: {one_line(fix.risk)}")
    return [
        *filter(None, lines),
        *format_restore_line(incident),
        f"More: jupyter kerneldoctor show {incident.id}",
    ]
