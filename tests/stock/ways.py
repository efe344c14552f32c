"""Starts a kernel on stock Jupyter, and under the provisioner, `run` and `enable`."""

import contextlib
import json
import logging

import psutil
import pytest

from tests.harness import Home, wait_for
from tests.standalone.launchers import Editor, Manager

# A signal that comes just before one long sleep begins does not end it, on stock too.
WAITS = "import time; print(flush=True)\nwhile True: time.sleep(0.05)"
WAYS = ["provisioner", "run", "enable"]
# An editor starts its kernels itself, and so with no provisioner.
CLIENTS_AND_WAYS = [(Manager, way) for way in WAYS] + [(Editor, way) for way in WAYS[1:]]
each_way = pytest.mark.parametrize("way", WAYS)
each_client_and_way = pytest.mark.parametrize(("client", "way"), CLIENTS_AND_WAYS)


class Ways:
    """Has a home for each way, and remembers what each behaviour gave on stock."""

    def __init__(self, folder):
        self.homes = {way: Home(folder / way) for way in ("stock", *WAYS)}
        self.homes["enable"].cli("enable", check=True)
        self._on_stock, self._shared = {}, {}
        self._closing = contextlib.ExitStack()

    def __enter__(self):
        # The provisioner runs in this process, and so reads its variables and uses its log.
        patch = self._closing.enter_context(pytest.MonkeyPatch.context())
        for name in ("JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR"):
            patch.setenv(name, self.homes["provisioner"].env()[name])
        self._failures = []
        handler, logger = logging.Handler(), logging.getLogger("jupyter_kerneldoctor")
        handler.emit = lambda record: self._failures.append(record.getMessage())
        logger.addHandler(handler)
        self._closing.callback(logger.removeHandler, handler)
        return self

    def __exit__(self, *_):
        self._closing.close()
        assert self._failures == []

    def compare(self, behaviour, way, *arguments, client=Manager, shared=False):
        """Returns what `behaviour(kernel, *arguments)` gave, which must be what it gives on stock.

        A behaviour that leaves its kernel fit for others can have a `shared` one.
        """

        def observe(way):
            if not shared:
                with self.kernel(way, client) as kernel:
                    return behaviour(kernel, *arguments)
            # It is put back only if the behaviour ends, so that one that hangs fails one test.
            kernel = self._shared.pop((client, way), None)
            kernel = kernel or self._closing.enter_context(self.kernel(way, client))
            seen = behaviour(kernel, *arguments)
            self._shared[client, way] = kernel
            return seen

        if (key := (behaviour, arguments, client)) not in self._on_stock:
            self._on_stock[key] = observe("stock")
        assert observe(way) == self._on_stock[key]
        assert self._failures == []
        return self._on_stock[key]

    @contextlib.contextmanager
    def kernel(self, way, client=Manager):
        home = self.homes[way]
        kernel = client(home, "run" if way == "run" else "stock")  # `enable` is in its home.
        if way == "provisioner":
            kernel.start(metadata={"kernel_provisioner": {"provisioner_name": "kerneldoctor"}})
        else:
            kernel.start()
        try:
            has_probe = kernel.run("import os; print(type(os.kill) is not type(len))")
            assert has_probe == f"{way != 'stock'}\n"
            if way in ("run", "enable"):
                wait_for(lambda: kernel.watcher.pid in _watchers(home), "the watcher")
            yield kernel
        finally:
            end_family(kernel)
            kernel.close()


def _watchers(home):
    for notice in home.path.glob("runtime/kerneldoctor-*.json"):
        with contextlib.suppress(OSError, ValueError):
            yield json.loads(notice.read_text())["pid"]


def end_family(kernel):
    """Ends the kernel and what it has started, as a client does. Processes of ours must follow."""
    started = []
    for process in (each for each in kernel.family if each.pid == kernel.pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            started = process.children(recursive=True)
    if isinstance(kernel, Manager) and kernel.manager.has_kernel:
        kernel.manager.shutdown_kernel(now=True)
    for process in started:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def state_of(process):
    """Returns "ended", "stopped" or "alive"."""
    try:
        status = process.status()
    except psutil.NoSuchProcess:
        return "ended"
    return {psutil.STATUS_ZOMBIE: "ended", psutil.STATUS_STOPPED: "stopped"}.get(status, "alive")
