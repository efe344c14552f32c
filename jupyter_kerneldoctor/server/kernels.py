"""This module keeps the monitor in step with the server's kernels and sessions."""

import asyncio
from concurrent.futures import Future

from jupyter_client.manager import KernelManager
from jupyter_server.serverapp import ServerApp

from ..containment import contained
from ..monitor.concurrency.thread_pool import ThreadPool
from ..monitor.kernel_monitor import KernelMonitor
from ..monitor.state.snapshot import Status
from ..monitor.state.status_json import status_json
from ..serial import Json
from ..standalone.notices import notice_of
from ..watch.other_provisioners import RestarterListener
from ..watch.provisioner import KernelDoctorProvisioner
from .notebooks import NotebookNames

_DISK_SECONDS = 0.25
_WATCHES_ITSELF = "This kernel has a watcher of its own: see `jupyter kerneldoctor status`."
_ON_GATEWAY = (
    "This kernel runs on a gateway. Begin its kernelspec's command there with "
    "`jupyter kerneldoctor run --`, or paste the gateway's log into "
    "`jupyter kerneldoctor explain`."
)
_NOT_LAUNCHED = (
    "No process of this kernel is known: it is still being launched, or this server did not launch "
    "it. If it dies, paste its log into `jupyter kerneldoctor explain`."
)


class ServerKernels:
    def __init__(
        self,
        monitor: KernelMonitor,
        server: ServerApp,
        notebooks: NotebookNames,
        reading: ThreadPool,
    ) -> None:
        self._monitor, self._server = monitor, server
        self.notebooks, self._reading = notebooks, reading
        self._restarters: dict[str, RestarterListener] = {}
        self._standalone: set[str] = set()  # another provisioner's, under `run` or `enable`
        self._finding: Future[list[str] | None] | None = None

    async def refresh(self) -> None:
        with contained("following the server's kernels"):
            self._follow_other_provisioners()
            await self.notebooks.refresh()
            self._monitor.sync_with_server(self._managers().keys(), self.notebooks.by_kernel)
            await self._leave_standalone_kernels()

    async def status(self) -> list[Json]:
        known = await asyncio.wrap_future(self._monitor.statuses()) if self._monitor.is_open else {}
        return [
            self._status_of(id, each, known.get(id)) | {"copy": self._monitor.rescuer.status_of(id)}
            for id, each in self._managers().items()
        ]

    def has_own_watcher(self, kernel_id: str) -> bool:
        return kernel_id in self._standalone

    @property
    def has_memory_guard(self) -> bool:
        return bool(self._monitor.settings.memory_guard)

    def close(self) -> None:
        while self._restarters:
            self._restarters.popitem()[1].close()

    def _managers(self) -> dict[str, KernelManager]:
        kernels = self._server.kernel_manager
        return {kernel_id: kernels.get_kernel(kernel_id) for kernel_id in kernels.list_kernel_ids()}

    def _follow_other_provisioners(self) -> None:
        managers = self._managers()
        for kernel_id in self._restarters.keys() - managers.keys():
            self._restarters.pop(kernel_id).close()
            self._standalone.discard(kernel_id)
        for kernel_id, manager in managers.items():
            provisioner = getattr(manager, "provisioner", None)
            if provisioner is None or isinstance(provisioner, KernelDoctorProvisioner):
                continue
            if manager.has_kernel:
                if kernel_id not in self._restarters:
                    self._restarters[kernel_id] = RestarterListener(
                        self._monitor, kernel_id, manager
                    )
                self._restarters[kernel_id].refresh()

    async def _leave_standalone_kernels(self) -> None:
        """A kernel under `run` or `enable` has a watcher of its own, which leaves a notice."""
        if not (unknown := self._restarters.keys() - self._standalone):
            return
        # A hung disk gets only one question at a time.
        finding = self._finding = self._finding or self._reading.run(
            lambda: [kernel_id for kernel_id in unknown if notice_of(kernel_id).exists()]
        )
        await asyncio.wait([asyncio.wrap_future(finding)], timeout=_DISK_SECONDS)
        if finding.done() and finding is self._finding:
            self._finding = None
            for kernel_id in self._restarters.keys() & (finding.result() or ()):
                self._standalone.add(kernel_id)
                self._restarters[kernel_id].retire()
                self._monitor.forget(kernel_id)

    def _status_of(self, kernel_id: str, manager: KernelManager, known: Status | None) -> Json:
        status = status_json(
            kernel_id, manager.kernel_name, self.notebooks.by_kernel.get(kernel_id), known
        )
        if kernel_id in self._standalone:
            return status | {"watch_reason": _WATCHES_ITSELF}
        reason = _ON_GATEWAY if self._server.gateway_config.gateway_enabled else _NOT_LAUNCHED
        return status if known else status | {"watch_reason": reason}
