"""This module rewords a memory warning once its cell or its kernel has ended."""

from ..serial import Json
from .manager import IncidentManager


def outlive_warnings(incidents: IncidentManager, kernel_id: str, has_kernel_ended: bool) -> None:
    """This uses the disk."""
    for listed in incidents.store.list(kernel_id=kernel_id, kind="warning"):
        stored = None if listed.get("kernel_ended") else incidents.store.get(listed["id"])
        if stored:
            changes = {
                "diagnosis": _in_the_past(stored["diagnosis"]),
                "kernel_ended": has_kernel_ended,
            }
            if any(stored.get(name) != value for name, value in changes.items()):
                incidents.update(stored["id"], changes)


def _in_the_past(diagnosis: Json) -> Json:
    return diagnosis | {
        "summary": diagnosis["summary"].replace("Memory is running", "Memory was running"),
        "fixes": [each for each in diagnosis["fixes"] if not each["text"].startswith("Interrupt")],
    }
