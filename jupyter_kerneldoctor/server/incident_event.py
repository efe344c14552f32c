"""This Jupyter event announces a changed incident. Its summary can quote a line of output."""

import jupyter_events
from packaging.version import Version

from ..incidents.manager import Action
from ..serial import Json

SCHEMA_ID = "https://events.jupyter.org/kerneldoctor/incident/v1"
_FIELDS = {
    "action": "created, updated or deleted.",
    "id": "The incident's id.",
    "kind": "death, worker, hang, shutdown, warning or error.",
    "kernel_id": "The kernel that it concerns.",
    "summary": "The diagnosis in one sentence.",
}
SCHEMA = {
    "$id": SCHEMA_ID,
    # Older releases refuse a string, and newer ones warn about a number.
    "version": "1" if Version(jupyter_events.__version__) >= Version("0.11") else 1,
    "title": "Kernel incident",
    "description": "An incident was stored, changed or deleted. Read the rest from the REST API.",
    "personal-data": True,
    "type": "object",
    "required": list(_FIELDS),
    "properties": {name: {"type": "string", "description": text} for name, text in _FIELDS.items()},
}


def event_for(action: Action, incident: Json) -> Json:
    return {
        "action": action,
        "id": incident["id"],
        "kind": incident["kind"],
        "kernel_id": incident["kernel"]["id"],
        "summary": incident["diagnosis"]["summary"],
    }
