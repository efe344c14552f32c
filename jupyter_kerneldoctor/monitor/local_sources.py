"""This module gives a watcher the sources that there are for a kernel which we launch on this
machine."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Mapping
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

_BATCH_VARIABLE = "JUPYTER_DEFAULT_PROVISIONER_NAME"


class LocalSources:
    def __init__(self, monitor: KernelMonitor, watcher: KernelWatcher) -> None:
        self._monitor, self._watcher = monitor, watcher
        self._pipes = LaunchPipes(monitor.consoles)

    def prepare(self, options: Mapping[str, Any], with_probe: bool) -> dict[str, Any]:
        """Return Popen's options, with our pipes and the probe's variables added."""
        watcher, monitor = self._watcher, self._monitor
        watcher.add_source(self._pipes)
        options = self._pipes.added_to(options)
        if (env := options.get("env") or os.environ).get(_BATCH_VARIABLE) == "kerneldoctor":
            # A cell may run notebooks itself, from an environment that does not have us.
            options["env"] = {name: env[name] for name in env if name != _BATCH_VARIABLE}
        if with_probe:
            # With no temporary folder there is no probe, and the status says so.
            with contextlib.suppress(OSError):
                probe = self._probe()
                watcher.add_source(probe)
                hold = monitor.settings.hold_seconds > 0
                options["env"] = probe.environment(options.get("env") or os.environ, hold)
        return options

    def _probe(self) -> _Probe:
        if sys.platform == "win32":
            return _Probe(self._watcher.emit)
        loop, emit = self._monitor.loop, self._watcher.emit
        return _Probe(loop, emit, self._pipes.routes, listen_privately())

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
