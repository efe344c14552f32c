"""VS Code has no sidebar of ours, so this module shows a dead worker, a hang or a memory warning in
the cell that is running there. Other clients get nothing, since their output may be a job's result.
"""

import json
import os
import re

from ..incidents.manager import Action
from ..incidents.report.text import format_notice
from ..model import Incident
from ..probe.protocol import ASK_TO_SHOW
from ..serial import Json, from_json
from .sources.base import Source
from .state.cell_log import Request
from .state.kernel_state import KernelState

VS_CODE_CELL = re.compile(r"vscode-notebook-cell:(?://[^/]*)?([^#]+)#")
_MOST_SHOWN = 20
_LONGEST_NOTICE = 2000
_PIPE_BYTES = 4096  # The smallest pipe takes this much without waiting.


class CellNotices:
    def __init__(self, is_enabled: bool, state: KernelState, sources: Source) -> None:
        self._is_enabled, self._state, self._sources = is_enabled, state, sources
        self._shown: dict[str, tuple[Request, str]] = {}  # by incident

    def on_change(self, action: Action, stored: Json) -> None:
        shown = self._shown.get(stored["id"])
        request = shown[0] if shown else action == "created" and self._request_of(stored)
        if not request or action == "deleted" or self._state.is_dying:
            return
        text = "\n".join(format_notice(from_json(Incident, stored)))[:_LONGEST_NOTICE]
        if shown != (request, text):
            self._shown[stored["id"]] = request, text
            self._send({"id": stored["id"], "text": text, "is_new": not shown, **request._asdict()})
        if len(self._shown) > _MOST_SHOWN:
            del self._shown[next(iter(self._shown))]

    def _request_of(self, stored: Json) -> Request | None:
        cell_id = (stored.get("cell") or {}).get("id")
        if not (self._is_enabled and cell_id and VS_CODE_CELL.match(cell_id)):
            return None
        runs = reversed(self._state.cells.runs())
        return next((run.request for run in runs if run.id == cell_id), None)

    def _send(self, notice: Json) -> None:
        outlet, inlet = os.pipe()
        with open(outlet, "rb"):
            with open(inlet, "wb") as pipe:
                pipe.write(json.dumps(notice).encode()[:_PIPE_BYTES])
            self._sources.ask_probe(ASK_TO_SHOW, [outlet])
