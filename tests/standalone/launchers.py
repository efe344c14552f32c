"""The two ways in which clients start a kernel with no server."""

import contextlib
import json
import queue
import signal
import subprocess
import time
import uuid

import psutil
from jupyter_client import BlockingKernelClient, KernelManager, write_connection_file
from jupyter_client.connect import LocalPortCache, port_names
from jupyter_client.kernelspec import KernelSpecManager

from tests.harness import COMMAND, KERNEL_PYTHON, OWN_FAILURE, PATIENCE, wait_for
from tests.own_ports.jupyter_server_config import find_available_port

RUN = [*COMMAND, "run", "--"]
KILL = "import os\nos.kill(os.getpid(), 9)"


class Launcher:
    """`way` is "stock", "run" or "enable"."""

    def __init__(self, home, way):
        self.home, self.prefix = home, RUN if way == "run" else []
        self.console = home.path / f"kernel-{uuid.uuid4().hex[:8]}.log"
        if way == "enable":
            home.cli("enable", check=True)

    def _connect(self, file):
        self.client = BlockingKernelClient(connection_file=str(file))
        self.client.load_connection_file()
        self.client.start_channels(hb=False)
        self.client.kernel_info(reply=True, timeout=PATIENCE)
        self.start_seconds = time.perf_counter() - self._launched_at
        self.client.wait_for_ready(PATIENCE)
        self.pid = int(self.run("import os; print(os.getpid())"))
        self.family = [launched := psutil.Process(self.process.pid), *launched.children(True)]

    def submit(self, code, cell_id=None):
        content = {"code": code, "silent": False, "allow_stdin": True, "stop_on_error": False}
        metadata = {"cellId": cell_id} if cell_id else {}
        message = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(message)
        return message["msg_id"]

    def outputs(self, request):
        """Until the cell or the launched process has ended. A client hears nothing after that."""
        deadline = time.monotonic() + PATIENCE
        while self.process.poll() is None:
            assert time.monotonic() < deadline, "timed out waiting for the cell"
            with contextlib.suppress(queue.Empty):
                message = self.client.get_iopub_msg(timeout=0.01)
                if message["parent_header"].get("msg_id") != request:
                    continue
                if message["content"].get("execution_state") == "idle":
                    return
                if message["msg_type"] in ("stream", "error"):
                    yield message["content"]

    def run(self, code):
        return "".join(
            each.get("text") or each["ename"] for each in self.outputs(self.submit(code))
        )

    @property
    def watcher(self):
        """The launched process forks it second, after the kernel."""
        ours = (each for each in self.family[1:] if each.pid != self.pid)
        return min(ours, key=lambda each: (each.create_time(), each.pid))

    def await_end(self):
        def is_running(process):
            with contextlib.suppress(psutil.NoSuchProcess):
                return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

        wait_for(lambda: not any(map(is_running, self.family)), "the end of all its processes")
        return self.process.wait()

    def close(self):
        self.client.stop_channels()
        self.process.kill()
        self.await_end()
        assert OWN_FAILURE not in self.console.read_text(errors="replace")


class Editor(Launcher):
    """As kernelProcess.node.ts of VS Code's Jupyter extension does it."""

    def start(self):
        file = self.home.path / f"kernel-v3{uuid.uuid4().hex}.json"
        cache = LocalPortCache()
        ports = {name: find_available_port(cache, "127.0.0.1") for name in port_names}
        write_connection_file(str(file), ip="127.0.0.1", key=b"secret", **ports)
        self._launched_at = time.perf_counter()
        with self.console.open("ab") as console:
            self.process = subprocess.Popen(
                [*self.prefix, KERNEL_PYTHON, "-m", "ipykernel_launcher", f"--f={file}"],
                env=self.home.env(),
                cwd=self.home.root,
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
            )
        self._connect(file)
        return self

    def interrupt(self):
        self.signal_tree(signal.SIGINT)

    def end(self):
        self.signal_tree(signal.SIGTERM)

    def signal_tree(self, number):
        launched = psutil.Process(self.process.pid)
        for each in (*launched.children(True), launched):
            with contextlib.suppress(psutil.NoSuchProcess):
                each.send_signal(number)


class Manager(Launcher):
    """jupyter_client, with its own provisioner."""

    def start(self, **spec):
        argv = [*self.prefix, KERNEL_PYTHON, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        name = self.home.add_kernelspec("launched", argv, **spec)
        specs = KernelSpecManager(kernel_dirs=[str(self.home.data / "kernels")])
        file = self.home.path / f"kernel-{uuid.uuid4()}.json"
        self.manager = KernelManager(
            kernel_name=name, kernel_spec_manager=specs, connection_file=str(file)
        )
        self._launched_at = time.perf_counter()
        self._stderr = self.console.open("ab")  # A restart uses it again.
        is_provisioned = "metadata" in spec  # Our provisioner reads stderr, unless it is given one.
        streams = {} if is_provisioned else {"stderr": self._stderr}
        self.manager.start_kernel(env=self.home.env(), cwd=self.home.root, **streams)
        self.process = self.manager.provisioner.process
        self._connect(file)
        return self

    def reconnect(self):
        """After a restart."""
        self.await_end()
        self.client.stop_channels()
        self.process = self.manager.provisioner.process
        self._connect(self.manager.connection_file)

    def interrupt(self):
        self.manager.interrupt_kernel()

    def end(self):
        self.manager.shutdown_kernel()

    def close(self):
        self._stderr.close()
        super().close()
        self.manager.cleanup_resources()  # or a killed kernel's sockets stay open


def incidents(home):
    return json.loads(home.cli("list", "--json", check=True).stdout)["incidents"]
