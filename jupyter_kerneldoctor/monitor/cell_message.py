"""This module shows why a kernel died, as an error in the cell that was running. Clients try the
kernel's iopub address again every 0.1 to 0.2 s, so we listen there for a moment. No reply is sent,
so each client still learns of the death in its own way."""

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import TYPE_CHECKING, Any

from ..containment import start_thread
from ..diagnosis.parsing.terminal_text import one_line
from ..incidents.manager import IncidentHandle
from ..incidents.report.text import ERROR_NAME, format_for_cell
from ..serial import Json
from .filing.incident_filer import FiledDeath
from .state.cell_log import Request

if TYPE_CHECKING:
    import zmq

_RECONNECT_SECONDS = 0.25
_FIRST_CLIENT_SECONDS = 1  # On a busy machine it comes late.
_READING_SECONDS = 0.1  # for a client to take the message, before it hears of the death
_LISTEN_SECONDS = 2
_SAVE_SECONDS = 1
_TURN_MILLISECONDS, _LINGER_MILLISECONDS = 5, 50
_MOST_CLIENTS = 100


class CellMessage:
    def __init__(
        self, completed: "Future[None]", saved: "Future[None]", verdict_seconds: float
    ) -> None:
        """The message waits for `completed`, until `verdict_seconds` after the kernel's exit. It
        waits a moment for `saved` too, to say how the variables come back."""
        self._completed, self._saved, self._verdict_seconds = completed, saved, verdict_seconds
        self._exited_at: float | None = None
        self.was_heard: Future[None] = Future()  # or never will be
        self._is_stopped, self._speaking = threading.Event(), threading.Lock()

    def on_exited(self) -> None:
        self._exited_at = time.monotonic()

    def seconds_to_verdict(self) -> float:
        """Return how much longer the message waits for the complete verdict. It may be negative."""
        now = time.monotonic()
        return (self._exited_at or now) + self._verdict_seconds - now

    def stop(self) -> bool:
        """Stop sending, and return whether the port is free for good. Any thread may call this."""
        self._is_stopped.set()
        return not self._speaking.locked()

    def send(
        self, filed: FiledDeath | None, requests: Sequence[Request], connection: Json | None
    ) -> None:
        if not (filed and requests and connection):
            return self.was_heard.set_result(None)
        start_thread("telling a cell why", lambda: self._tell(connection, filed.handle, requests))

    def _tell(self, connection: Json, handle: IncidentHandle, requests: Sequence[Request]) -> None:
        try:
            patience = self.seconds_to_verdict()
            messages = _Messages(connection)
            wait([self._completed], max(patience, 0))
            wait([self._completed, self._saved], _SAVE_SECONDS, FIRST_COMPLETED)
            frames = [messages.error(handle, request) for request in requests]
            with self._speaking, self._listening(connection) as socket:
                if socket:
                    self._serve(socket, frames)
        finally:
            self._note_heard()

    @contextlib.contextmanager
    def _listening(self, connection: Json) -> Iterator["zmq.Socket[Any] | None"]:
        import zmq

        with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
            socket.linger = _LINGER_MILLISECONDS
            socket.setsockopt(zmq.XPUB_MANUAL, 1)
            if connection.get("curve_secretkey"):
                socket.curve_secretkey = connection["curve_secretkey"].encode()
                socket.curve_server = True
            transport, is_bound = connection.get("transport", "tcp"), False
            joint = ":" if transport == "tcp" else "-"
            address = f"{transport}://{connection.get('ip')}{joint}{connection['iopub_port']}"
            # A forked worker of the kernel's can keep the port.
            deadline = time.monotonic() + _RECONNECT_SECONDS
            while not (is_bound or self._is_stopped.is_set()) and time.monotonic() < deadline:
                try:
                    is_bound = bool(socket.bind(address))
                except zmq.ZMQError:
                    self._is_stopped.wait(_TURN_MILLISECONDS / 1000)
            yield socket if is_bound else None

    def _serve(self, socket: "zmq.Socket[Any]", messages: list[list[bytes]]) -> None:
        """Give each client a topic of its own, so that it gets each message exactly once."""
        import zmq

        began, clients = time.monotonic(), 0
        heard_at = began + _RECONNECT_SECONDS
        while not self._is_stopped.is_set() and time.monotonic() < began + _LISTEN_SECONDS:
            has_news = socket.poll(_TURN_MILLISECONDS)
            if has_news and socket.recv().startswith(b"\x01") and clients < _MOST_CLIENTS:
                clients += 1
                topic = b"kernel.%d.error" % clients
                socket.setsockopt(zmq.SUBSCRIBE, topic)
                for frames in messages:
                    socket.send_multipart([topic, *frames])
                heard_at = max(heard_at, time.monotonic() + _READING_SECONDS)
            if time.monotonic() > (heard_at if clients else began + _FIRST_CLIENT_SECONDS):
                self._note_heard()

    def _note_heard(self) -> None:
        if not self.was_heard.done():
            self.was_heard.set_result(None)


class _Messages:
    def __init__(self, connection: Json) -> None:
        from jupyter_client.session import Session  # Slow, for a watcher with no server.

        key, scheme = connection.get("key", ""), connection.get("signature_scheme", "hmac-sha256")
        self._session = Session(
            key=key.encode() if isinstance(key, str) else key, signature_scheme=scheme
        )

    def error(self, handle: IncidentHandle, request: Request) -> list[bytes]:
        lines, summary = format_for_cell(handle.incident), handle.incident.diagnosis.summary
        parent = self._session.msg_header("execute_request") | request._asdict()
        content = {"ename": ERROR_NAME, "evalue": one_line(summary), "traceback": lines}
        message = self._session.msg("error", content, parent)
        return self._session.serialize(message)
