"""Answers `status` and `stack` as a server would, to this user alone."""

import contextlib
import json
import os
import socket
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil
from jupyter_core.paths import secure_write

from ..containment import start_thread
from ..monitor.core import Core
from ..monitor.status import status_json
from ..monitor.watcher import KernelWatcher
from ..serial import Json, to_json
from .notices import NOTICES, notice_of, runtime_folder

_LONGEST_REQUEST = 4096
_REQUEST_SECONDS, _LOOK_SECONDS = 3, 60


@contextlib.contextmanager
def answering(core: Core, kernel: KernelWatcher) -> Iterator[None]:
    notice = notice_of(kernel.state.launch.kernel_id)
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # The watch does without.
            _remove_stale_notices()
            listener, info = _listen(stack)
            notice.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            info |= {"url": "", "pid": os.getpid(), "host": socket.gethostname()}
            stack.callback(notice.unlink, missing_ok=True)
            with secure_write(str(notice)) as file:
                file.write(json.dumps(info))
            listener.listen()
            start_thread(
                "answering for a kernel", lambda: _serve(listener, info["token"], core, kernel)
            )
        yield


def _listen(cleaning: contextlib.ExitStack) -> tuple[socket.socket, Json]:
    token = os.urandom(24).hex()
    if sys.platform == "win32":  # Python has no Unix sockets there.
        listener = socket.create_server(("127.0.0.1", 0))
        return listener, {"token": token, "port": listener.getsockname()[1]}
    from ..monitor.sources.probe import listen_privately

    listener, address = listen_privately()
    cleaning.callback(_remove_socket, address)
    return listener, {"token": token, "sock": address}


def _serve(listener: socket.socket, token: str, core: Core, kernel: KernelWatcher) -> None:
    while True:
        with contextlib.suppress(OSError), listener.accept()[0] as client:
            client.settimeout(_REQUEST_SECONDS)
            request = client.recv(_LONGEST_REQUEST).decode(errors="replace")
            is_users = f"Authorization: token {token}" in request.split("\r\n")
            code, answer = _answer(request, core, kernel) if is_users else (403, {})
            client.sendall(f"HTTP/1.0 {code} \r\n\r\n{json.dumps(answer)}".encode())


def _answer(request: str, core: Core, kernel: KernelWatcher) -> tuple[int, Json]:
    ask, kernel_id = core.services.owner.ask, kernel.state.launch.kernel_id
    if request.startswith("GET /api/kerneldoctor/status "):
        known = ask(kernel.state.status).result(_REQUEST_SECONDS)
        status = status_json(kernel_id, None, known.notebook, known)
        return 200, {"kernels": [status | {"copy": None}]}
    if request.startswith(f"GET /api/kerneldoctor/kernels/{kernel_id}/activity "):
        ask(kernel.emit_gathered).result(_REQUEST_SECONDS)
        _, look = ask(kernel.inquiry.look).result(_REQUEST_SECONDS).result(_LOOK_SECONDS)
        return 200, to_json(look.activity)
    return 409, {"message": core.services.copies.refusal}


def _remove_stale_notices() -> None:
    """Of watchers that were killed."""
    for path in runtime_folder().glob(NOTICES):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            info = json.loads(path.read_bytes())
            if info["host"] == socket.gethostname() and not psutil.pid_exists(info["pid"]):
                path.unlink()
                _remove_socket(info["sock"])


def _remove_socket(address: str) -> None:
    with contextlib.suppress(OSError):
        if (path := Path(address)).is_socket():
            path.unlink()
            path.parent.rmdir()
