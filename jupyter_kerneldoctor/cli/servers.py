"""Finds this user's running Jupyter servers and talks to them.

jupyter_server's own `list_running_servers` takes most of a second to import, and deletes files.
"""

import contextlib
import http.client
import json
import os
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from ..serial import Json
from ..standalone.notices import NOTICES, runtime_folder
from .terminal import CommandError

_PATIENCE_SECONDS = 3
_LARGEST_ANSWER = 64 << 20
_OFF = "Install jupyter-kerneldoctor beside this server, or enable it, and restart the server."


def running_servers() -> list[Json]:
    """Each server has url, pid, root_dir, extension (on, off or unknown), problem and kernels.
    The watcher of a kernel that has no server is among them, with an empty url."""
    return [server for _, server in _ask_all()]


def server_with_kernel(kernel_id: str) -> Json | None:
    return next((info for info, kernel in running_kernels() if kernel["id"] == kernel_id), None)


def running_kernels() -> list[tuple[Json, Json]]:
    """Return each kernel with its server, as `ask` takes it."""
    # By id, so that a kernel's own watcher wins over the server that launched it.
    found = {each["id"]: (info, each) for info, server in _ask_all() for each in server["kernels"]}
    return list(found.values())


def ask_any(route: str) -> Json | None:
    """Return the first good answer that one of the running servers gives."""
    for info, server in _ask_all():
        if server["extension"] == "on" and server["url"]:
            with contextlib.suppress(CommandError):
                return ask(info, "GET", route)
    return None


def ask(info: Json, method: str, route: str, request: Json | None = None) -> Json:
    """Return the server's answer, however long its work takes."""
    try:
        status, body = _request(info, method, route, None, json.dumps(request) if request else None)
        answer = dict(json.loads(body))
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise CommandError(f"the server did not answer: {error}") from None
    if status != 200:
        raise CommandError(answer.get("message") or f"the server answered {status}.")
    return answer


def _ask_all() -> list[tuple[Json, Json]]:
    files = [
        file
        for name in ("jpserver-*.json", NOTICES)
        for file in sorted(runtime_folder().glob(name))
    ]
    found = list(filter(None, map(_read, files)))
    with ThreadPoolExecutor(16) as pool:
        answers = zip(found, pool.map(_ask, found), strict=True)
        return [(info, server) for info, server in answers if server]


def _read(path: Path) -> Json | None:
    try:
        info = dict(json.loads(path.read_bytes()))
        # A killed server leaves its file, and its pid may have gone to a later process.
        is_current = psutil.Process(info["pid"]).create_time() < path.stat().st_mtime + 60
        return info if is_current and isinstance(info["url"], str) else None
    except (OSError, ValueError, TypeError, KeyError, psutil.Error):
        return None


def _ask(info: Json) -> Json | None:
    server = {name: info.get(name) for name in ("url", "pid", "root_dir")}
    server |= {"extension": "unknown", "problem": None, "kernels": []}
    try:
        status, body = _request(info, "GET", "api/kerneldoctor/status", _PATIENCE_SECONDS)
        if status == 200:
            return server | {"extension": "on", "kernels": list(json.loads(body)["kernels"])}
    except (ConnectionRefusedError, FileNotFoundError):
        return None
    except (OSError, ValueError, KeyError, TypeError, http.client.HTTPException) as error:
        return server | {"problem": f"It did not answer: {error}"}
    if status == 404:
        return server | {"extension": "off", "problem": _OFF}
    return server | {"problem": f"It answered {status}; it may need a password instead of a token."}


def _request(
    info: Json, method: str, route: str, seconds: float | None, body: str | None = None
) -> tuple[int, bytes]:
    """Connect directly, so that the token never passes through a proxy."""
    url = urlsplit(info["url"])
    host, port = url.hostname or "127.0.0.1", info.get("port") or url.port
    if host in ("0.0.0.0", "::"):
        host = "localhost"
    connection = http.client.HTTPConnection(host, port, timeout=seconds)
    if info.get("sock"):
        connection = http.client.HTTPConnection("localhost")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(seconds)
        connection.sock.connect(info["sock"])
    elif url.scheme == "https":
        context = ssl.create_default_context()
        if host in ("localhost", "127.0.0.1", "::1", socket.gethostname().lower()):
            # This user's own server on this machine, whose certificate is for its public name.
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection(host, port, timeout=seconds, context=context)
    token = info.get("token") or os.environ.get("JUPYTERHUB_API_TOKEN")
    try:
        headers = {"Authorization": f"token {token}"} if token else {}
        connection.request(method, f"{info.get('base_url', '/')}{route}", body, headers)
        response = connection.getresponse()
        return response.status, response.read(_LARGEST_ANSWER)
    finally:
        connection.close()
