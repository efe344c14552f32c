"""This module watches a kernel that another provisioner launches, through the restarter and iopub
alone."""

import os
from dataclasses import replace

from jupyter_client.manager import KernelManager
from jupyter_client.provisioning.local_provisioner import LocalProvisioner

from ..containment import contained
from ..model import Runtime
from ..monitor.kernel_monitor import KernelMonitor
from ..monitor.sources.install import InstallSource
from ..monitor.state import events
from ..monitor.state.snapshot import Launch
from ..monitor.watcher import KernelWatcher
from ..system.installs.runtime import runtime_of_launch
from .interrupter import interrupter


class RestarterListener:
    """Only Jupyter's event loop may use a listener."""

    def __init__(self, monitor: KernelMonitor, kernel_id: str, manager: KernelManager) -> None:
        self._monitor, self._kernel_id, self._manager = monitor, kernel_id, manager
        self._watcher: KernelWatcher | None = None  # while it lives
        self._launch: object = None
        self._is_retired = False
        manager.add_restart_callback(lambda: self._on_death(gave_up=False), "restart")
        manager.add_restart_callback(lambda: self._on_death(gave_up=True), "dead")

    def refresh(self) -> None:
        """Begin a new life after each launch, which shows as a new `ready` future."""
        manager = self._manager
        if manager.ready is self._launch or not manager.ready.done() or manager.shutting_down:
            return
        self._launch = manager.ready
        self.close()
        if self._monitor.is_open and not self._is_retired:
            launch, pid = self._describe()
            watcher = self._watcher = self._monitor.watch(launch, interrupter(manager))
            if pid:
                watcher.emit(events.Launched(pid))
                argv = manager.format_kernel_cmd  # It resolves paths, so it is called later.
                watcher.add_source(InstallSource(watcher.emit, launch.runtime, argv, os.environ))
            self._monitor.follow_iopub(watcher, dict(manager.get_connection_info()))

    def retire(self) -> None:
        """Stop watching this kernel, also after its later restarts."""
        self._is_retired = True
        self.close()

    def close(self) -> None:
        if self._watcher:
            self._watcher.emit(events.EndRequested())
            self._watcher.emit(events.Exited(None))
        self._watcher = None

    def _describe(self) -> tuple[Launch, int | None]:
        provisioner, spec = self._manager.provisioner, self._manager.kernel_spec
        language = spec.language if spec else None
        launch = Launch(
            self._kernel_id,
            self._manager.kernel_name,
            Runtime(language=language),
            events.Sees.NOTHING,
            launched_by=type(provisioner).__name__,
        )
        # Any other provisioner's pid may be another machine's.
        if not (isinstance(provisioner, LocalProvisioner) and spec):
            return launch, None
        cwd = str(getattr(provisioner, "cwd", None) or "") or None
        runtime = runtime_of_launch(os.environ, cwd, language)
        limit = spec.env.get("MEM_LIMIT", os.environ.get("MEM_LIMIT"))
        return replace(launch, runtime=runtime, memory_limit_variable=limit), provisioner.pid

    def _on_death(self, gave_up: bool) -> None:
        with contained("noting a death that the restarter found"):
            self.refresh()
            watcher, self._watcher = self._watcher, None
            if watcher:
                process = getattr(self._manager.provisioner, "process", None)
                returncode = getattr(process, "returncode", None)
                watcher.emit(events.Exited(returncode if isinstance(returncode, int) else None))
                if gave_up:
                    watcher.emit(events.GaveUp())
