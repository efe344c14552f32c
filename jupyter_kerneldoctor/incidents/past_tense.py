"""An incident of a living kernel speaks in the present. This module rewords it, and takes away the
advice that is now of no use, once its cell or its kernel has ended. Its calls use the disk."""

import re
from collections.abc import Collection

from ..serial import Json
from .manager import IncidentManager

KINDS_OF_LIVING = ("warning", "worker", "hang")
_IN_THE_PAST = {
    r"Memory is running": "Memory was running",
    r"The cell will (?:probably )?wait for ever": "The cell was left waiting",
    r"The kernel is stuck": "The kernel was stuck",
    r"The cell seems stuck": "The cell seemed stuck",
}
_FOR_A_RUNNING_CELL = ("Interrupt", "To end the wait now", "To stop it now", "Restart the kernel: ")
_IS_ALIVE = " The kernel is alive, and has its variables."


def after_cell(incidents: IncidentManager, kernel_id: str, running: Collection[int | None]) -> None:
    """`running` holds the execution counts of the cells that still run."""
    for stored in _of_living(incidents, kernel_id):
        cell, hang = stored.get("cell"), stored.get("hang")
        still_runs = cell and cell.get("execution_count") in running
        if not (hang["state"] == "stuck" if hang else still_runs):
            _change(incidents, stored, {"diagnosis": _in_the_past(stored["diagnosis"])})


def after_kernel(incidents: IncidentManager, kernel_id: str) -> None:
    for stored in _of_living(incidents, kernel_id):
        diagnosis = _in_the_past(stored["diagnosis"])
        diagnosis["explanation"] = diagnosis["explanation"].replace(_IS_ALIVE, "")
        changes = {"diagnosis": diagnosis, "kernel_ended": True}
        if (stored.get("hang") or {}).get("state") == "stuck":  # Its server was killed.
            changes["hang"] = {"state": "ended", "seconds": None}
        _change(incidents, stored, changes)


def after_restored_kernel(incidents: IncidentManager, life_id: str) -> None:
    """The variables that were restored into a kernel have ended with it."""
    for listed in incidents.store.list():
        is_of_life = (listed.get("rescue") or {}).get("restored_into") == life_id
        if stored := is_of_life and incidents.store.get(listed["id"]):
            incidents.update(stored["id"], {"rescue": stored["rescue"] | {"restored_into": None}})


def _of_living(incidents: IncidentManager, kernel_id: str) -> list[Json]:
    found = (
        incidents.store.get(listed["id"])
        for listed in incidents.store.list(kernel_id=kernel_id)
        if listed["kind"] in KINDS_OF_LIVING and not listed.get("kernel_ended")
    )
    return list(filter(None, found))


def _change(incidents: IncidentManager, stored: Json, changes: Json) -> None:
    if any(stored.get(name) != value for name, value in changes.items()):
        incidents.update(stored["id"], changes)


def _in_the_past(diagnosis: Json) -> Json:
    summary = diagnosis["summary"]
    for present, past in _IN_THE_PAST.items():
        summary = re.sub(present, past, summary)
    fixes = [fix for fix in diagnosis["fixes"] if not fix["text"].startswith(_FOR_A_RUNNING_CELL)]
    return diagnosis | {"summary": summary, "fixes": fixes}
