"""`jupyter kerneldoctor show` prints one incident in full."""

import argparse
import os
from collections.abc import Iterator
from dataclasses import replace

from ..diagnosis.parsing.terminal_text import one_line, printable, without_raw_bytes
from ..incidents.report.restore_text import amount
from ..incidents.report.text import cell_name, format_diagnosis
from ..model import Cell, Incident
from ..serial import from_json
from .listing import local_time
from .lookup import add_id_argument, find_stored, open_store
from .stack_text import (
    LINES,
    Section,
    activity_sections,
    first,
    native_lines,
    print_sections,
    python_lines,
)
from .terminal import add_json_flag, print_json, styled


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    stored = find_stored(open_store(), arguments.id)
    if arguments.json:
        print_json(stored)
        return 0
    incident = from_json(Incident, stored)
    print(format_diagnosis(incident.diagnosis, styled))
    print_sections(_sections(incident))
    return 0


def _sections(incident: Incident) -> Iterator[Section]:
    if incident.cell:
        yield cell_name(incident.cell), _source(incident.cell)
    if reproducer := incident.reproducer:
        lines = printable(reproducer.script).splitlines()
        yield "Shortest script", [*first(lines), one_line(reproducer.note)]
    if incident.kind in ("death", "worker") and incident.history.cells and not incident.proven_fix:
        yield (
            "To try remedies on a separate kernel",
            [f"jupyter kerneldoctor find-fix {incident.id}"],
        )
    yield "Variables", _rescue(incident)
    yield "Python stack, innermost first", python_lines(incident.python_stack)
    native = native_lines(incident.native_stack)
    note = [one_line(incident.native_stack_note)] if incident.native_stack_note else []
    yield "Native stack, innermost first" if native else "No native stack", native + note
    if activity := incident.activity:
        yield from activity_sections(replace(activity, threads=activity.threads[1:]))
    yield "Last stderr", _last(incident.output.stderr)
    yield "Last stdout", _last(incident.output.stdout)
    ending = incident.exit
    facts = {
        "id": incident.id,
        "time": local_time(incident.time),
        "notebook": incident.notebook,
        "kernel": f"{incident.kernel.name} ({incident.kernel.id})",
        "exit": ending.signal or ending.code,
        "worker": incident.worker and incident.worker.command,
        "alike" if incident.worker else "in a row": f"{incident.count} times"
        if incident.count > 1
        else None,
    }
    known = ((name, value) for name, value in facts.items() if value is not None)
    yield "Incident", [f"{name:9} {one_line(str(value))}" for name, value in known]


def _rescue(incident: Incident) -> list[str]:
    if not (rescue := incident.rescue):
        return []
    lines = [f"Restored {rescue.restored_count} of {rescue.count}."] if rescue.restored_at else []
    if rescue.save:
        saved = amount(rescue.saved_count, rescue.saved_size)
        line = f"%restore --from {os.path.basename(rescue.save)}"
        lines.append(
            f"{'Saving' if rescue.saving else 'Saved'}: {saved}. In a kernel, run `{line}`."
        )
    skipped = [f"Skipped {each.name}: {each.reason}" for each in rescue.skipped]
    return first([*lines, *filter(None, [rescue.reason]), *skipped])


def _source(cell: Cell) -> list[str]:
    lines = cell.source.split("\n") if cell.source else []
    start = max((cell.line or 0) - LINES + 3, 0)
    return [
        f"{'>' if number == cell.line else ' '} {number:3}  {printable(line.rstrip())[:200]}"
        for number, line in enumerate(lines[start : start + LINES], start + 1)
    ]


def _last(output: str) -> list[str]:
    return printable(without_raw_bytes(output)).splitlines()[-LINES:]
