"""This module builds a kernel's entry in the answer to `status`."""

from ...serial import Json
from .snapshot import Status

_STATES = {"executing": "busy", "idle": "idle", "startup": "starting"}
_MEMORY_FIELDS = ("used", "limit", "limit_source", "limit_used", "gpu_used", "gpu_limit")


def status_json(
    kernel_id: str, name: str | None, notebook: str | None, known: Status | None
) -> Json:
    status: Json = {
        "id": kernel_id,
        "name": name,
        "notebook": notebook,
        "pid": None,
        "watch": "none",
        "watch_reason": None,
        "state": None,
        "idle_seconds": None,
        "cell": None,
        "saving": None,
        "memory": dict.fromkeys(_MEMORY_FIELDS),
    }
    if known is None:
        return status
    status |= {"watch": known.watch, "watch_reason": known.watch_reason}
    if known.ended:
        return status | {"state": "dead"}
    status |= {"pid": known.kernel.pid, "state": _STATES[known.phase]}
    status["idle_seconds"] = known.idle_seconds
    status["saving"], latest = known.saving, known.memory
    if run := known.running:
        growth = None
        if latest and run.memory_before and latest.time >= run.start:
            growth = latest.usage.total - run.memory_before
        status["cell"] = {
            "id": run.id,
            "execution_count": run.execution_count,
            "growth": growth,
        }
    if latest:
        status["memory"] = {
            "used": latest.usage.total,
            "limit": latest.limit.size,
            "limit_source": latest.limit.source,
            "limit_used": latest.limit.used,
            "gpu_used": latest.gpu[0],
            "gpu_limit": latest.gpu[1],
        }
    return status
