"""Real servers and real kernels, driven the way a browser drives them."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import requests
import websocket

TOKEN = "test-token"
PATIENCE = float(os.environ.get("KERNELDOCTOR_TEST_PATIENCE", 60))
KERNEL_PYTHON = os.environ.get("KERNELDOCTOR_TEST_KERNEL", sys.executable)
OWN_FAILURE = "kerneldoctor failed"
OTHER_EXTENSIONS = ("jupyterlab", "notebook", "jupyter_lsp", "jupyter_resource_usage")
SEGFAULT = "import ctypes\nctypes.string_at(0)"
COMMAND = [sys.executable, "-m", "jupyter", "kerneldoctor"]
if sys.platform == "win32":
    COMMAND = [sys.executable, "-m", "jupyter_kerneldoctor"]
    # There ctypes turns a fault inside a call into an exception.
    SEGFAULT = "import ctypes\nctypes.c_int.from_address(8).value"
    del websocket._socket.DEFAULT_SOCKET_OPTION[1:]  # Wine cannot tune a socket's keep-alive.


def wait_for(condition, what="the condition", timeout=PATIENCE):
    deadline, pause = time.monotonic() + timeout, 0.01
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(pause := min(1.3 * pause, 0.25))
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Home:
    """A user's folders, apart from the real ones."""

    def __init__(self, path):
        self.path = Path(path)
        self.root = self.path / "notebooks"
        self.data = self.path / "data"
        self.config = self.path / "config"
        for folder in (self.root, self.data, self.config):
            folder.mkdir(parents=True, exist_ok=True)
        if sys.executable != KERNEL_PYTHON:
            self.add_kernelspec("python3", python=KERNEL_PYTHON)

    def env(self, **extra):
        env = {
            **os.environ,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "JUPYTER_DATA_DIR": str(self.data),
            "JUPYTER_CONFIG_DIR": str(self.config),
            # Or the environment's own python3 kernelspec would win over the one under test.
            **({"JUPYTER_PATH": str(self.data)} if sys.executable != KERNEL_PYTHON else {}),
            "JUPYTER_CONFIG_PATH": str(Path(__file__).with_name("own_ports")),
            "JUPYTER_RUNTIME_DIR": str(self.path / "runtime"),
            "IPYTHONDIR": str(self.path / "ipython"),
            **extra,
        }
        # With it, ipykernel leaves descriptors 1 and 2 alone, and capture is far too easy.
        env.pop("PYTEST_CURRENT_TEST", None)
        return env

    def add_kernelspec(self, name, argv=None, python=sys.executable, **fields):
        argv = argv or [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        folder = self.data / "kernels" / name
        folder.mkdir(parents=True, exist_ok=True)
        spec = {"argv": argv, "display_name": name, "language": "python", **fields}
        (folder / "kernel.json").write_text(json.dumps(spec))
        return name

    def records(self):
        """Incidents, flight records and saves. Which packages worked is always kept."""
        kept = self.data.glob("kerneldoctor/*/*")
        return [e for e in kept if e.parent.name != "environments" and e.name != "CACHEDIR.TAG"]

    def cli(self, *words, **options):
        return subprocess.run(
            [*COMMAND, *map(str, words)],
            **{"env": self.env(), "capture_output": True, "text": True, **options},
        )


class Client:
    """Talks to a server at `url`."""

    def __init__(self, url=None, token=TOKEN):
        self.url, self.token = url, token
        self.sockets = []

    def request(self, method, path, **options):
        options.setdefault("headers", {"Authorization": f"token {self.token}"})
        return requests.request(method, self.url + path, timeout=PATIENCE, **options)

    def api(self, method, path, **options):
        response = self.request(method, f"api/{path}", **options)
        assert response.ok, f"{method} {path}: {response.status_code} {response.text[:500]}"
        return response.json() if response.content else None

    def websocket(self, path):
        connection = websocket.create_connection(
            self.url.replace("http", "ws", 1) + path,
            header={"Authorization": f"token {self.token}"},
            timeout=PATIENCE,
            skip_utf8_validation=True,
        )
        self.sockets.append(connection)
        return connection

    def start_session(self, name="python3", notebook=None):
        """Starts a kernel without waiting for it to answer, and returns its id."""
        notebook = notebook or f"{uuid.uuid4().hex[:8]}.ipynb"
        body = {"path": notebook, "name": notebook, "type": "notebook", "kernel": {"name": name}}
        return self.api("POST", "sessions", json=body)["kernel"]["id"]

    def kernel(self, name="python3", notebook=None):
        return Kernel(self, self.start_session(name, notebook))

    def end_kernel(self, kernel_id):
        """Jupyter answers 500 if it is restarting that kernel this very moment."""
        route = f"api/kernels/{kernel_id}"
        wait_for(lambda: self.request("DELETE", route).status_code in (204, 404), "the shutdown")

    def end_all_kernels(self):
        # Jupyter answers 500 while a kernel is half started.
        for kernel in wait_for(lambda: self.request("GET", "api/kernels"), "the kernels").json():
            self.end_kernel(kernel["id"])

    def incidents(self, **query):
        return self.api("GET", "kerneldoctor/incidents", params=query)["incidents"]

    def wait_for_incident(self, until=lambda incident: True, **query):
        """The whole of the newest incident that fits, once its verdict is filled in."""
        found = wait_for(
            lambda: [item for item in self.incidents(**query) if item["complete"] and until(item)],
            f"an incident with {query}",
        )
        return self.api("GET", f"kerneldoctor/incidents/{found[0]['id']}")


class Server(Client):
    """`app` is jupyter_server, jupyterlab or notebook. `prefix` wraps the command.

    With `log="pipe"` the console is a pipe, and only the lines that mention us are kept."""

    def __init__(
        self,
        home,
        *flags,
        app="jupyter_server",
        env=None,
        python=sys.executable,
        prefix=(),
        log="file",
        **pipes,
    ):
        super().__init__()
        self.home = home
        self.failure_expected = False
        self.console = home.path / f"console-{uuid.uuid4().hex[:8]}.log"
        # They double the time that a server takes to start.
        unwanted = OTHER_EXTENSIONS if app == "jupyter_server" else ()
        self.port = 0 if sys.platform == "linux" else free_port()
        command = [
            *prefix,
            *(str(python), "-m", app, "--no-browser", "--allow-root", "--ip=127.0.0.1"),
            *(f"--port={self.port}", f"--IdentityProvider.token={TOKEN}"),
            f"--ServerApp.root_dir={home.root}",
            *(f"--ServerApp.jpserver_extensions={name}=False" for name in unwanted),
            *flags,
        ]
        with self.console.open("ab") as console:
            self.filter = None
            if log == "pipe":
                grep = ["grep", "--text", "--line-buffered", "kerneldoctor"]
                self.filter = subprocess.Popen(grep, stdin=subprocess.PIPE, stdout=console)
                console = self.filter.stdin
            self.process = subprocess.Popen(
                command,
                env=home.env(**(env or {})),
                cwd=home.root,
                **{"stdin": subprocess.DEVNULL, "stdout": console, "stderr": console, **pipes},
            )
        try:
            wait_for(self._answers, "the server to start")
        except BaseException:
            self.process.kill()
            raise

    def _answers(self):
        assert self.process.poll() is None, self.log()
        try:
            if self.port:  # Only Linux says which port another process listens on.
                self.url = f"http://127.0.0.1:{self.port}/"
                return self.request("GET", "api").ok
            info = self.home.path / "runtime" / f"jpserver-{self.process.pid}.json"
            base_url = json.loads(info.read_text())["base_url"]
            port = next(
                each.laddr.port
                for each in psutil.net_connections("tcp4")
                if (each.pid, each.status) == (self.process.pid, "LISTEN")
            )
            self.url = f"http://127.0.0.1:{port}{base_url}"
            return self.request("GET", "api").ok
        except (OSError, ValueError, StopIteration):
            return False

    def kernel(self, name="python3", notebook=None):
        """Jupyter picks ports long before the kernel binds them, and a parallel test may take one.
        The kernel is then restarted on others, and the websocket never opens or is dropped."""
        earlier = self.console.stat().st_size
        try:
            return super().kernel(name, notebook)
        except (websocket.WebSocketTimeoutException, ConnectionResetError):
            if b"Address already in use" not in self.console.read_bytes()[earlier:]:
                raise
        return super().kernel(name)

    def log(self):
        return self.console.read_text(errors="replace")

    def stop(self):
        for connection in self.sockets:
            connection.shutdown()
        if sys.platform == "win32" and self.process.poll() is None:  # It has no SIGTERM.
            with contextlib.suppress(OSError):
                self.request("POST", "api/shutdown")
        else:
            self.process.terminate()
        try:
            self.process.wait(PATIENCE / 3)
        except subprocess.TimeoutExpired:
            # Stock Jupyter can hang when it is stopped in the middle of a restart or of a file
            # request. test_not_deaths checks that a server with nothing under way exits cleanly.
            self.process.kill()
            self.process.wait()
        if self.filter and not self.filter.stdin.closed:
            self.filter.communicate(timeout=PATIENCE)
        assert self.failure_expected or OWN_FAILURE not in self.log(), self.log()[-8000:]


@dataclass
class Result:
    status: str = ""
    stdout: str = ""
    stderr: str = ""
    errors: list = field(default_factory=list)


class Kernel:
    def __init__(self, server, kernel_id):
        self.server, self.id = server, kernel_id
        self.header_extras = {}
        self.connect()

    def connect(self):
        self.session = uuid.uuid4().hex
        self.socket = self.server.websocket(
            f"api/kernels/{self.id}/channels?session_id={self.session}"
        )
        asked = set()

        def output_arrives():
            asked.add(self.send("kernel_info_request", {}))
            answer = self.receive(lambda message: message["parent_header"].get("msg_id") in asked)
            return answer["channel"] == "iopub"

        # Jupyter skips this wait for a kernel that died busy, and then early output can be lost.
        wait_for(output_arrives, "the kernel's output")

    def send(self, kind, content, channel="shell", metadata=None):
        header = {"msg_id": uuid.uuid4().hex, "msg_type": kind, "session": self.session}
        message = {
            "header": {**header, "username": "", "version": "5.3", **self.header_extras},
            "parent_header": {},
            "metadata": metadata or {},
            "content": content,
            "channel": channel,
        }
        self.socket.send(json.dumps(message))
        return header["msg_id"]

    def receive(self, wanted):
        deadline = time.monotonic() + PATIENCE
        while not wanted(message := self._next(deadline)):
            pass
        return message

    def _next(self, deadline):
        # The socket's own timeout never fires, because the server's pings restart it.
        while True:
            assert time.monotonic() < deadline, "timed out waiting for the kernel"
            if hasattr(socket, "TCP_QUICKACK"):
                # The server holds a small message until the last is acknowledged: 40 ms a cell.
                self.socket.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            kind, data = self.socket.recv_data(control_frame=True)
            if kind == websocket.ABNF.OPCODE_TEXT:
                return json.loads(data)

    def submit(self, code, cell_id=None):
        content = {"code": code, "silent": False, "store_history": True, "allow_stdin": True}
        content |= {"stop_on_error": False, "user_expressions": {}}
        return self.send("execute_request", content, metadata=cell_id and {"cellId": cell_id})

    def collect(self, request, until=lambda result: True):
        """Native output can trail the reply, so `until` says what else to wait for."""
        result, idle, deadline = Result(), False, time.monotonic() + PATIENCE
        while not (idle and result.status and until(result)):
            message = self._next(deadline)
            kind, content = message["header"]["msg_type"], message["content"]
            if kind == "stream":
                setattr(result, content["name"], getattr(result, content["name"]) + content["text"])
            elif message["parent_header"].get("msg_id") != request:
                assert content.get("execution_state") not in ("restarting", "dead"), "kernel died"
            elif kind == "error":
                result.errors.append(f"{content['ename']}: {content['evalue']}")
            elif kind == "execute_reply":
                result.status = content["status"]
            elif kind == "status":
                idle = content["execution_state"] == "idle"
        return result

    def run(self, code, cell_id=None, until=lambda result: True, may_fail=False):
        result = self.collect(self.submit(code, cell_id), until)
        assert may_fail or result.status == "ok", result
        return result

    def die(self, code, cell_id=None):
        """Runs a fatal cell and returns the whole incident."""
        known = {item["id"] for item in self.server.incidents(kernel_id=self.id)}
        self.submit(code, cell_id)
        query = {"kernel_id": self.id, "kind": "death"}
        new = wait_for(lambda: [e for e in self.server.incidents(**query) if e["id"] not in known])
        # The restarted kernel may have died too by the time that this verdict is whole.
        return self.server.wait_for_incident(lambda each: each["id"] == new[-1]["id"], **query)

    def errors_until_restart(self, code=None):
        """Those in answer to `code`, if it is given. No reply may come meanwhile."""
        request, errors = code and self.submit(code), []

        def is_restart(message):
            kind, parent = message["header"]["msg_type"], message["parent_header"].get("msg_id")
            assert not (request and (kind, parent) == ("execute_reply", request))
            if kind == "error" and request in (None, parent):
                errors.append(message["content"])
            return message["content"].get("execution_state") == "restarting"

        self.receive(is_restart)
        return errors

    def await_next_life(self, death):
        self.socket.shutdown()
        wait_for(lambda: self.status()["pid"] not in (None, death["kernel"]["pid"]))
        self.connect()

    def status(self):
        kernels = self.server.api("GET", "kerneldoctor/status")["kernels"]
        return next(kernel for kernel in kernels if kernel["id"] == self.id)

    def shut_down(self):
        self.socket.shutdown()
        self.server.end_kernel(self.id)


def write_notebook(server, sources, name=None, kernel="python3"):
    """Returns its path. The cells' ids are cell-0, cell-1 and so on. `## ` begins a heading."""
    name = name or f"{uuid.uuid4().hex[:8]}.ipynb"
    blank = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
    heading = {"cell_type": "markdown", "metadata": {}}
    notebook = {
        "cells": [
            {**(heading if text.startswith("## ") else blank), "id": f"cell-{i}", "source": text}
            for i, text in enumerate(sources)
        ],
        "metadata": {"kernelspec": {"name": kernel, "display_name": kernel}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    (server.home.root / name).parent.mkdir(exist_ok=True)
    (server.home.root / name).write_text(json.dumps(notebook))
    return name


def build_victim(folder):
    """Compiles victim.cpp, and returns the library's path."""
    library = Path(folder) / "libvictim.so"
    source = Path(__file__).with_name("victim.cpp")
    subprocess.run(["g++", "-shared", "-fPIC", "-pthread", source, "-o", library], check=True)
    return library


def loading(library):
    """A line of code that loads it as `victim`."""
    return f"import ctypes; victim = ctypes.CDLL({str(library)!r})"
