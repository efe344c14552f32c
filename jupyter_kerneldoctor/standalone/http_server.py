"""This module answers `status` and `stack` as a server would, to this user alone."""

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
from ..monitor.kernel_monitor import KernelMonitor
from ..serial import Json
from .notices import NOTICES, notice_of, runtime_folder


@contextlib.contextmanager
def serving_http(monitor: KernelMonitor, kernel_id: str) -> Iterator[None]:
    notice = notice_of(kernel_id)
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
                "answering for a kernel",
                lambda: _serve(listener, info["token"], monitor, kernel_id),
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


def _serve(listener: socket.socket, token: str, monitor: KernelMonitor, kernel_id: str) -> None:
    while True:
        with contextlib.suppress(OSError), listener.accept()[0] as client:
            # Most watchers are never asked, and `http.server` brings OpenSSL and `email` with it.
            from .http_handler import RequestHandler

            RequestHandler(client, token, monitor, kernel_id)


def _remove_stale_notices() -> None:
    """Remove the notices and sockets of watchers that were killed."""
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
