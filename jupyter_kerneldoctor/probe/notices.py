"""This module shows the monitor's words in a cell. They go straight to the client, so the cell's
own streams, and whatever captures them, never see them."""

from __future__ import annotations

import contextlib
import json
from typing import Any


def show_notice(kernel: Any, descriptor: int) -> None:
    with open(descriptor, "rb") as pipe, contextlib.suppress(ValueError):  # It did not fit.
        post_notice(kernel, json.load(pipe))


def post_notice(kernel: Any, notice: dict[str, Any]) -> None:
    # On ipykernel's own thread, since it would keep a socket for ours and list it as a thread.
    kernel.iopub_thread.io_loop.add_callback(_publish, kernel, notice)


def _publish(kernel: Any, notice: dict[str, Any]) -> None:
    parent = kernel.session.msg_header("execute_request")
    parent.update(msg_id=notice["msg_id"], session=notice["session"])
    content = {
        "data": {"text/plain": notice["text"]},
        "metadata": {},
        "transient": {"display_id": f"kerneldoctor-{notice['id']}"},
    }
    kind = "display_data" if notice["is_new"] else "update_display_data"
    kernel.session.send(kernel.iopub_socket, kind, content, parent=parent)
