"""Two other extensions run cells from inside the server: jupyter-server-documents and
jupyter-server-nbmodel. Each waits for ever for the reply of a kernel that has ended, and so runs
no later cell. This module ends that wait, through parts of theirs that are not public."""

import asyncio
import contextlib
import importlib
from typing import Any

from jupyter_server.serverapp import ServerApp

from ..containment import contained

_CANCEL_SECONDS = 3


async def release_after_restart(server: ServerApp, kernel_id: str) -> None:
    with contained("letting jupyter-server-nbmodel run cells again"):
        for app in server.extension_manager.extension_apps.get("jupyter_server_nbmodel", ()):
            await _release_nbmodel(app._Extension__execution_stack, kernel_id)
    with contained("letting jupyter-server-documents run cells again"):
        rooms = server.web_app.settings.get("yroom_manager")
        for room in rooms.list_document_rooms() if rooms else ():
            if _is_stranded(room, kernel_id):
                await _reconnect(room)


async def _reconnect(room: Any) -> None:
    """The room has a callback for this, which Jupyter's restarter never awaits. That callback would
    also forget the page's last request, which the page's next one waits for."""
    manager, known_requests = room._kernel_manager, dict(room._enqueued_events)
    await room.disconnect_kernel()
    room._enqueued_events.update(known_requests)
    await room.connect_kernel(manager)


def _is_stranded(room: Any, kernel_id: str) -> bool:
    """A kernel that dies in its first seconds is restarted on other ports."""
    manager = getattr(room, "_kernel_manager", None)
    if not (manager and manager.kernel_id == kernel_id and room._execution_queue):
        return False
    has_moved = room._kernel_client.shell_port != manager.shell_port
    return bool(has_moved or room._execution_queue._unfinished_tasks)


async def _release_nbmodel(stack: Any, kernel_id: str) -> None:
    """A cancelled request would lose its outputs, and with them the reason for the death."""
    waiting = stack.pending(kernel_id)
    with contextlib.suppress(asyncio.CancelledError):  # It raises its worker's own.
        await stack.cancel(kernel_id, _CANCEL_SECONDS)
    for request in waiting:
        result = {"status": "error", "execution_count": None, "outputs": request["outputs"]}
        stack._ExecutionStack__execution_results[kernel_id][request["request_id"]] = result
    metadata = dict(stack._ExecutionStack__execution_metadata.get(kernel_id, {}))
    find_cell = importlib.import_module("jupyter_server_nbmodel.actions")._get_ycell
    for request in waiting:
        documents, about = stack._ExecutionStack__ydoc, metadata.get(request["request_id"])
        if documents and about and (cell := await find_cell(documents, about)) is not None:
            cell["execution_state"] = "idle"
            cell["metadata"].pop("jupyter_server_nbmodel", None)
