"""This module follows the cells of a kernel that has no probe, from its iopub messages."""

import threading
import time
from datetime import datetime
from typing import Any, cast

import zmq
from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.connect import KernelConnectionInfo

from ...containment import contained
from ...serial import Json
from ..concurrency.loop import MonitorLoop
from ..state import events
from ..state.cell_log import Request, Run
from ..state.events import Emit, Event
from .base import Source

_LONGEST_TEXT = 64_000
_MESSAGES_A_TURN = 100
_LAST_MESSAGES = 5000
_LAST_MILLISECONDS = 10


class IopubSource(Source):
    def __init__(
        self, loop: MonitorLoop, context: "zmq.Context[Any]", emit: Emit, connection: Json
    ) -> None:
        self._loop, self._emit = loop, emit
        self._client = BlockingKernelClient(context=context)
        self._client.load_connection_info(cast(KernelConnectionInfo, connection))
        self._client.session.digest_history_size = 0
        self._lock = threading.Lock()  # `catch_up` comes from a thread pool.
        self._socket: zmq.Socket[Any] | None = None
        self._shell: zmq.Socket[Any] | None = None
        self._request: str | None = None
        self._error = ""
        self._is_ready = False

    def start(self) -> None:
        try:
            self._socket = self._client.connect_iopub()
        except zmq.ZMQError:
            return  # Jupyter cannot use that address either, and says so.
        self._loop.when_readable(self._socket.fileno(), self._take_turn)
        self._take_turn()

    def on_event(self, event: Event) -> None:
        if isinstance(event, events.ProbeAttached):
            self.close()
        elif isinstance(event, events.ProbeLost) and self._socket is None:
            self.start()

    def catch_up(self) -> None:
        self._read(_LAST_MESSAGES, _LAST_MILLISECONDS)

    def request_kernel_info(self) -> None:
        if self._socket and not self._shell:
            self._shell = self._client.connect_shell()
            self._client.session.send(self._shell, "kernel_info_request", {})

    def close(self) -> None:
        if self._shell:
            self._shell.close()
            self._shell = None
        with self._lock:
            if self._socket:
                self._loop.ignore(self._socket.fileno())
                self._socket.close()
                self._socket = None

    def _take_turn(self) -> None:
        # ZeroMQ signals only a change, so what is left must be come back for.
        if self._read(_MESSAGES_A_TURN, 0):
            self._loop.post(self._take_turn)

    def _read(self, most: int, milliseconds: int) -> bool:
        """Read up to `most` messages, and return whether there may be more."""
        for _ in range(most):
            with self._lock:
                if not (self._socket and self._socket.poll(milliseconds)):
                    return False
                with contained("reading a kernel's messages"):
                    self._receive(self._socket.recv_multipart())
        return True

    def _receive(self, parts: list[bytes]) -> None:
        session = self._client.session
        try:
            body = session.feed_identities(parts)[1]
            # Before the signature is checked, which takes long for a large picture.
            if session.unpack(body[1])["msg_type"] not in ("status", "execute_input", "error"):
                return
            message = session.deserialize(body)
            content = dict(message["content"])
        except (ValueError, KeyError, TypeError, IndexError):
            return  # Not every kernel keeps to the protocol.
        self._handle(message, content)

    def _handle(self, message: Json, content: Json) -> None:
        parent, state = message["parent_header"] or {}, content.get("execution_state")
        # The kernel's own clock, since its output can reach us before its message does.
        date = message["header"].get("date")
        moment = min(date.timestamp(), time.time()) if isinstance(date, datetime) else time.time()
        if parent.get("msg_type") == "shutdown_request":
            self._emit(events.EndRequested())
        if state != "starting" and not self._is_ready:
            self._is_ready = True
            self._emit(events.Ready())
        if message["msg_type"] == "execute_input":
            code, count = str(content.get("code", "")), content.get("execution_count")
            self._request, self._error = parent.get("msg_id"), ""
            count, cut = count if type(count) is int else None, len(code) > _LONGEST_TEXT
            request = Request(str(self._request), str(parent.get("session", "")))
            run = Run(moment, code[:_LONGEST_TEXT], count, cut=cut, request=request)
            self._emit(events.CellStarted(run))
        elif message["msg_type"] == "error":
            self._error = f"{content.get('ename')}: {content.get('evalue')}"[:_LONGEST_TEXT]
        elif state == "idle" and parent.get("msg_id") == self._request:
            interrupted = self._error.startswith("KeyboardInterrupt")
            self._emit(events.CellFinished(None, moment, self._error, interrupted=interrupted))
