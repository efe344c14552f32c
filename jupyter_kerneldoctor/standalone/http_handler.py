"""A standalone kernel's watcher answers the routes that `status`, `stack` and `restore` use."""

import hmac
import json
import re
import socket
from http.server import BaseHTTPRequestHandler

from ..incidents.store.saves import RescueError
from ..monitor.kernel_monitor import KernelMonitor
from ..monitor.rescue.restoring import read_wanted
from ..monitor.state.status_json import status_json
from ..serial import Json, to_json

_REQUEST_SECONDS, _SAMPLE_SECONDS = 3, 60
_LARGEST_BODY = 1 << 20


class RequestHandler(BaseHTTPRequestHandler):
    """Making a handler reads one request from `client` and answers it."""

    timeout = _REQUEST_SECONDS

    def __init__(
        self, client: socket.socket, token: str, monitor: KernelMonitor, kernel_id: str
    ) -> None:
        self._token, self._monitor, self._kernel_id = token, monitor, kernel_id
        super().__init__(client, ("", 0), None)  # type: ignore[arg-type]

    def do_GET(self) -> None:
        given = self.headers.get("Authorization", "").encode(errors="replace")
        is_users = hmac.compare_digest(given, f"token {self._token}".encode())
        code, answer = self._answer() if is_users else (403, {})
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_DELETE = do_GET

    def log_message(self, format: str, *arguments: object) -> None:
        """Nothing is logged, because this process's stderr is the kernel's."""

    def _answer(self) -> tuple[int, Json]:
        monitor, kernel_id, route = self._monitor, self._kernel_id, f"{self.command} {self.path}"
        if route == "GET /api/kerneldoctor/status":
            known = monitor.statuses().result(_REQUEST_SECONDS)[kernel_id]
            status = status_json(kernel_id, None, known.notebook, known)
            return 200, {"kernels": [status | {"copy": monitor.rescuer.status_of(kernel_id)}]}
        if route == f"GET /api/kerneldoctor/kernels/{kernel_id}/activity":
            if not (sampling := monitor.sample_activity(kernel_id).result(_REQUEST_SECONDS)):
                return 409, {"message": "This kernel has no living process on this machine."}
            return 200, to_json(sampling.result(_SAMPLE_SECONDS)[1].activity)
        if match := re.fullmatch(r"POST /api/kerneldoctor/incidents/([\w-]+)/restore", route):
            return self._restore(match[1])
        return 404, {"message": "There is no such route."}

    def _restore(self, incident_id: str) -> tuple[int, Json]:
        monitor = self._monitor
        try:
            length = min(int(self.headers.get("Content-Length", 0)), _LARGEST_BODY)
            wanted, _ = read_wanted(self.rfile.read(length))
            return 200, monitor.rescuer.restore(
                monitor.saves.find(incident_id), self._kernel_id, wanted
            )
        except (RescueError, ValueError) as reason:
            return 409, {"message": str(reason)}
