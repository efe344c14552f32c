"""These handlers serve the main routes under api/kerneldoctor/."""

import asyncio
import contextlib
import functools
import json
import subprocess
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, TypeVar, get_args

from jupyter_client.manager import KernelManager
from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from tornado import web

from ..incidents import rescue_reasons
from ..incidents.store.incidents import keeps_variables, parse_time
from ..incidents.store.saves import RescueError
from ..model import Kind
from ..monitor.concurrency.thread_pool import Overloaded, ThreadPool
from ..monitor.kernel_monitor import KernelMonitor
from ..serial import Json, parse_body
from ..system.child_process import python_command
from ..version import __version__
from .kernels import ServerKernels
from .trials import LatestTrials

DEFAULT_PAGE, LARGEST_PAGE = 50, 1000
LARGEST_EXPLAIN = 10 << 20
LONGEST_PATH = 4096
_FOLDER_SECONDS, _JOB_SECONDS = 10, 120
T = TypeVar("T")


class Refusal(web.HTTPError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(status)  # Tornado would log a message, and ours may quote a kernel.
        self.message = message


@contextlib.contextmanager
def refusing_overload() -> Iterator[None]:
    try:
        yield
    except Overloaded:
        raise Refusal(503, "Too many requests are waiting. Try again in a moment.") from None


class Handler(APIHandler):
    auth_resource = "kerneldoctor"
    # An open sidebar must not keep a hub from culling an idle server.
    _track_activity = False

    def initialize(
        self,
        kernels: ServerKernels,
        reading: ThreadPool,
        computing: ThreadPool,
        monitor: KernelMonitor,
        latest_trials: LatestTrials,
    ) -> None:
        self.monitor, self.incidents, self.kernels = monitor, monitor.incidents, kernels
        self._reading, self._computing, self.latest_trials = reading, computing, latest_trials

    async def on_disk(self, work: Callable[[], T]) -> T:
        try:
            answer = asyncio.wrap_future(self._reading.submit(work))
            return await asyncio.wait_for(answer, _FOLDER_SECONDS)
        except (asyncio.TimeoutError, Overloaded):
            raise Refusal(503, "The folder that holds the incidents does not answer.") from None
        except RescueError as reason:
            raise Refusal(409, str(reason)) from None

    async def in_child_process(self, job: str, request: bytes) -> Any:
        """Return the answer of one of the jobs in text_jobs.py, or raise its refusal."""
        command = [*python_command(f"{__package__}.text_jobs"), job]

        def run() -> "subprocess.CompletedProcess[bytes]":
            return subprocess.run(
                command,
                input=request,
                capture_output=True,
                timeout=_JOB_SECONDS,
                start_new_session=True,  # Ctrl-C in the server's terminal only asks a question.
            )

        try:
            with refusing_overload():
                child = await asyncio.wrap_future(self._computing.submit(run))
        except subprocess.TimeoutExpired:
            raise Refusal(503, f"The answer took more than {_JOB_SECONDS} s.") from None
        except OSError as error:
            raise Refusal(503, f"The server cannot start a process: {error.strerror}.") from None
        if child.returncode:
            errors = child.stderr[-4000:].decode(errors="replace")
            raise RuntimeError(f"The job {job} ended with {child.returncode}: {errors}")
        status, answer = json.loads(child.stdout.splitlines()[-1])
        if status != 200:
            raise Refusal(status, answer)
        return answer

    def manager(self, kernel_id: str) -> KernelManager:
        if kernel_id not in self.kernel_manager:
            raise Refusal(404, f"There is no kernel {kernel_id[:100]!r}.")
        manager: KernelManager = self.kernel_manager.get_kernel(kernel_id)
        return manager

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        error = kwargs.get("exc_info", (None, None))[1]
        if isinstance(error, Refusal):
            self.reply({"message": error.message, "reason": None})
        else:
            super().write_error(status_code, **kwargs)

    def reply(self, value: object) -> None:
        self.finish(json.dumps(value))

    def reply_text(self, text: str, media_type: str) -> None:
        body = text.encode(errors="backslashreplace")
        self.finish(body, set_content_type=f"{media_type}; charset=utf-8")

    def body(self, *fields: str) -> Json:
        try:
            return parse_body(self.request.body, *fields)
        except ValueError as error:
            raise Refusal(400, str(error)) from None

    async def incident(self, incident_id: str) -> Json:
        if found := await self.on_disk(lambda: self.incidents.store.get(incident_id)):
            return found
        raise Refusal(404, f"There is no incident {incident_id[:100]!r}.")


class StatusHandler(Handler):
    @web.authenticated
    @authorized
    async def get(self) -> None:
        await self.kernels.refresh()
        kernels, guard = await self.kernels.status(), self.kernels.has_memory_guard
        status = {"version": __version__, "kernels": kernels, "memory_guard": guard}
        self.reply(status | {"trials": self.latest_trials.under_way()})


class IncidentsHandler(Handler):
    @web.authenticated
    @authorized
    async def get(self) -> None:
        kind, limit = self._query("kind"), self._query("limit") or str(DEFAULT_PAGE)
        if kind not in (None, *get_args(Kind)):
            raise Refusal(400, f"kind must be one of {', '.join(get_args(Kind))}.")
        if not (limit.isdecimal() and len(limit) < 9 and 1 <= int(limit) <= LARGEST_PAGE):
            raise Refusal(400, f"limit must be a whole number from 1 to {LARGEST_PAGE}.")
        listing = functools.partial(
            self.incidents.store.list,
            kernel_id=self._query("kernel_id"),
            notebook=self._query("notebook"),
            kind=kind,
            before=await self._before(),
            limit=int(limit),
        )
        self.reply({"incidents": await self.on_disk(listing)})

    def _query(self, name: str) -> str | None:
        return self.get_query_argument(name, "", strip=False) or None

    async def _before(self) -> tuple[datetime, str] | None:
        if not (before := self._query("before")):
            return None
        if incident := await self.on_disk(lambda: self.incidents.store.get(before)):
            return parse_time(incident["time"]), before
        try:
            return parse_time(before), ""
        except ValueError:
            raise Refusal(400, "before must be an incident's id or an ISO 8601 time.") from None


class IncidentHandler(Handler):
    @web.authenticated
    @authorized
    async def get(self, incident_id: str) -> None:
        self.reply(await self.incident(incident_id))

    @web.authenticated
    @authorized
    async def patch(self, incident_id: str) -> None:
        await self.incident(incident_id)
        changes = self.body("seen", "notebook", "in_console")
        for name in changes.keys() - {"notebook"} if changes else ["seen"]:
            if not isinstance(changes.get(name), bool):
                raise Refusal(400, f"{name} must be true or false.")
        path = changes.get("notebook", "unchanged")
        if not (isinstance(path, str) and 0 < len(path) <= LONGEST_PATH):
            raise Refusal(400, f"notebook must be a path of at most {LONGEST_PATH} characters.")
        await self.on_disk(lambda: self.incidents.update(incident_id, changes))
        self.reply(await self.incident(incident_id))

    @web.authenticated
    @authorized
    async def delete(self, incident_id: str) -> None:
        incident = await self.incident(incident_id)
        may_discard = self.get_query_argument("discard_variables", "false")
        if may_discard not in ("true", "false"):
            raise Refusal(400, "discard_variables must be true or false.")
        if may_discard == "false" and keeps_variables(incident):
            raise Refusal(409, rescue_reasons.DELETE_WOULD_DISCARD)
        if may_discard == "true":
            await self.on_disk(lambda: self.monitor.saves.discard_with(incident))
        try:
            await self.on_disk(lambda: self.incidents.delete(incident))
        except OSError as error:
            raise Refusal(409, f"The incident cannot be deleted: {error.strerror}.") from None
        self.reply(incident)


class ReportHandler(Handler):
    @web.authenticated
    @authorized
    async def get(self, incident_id: str) -> None:
        keep_strings = self.get_query_argument("keep_strings", "false")
        if keep_strings not in ("true", "false"):
            raise Refusal(400, "keep_strings must be true or false.")
        incident = await self.incident(incident_id)
        request = {"incident": incident, "keep_strings": keep_strings == "true"}
        report = await self.in_child_process("report", json.dumps(request).encode())
        self.reply_text(report, "text/markdown")


class ScriptHandler(Handler):
    @web.authenticated
    @authorized
    async def get(self, incident_id: str) -> None:
        request = json.dumps(await self.incident(incident_id)).encode()
        self.reply_text(await self.in_child_process("script", request), "text/x-python")


class ExplainHandler(Handler):
    @web.authenticated
    @authorized
    async def post(self) -> None:
        if len(self.request.body) > LARGEST_EXPLAIN:
            raise Refusal(
                413,
                f"The request is larger than {LARGEST_EXPLAIN >> 20} MB. Send the end of the log, "
                "or give the file to `jupyter kerneldoctor explain`.",
            )
        self.reply(await self.in_child_process("explain", self.request.body))


class UnknownRouteHandler(Handler):
    @web.authenticated
    @authorized
    async def get(self, route: str) -> None:
        raise Refusal(404, f"There is no route {route[:100]!r}: try status, incidents or explain.")

    post = put = patch = delete = get


ROUTES: dict[str, type[Handler]] = {
    "status/?": StatusHandler,
    "incidents/?": IncidentsHandler,
    "incidents/([^/]+)": IncidentHandler,
    "incidents/([^/]+)/report": ReportHandler,
    "incidents/([^/]+)/script": ScriptHandler,
    "explain": ExplainHandler,
    "(.*)": UnknownRouteHandler,
}
