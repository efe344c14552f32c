"""Gives a watcher the sources that there are for a kernel which we launch on this machine."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from jupyter_client.manager import KernelManager

from ..containment import contained
from . import events
from .services import Services
from .sources.iopub import IopubSource
from .sources.pipes import LaunchPipes
from .sources.process import ProcessSource
from .watcher import KernelWatcher

if sys.platform == "win32":
    from .sources.windows_probe import WindowsProbeSource as _Probe
else:
    from .sources.probe import ProbeSource as _Probe
    from .sources.probe import listen_privately

_BATCH_VARIABLE = "JUPYTER_DEFAULT_PROVISIONER_NAME"


class LocalSources:
    def __init__(self, services: Services, watcher: KernelWatcher) -> None:
        self._services, self._watcher = services, watcher
        self._pipes = LaunchPipes(services.consoles)

    def prepare(self, options: Mapping[str, Any], with_probe: bool) -> dict[str, Any]:
        """Popen's options, with our pipes and the probe's variables."""
        watcher, services = self._watcher, self._services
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
                hold = services.settings.hold_seconds > 0
                options["env"] = probe.environment(options.get("env") or os.environ, hold)
        return options

    def _probe(self) -> _Probe:
        if sys.platform == "win32":
            return _Probe(self._watcher.emit)
        owner, emit = self._services.owner, self._watcher.emit
        return _Probe(owner, emit, self._pipes.routes, listen_privately())

    def after_launch(
        self, process: "subprocess.Popen[bytes] | None", manager: KernelManager | None
    ) -> None:
        """Also after a launch that failed."""
        self._pipes.close_inlets()
        watcher, services = self._watcher, self._services
        if process is None:
            return
        watcher.emit(events.Launched(process.pid))
        port = manager.iopub_port if manager and manager.transport == "tcp" else None
        watcher.add_source(ProcessSource(watcher.emit, process, port, services.draining))
        if manager:
            with contained("subscribing to a kernel's messages"):
                connection = watcher.cell_message.connection = dict(manager.get_connection_info())
                watcher.add_source(IopubSource(services, watcher.emit, connection))
