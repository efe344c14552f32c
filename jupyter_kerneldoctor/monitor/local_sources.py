"""This module gives a watcher the sources that there are for a kernel which we launch on this
machine."""

import asyncio
import contextlib
import os
import subprocess
import sys
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from jupyter_client.manager import KernelManager

from ..containment import contained
from .kernel_monitor import KernelMonitor
from .sources.pipes import LaunchPipes
from .state import events
from .watcher import KernelWatcher

if sys.platform == "win32":
    from .sources.windows_probe import WindowsProbeSource as _Probe
else:
    from .sources.probe import ProbeSource as _Probe
    from .sources.probe import listen_privately

_FOLDER_SECONDS = 5
_BATCH_VARIABLE = "JUPYTER_DEFAULT_PROVISIONER_NAME"


class LocalSources:
    def __init__(self, monitor: KernelMonitor, watcher: KernelWatcher) -> None:
        self._monitor, self._watcher = monitor, watcher
        self._pipes = LaunchPipes(monitor.consoles, watcher.emit)

    def make_probe(self) -> _Probe | None:
        """Return None if there is no temporary folder. The kernel's status then says so."""
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                return _Probe(self._watcher.emit)
            loop, emit = self._monitor.loop, self._watcher.emit
            return _Probe(loop, emit, self._pipes.routes, listen_privately())
        return None

    async def make_probe_on_a_thread(self) -> _Probe | None:
        """Keep the disk off Jupyter's loop, and launch with no probe if the disk hangs."""

        def close_unused(late: "Future[_Probe | None]") -> None:
            if probe := late.result():
                self._monitor.loop.post(probe.close)

        making = self._monitor.before_launch(self.make_probe)
        await asyncio.wait([asyncio.wrap_future(making)], timeout=_FOLDER_SECONDS)
        if making.done():
            return making.result()
        making.add_done_callback(close_unused)
        return None

    def prepare(self, options: Mapping[str, Any], probe: _Probe | None) -> dict[str, Any]:
        """Return Popen's options, with our pipes and the probe's variables added."""
        self._watcher.add_source(self._pipes)
        options = self._pipes.added_to(options)
        if (env := options.get("env") or os.environ).get(_BATCH_VARIABLE) == "kerneldoctor":
            # A cell may run notebooks itself, from an environment that does not have us.
            options["env"] = {name: env[name] for name in env if name != _BATCH_VARIABLE}
        if probe:
            self._watcher.add_source(probe)
            hold = self._monitor.settings.hold_seconds > 0
            options["env"] = probe.environment(options.get("env") or os.environ, hold)
        return options

    def after_launch(
        self, process: "subprocess.Popen[bytes] | None", manager: KernelManager | None
    ) -> None:
        """Start the sources that need the process. `process` is None if the launch failed."""
        self._pipes.close_inlets()
        watcher, monitor = self._watcher, self._monitor
        if process is None:
            return
        watcher.emit(events.Launched(process.pid))
        port = manager.iopub_port if manager and manager.transport == "tcp" else None
        if manager:
            with contained("subscribing to a kernel's messages"):
                connection = dict(manager.get_connection_info())
                watcher.emit(events.ConnectionFound(connection))
                monitor.follow_iopub(watcher, connection)
        monitor.follow_process(watcher, process, port)
