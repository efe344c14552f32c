"""This local provisioner launches the same kernel as Jupyter's own, and watches it."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jupyter_client.connect import KernelConnectionInfo
from jupyter_client.manager import KernelManager
from jupyter_client.provisioning.local_provisioner import LocalProvisioner

from ..containment import contained
from ..diagnosis.parsing.credentials import credentials_in_environment
from ..monitor.batch import start_batch_monitor
from ..monitor.kernel_monitor import KernelMonitor
from ..monitor.local_sources import LocalSources
from ..monitor.sources import iopub  # noqa: F401  (loaded now, and not on Jupyter's loop later)
from ..monitor.sources.install import InstallSource
from ..monitor.state import events
from ..monitor.state.events import Event, Sees
from ..monitor.state.snapshot import Launch
from ..monitor.watcher import KernelWatcher
from ..standalone.inside.split import WATCHED_VARIABLE
from ..system.installs.runtime import runtime_of_launch
from .batch_notebook import running_notebook
from .interrupter import interrupter
from .voila import keep_verdicts_in_voila

# A server sets this attribute on its manager of all kernels, which is each provisioner's ancestor.
MONITOR_ATTRIBUTE = "_kerneldoctor_monitor"
_FAILED_LAUNCH_SECONDS = 1
_BATCH_VERDICT_SECONDS = 20
_STACK_SECONDS = 5  # for the complete verdict, which a batch runner waits for anyway
_CELL_MESSAGE_SECONDS = 1.5


class KernelDoctorProvisioner(LocalProvisioner):
    _watcher: KernelWatcher | None = None
    _own_monitor: KernelMonitor | None = None  # where there is no server
    _hears_restarter = _was_asked_to_end = False

    async def pre_launch(self, **kwargs: Any) -> dict[str, Any]:
        await self._free_port()
        try:
            return await super().pre_launch(**kwargs)
        except Exception as error:
            with contained("explaining a failed launch"):
                self._begin_life(self.kernel_spec.argv, kwargs)
            await self._on_failed_launch(error, program="")
            raise

    async def launch_kernel(self, cmd: list[str], **kwargs: Any) -> KernelConnectionInfo:
        sources, options, self._was_asked_to_end = None, kwargs, False
        with contained("preparing to watch a kernel"):
            if life := self._begin_life(cmd, kwargs):
                sources, launch = life
                probe = await sources.make_probe_on_a_thread() if launch.expects_probe else None
                options = sources.prepare(kwargs, probe)
                if "run" in cmd and any("kerneldoctor" in word for word in cmd[: cmd.index("run")]):
                    options["env"] = {**(options.get("env") or os.environ), WATCHED_VARIABLE: "1"}
        try:
            connection = await super().launch_kernel(cmd, **options)
        except Exception as error:
            if sources:
                sources.after_launch(None, None)
            await self._on_failed_launch(error, program=cmd[0] if cmd else "")
            raise
        with contained("starting to watch a kernel"):
            if sources:
                sources.after_launch(self.process, self._manager)
        return connection

    async def post_launch(self, **kwargs: Any) -> None:
        await super().post_launch(**kwargs)
        if self._manager and not self._hears_restarter:
            self._hears_restarter = True
            with contained("listening to the restarter"):
                self._manager.add_restart_callback(lambda: self._emit(events.GaveUp()), "dead")

    async def poll(self) -> int | None:
        """Report a death only after the cell has its error, since a client then stops listening."""
        status = await super().poll()
        if status is not None and self._watcher and not self._was_asked_to_end:
            message = self._watcher.cell_message
            seconds = message.seconds_to_verdict() + _CELL_MESSAGE_SECONDS
            await _until(message.was_heard.done, seconds)
        return status

    async def shutdown_requested(self, restart: bool = False) -> None:
        await self._note_request_to_end()
        await super().shutdown_requested(restart)

    async def kill(self, restart: bool = False) -> None:
        await self._note_request_to_end()
        await super().kill(restart)

    async def terminate(self, restart: bool = False) -> None:
        await self._note_request_to_end()
        await super().terminate(restart)

    async def send_signal(self, signum: int) -> None:
        # A shutdown begins with an interrupt, which ends a kernel that is still starting.
        if getattr(self.parent, "shutting_down", False):
            await self._note_request_to_end()
        elif signum == signal.SIGINT:
            self._emit(events.Interrupted(time.time()))
        await super().send_signal(signum)

    async def cleanup(self, restart: bool = False) -> None:
        await self._free_port()
        await super().cleanup(restart)
        if not restart:
            with contained("closing a kernel's watch"):
                if monitor := self._servers_monitor:
                    monitor.forget(self.kernel_id)
                # Jupyter can keep a finished kernel's manager, and so this object, for long.
                self._watcher = None
                await self._close_own_monitor()

    @property
    def _manager(self) -> KernelManager | None:
        return self.parent if isinstance(self.parent, KernelManager) else None

    @property
    def _servers_monitor(self) -> KernelMonitor | None:
        ancestor = self.parent
        while ancestor is not None and not hasattr(ancestor, MONITOR_ATTRIBUTE):
            ancestor = ancestor.parent
        monitor: KernelMonitor | None = getattr(ancestor, MONITOR_ATTRIBUTE, None)
        return monitor

    @property
    def _is_running(self) -> bool:
        return self.process is not None and self.process.returncode is None

    def _emit(self, event: Event) -> None:
        if self._watcher:
            self._watcher.emit(event)

    async def _free_port(self) -> None:
        if self._watcher:
            await _until(self._watcher.cell_message.stop, _CELL_MESSAGE_SECONDS)

    async def _note_request_to_end(self) -> None:
        """Note a request to end a living kernel. The restarter also kills one that is dead
        already."""
        if self._is_running:
            with contained("looking at a kernel that timed out"):
                await self._look_if_timed_out()
            self._was_asked_to_end = True
            self._emit(events.EndRequested())

    async def _look_if_timed_out(self) -> None:
        """File a hang if the batch runner is ending its kernel because of a timeout."""
        error, monitor, watcher = sys.exc_info()[1], self._own_monitor, self._watcher
        has_timed_out = isinstance(error, TimeoutError) or "didn't respond in" in str(error)
        if has_timed_out and monitor and monitor.is_open and watcher:
            begun = monitor.file_timeout(watcher)
            await _until(lambda: begun.done() and begun.result().done(), _BATCH_VERDICT_SECONDS)

    def _begin_life(
        self, argv: Sequence[str], options: Mapping[str, Any]
    ) -> tuple[LocalSources, Launch] | None:
        self._watcher = None
        if (monitor := self._servers_monitor) is None:
            if not (self._own_monitor and self._own_monitor.is_open):
                self._own_monitor = start_batch_monitor(self.config)
            monitor = self._own_monitor
        if not monitor.is_open:
            return None
        if monitor.settings.cell_message:
            keep_verdicts_in_voila()
        env = options.get("env") or os.environ
        cwd = os.path.abspath(options.get("cwd") or os.curdir)
        runtime = runtime_of_launch(env, cwd, self.kernel_spec.language or None)
        monitor.launch_variables.remember(self.kernel_id, env)
        launch = Launch(
            self.kernel_id,
            getattr(self.parent, "kernel_name", None) or None,
            runtime,
            Sees.START | Sees.OUTPUT,
            notebook=running_notebook()
            if monitor is self._own_monitor
            else monitor.notebook_at(env.get("JPY_SESSION_NAME", "")),
            memory_limit_variable=env.get("MEM_LIMIT"),
            # A guess, since argv may be any script. The probe does nothing where it is wrong.
            expects_probe=runtime.language == "python" or any("ipykernel" in each for each in argv),
            may_hold=monitor.settings.hold_seconds > 0,
            has_server=monitor is not self._own_monitor,
            secrets=tuple(credentials_in_environment(env)),
        )
        self._watcher = monitor.watch(
            launch,
            interrupter(self._manager) if self._manager else None,
            _STACK_SECONDS if monitor is self._own_monitor and launch.notebook else 0,
        )
        with contained("reading what a kernel runs"):
            self._watcher.add_source(InstallSource(self._watcher.emit, runtime, lambda: argv, env))
        return LocalSources(monitor, self._watcher), launch

    async def _on_failed_launch(self, error: Exception, program: str) -> None:
        with contained("explaining a failed launch"):
            self._emit(events.LaunchFailed(error, program))
            if self._hears_restarter:  # It was stopped for the relaunch, and stays stopped.
                self._emit(events.GaveUp())
            if self._watcher:  # So that the answer is there when the client hears of the failure.
                await _until(self._watcher.closed.done, _FAILED_LAUNCH_SECONDS)
            await self._close_own_monitor()

    async def _close_own_monitor(self) -> None:
        monitor, self._own_monitor = self._own_monitor, None
        if monitor and monitor.is_open:
            monitor.close_after_last_kernel()
            if not self._is_running:  # The runner may be about to exit.
                await _until(monitor.closed.is_set, _BATCH_VERDICT_SECONDS)


async def _until(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.005)
