"""Keeps the core in step with the server's kernels and sessions."""

import asyncio
import concurrent.futures
import contextlib
import os
from pathlib import Path

from jupyter_client.manager import KernelManager
from jupyter_core.utils import ensure_async
from jupyter_server.serverapp import ServerApp

from ..containment import contained
from ..incidents.draft import IncidentDraft
from ..monitor.core import Core
from ..monitor.restarter_watch import RestarterSource
from ..monitor.snapshot import Status
from ..monitor.status import status_json
from ..serial import Json
from ..standalone.notices import notice_of
from ..watch.provisioner import KernelDoctorProvisioner
from .notebooks import holder_of_cell, path_of

_NAMING_SECONDS = 0.25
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
    def __init__(self, core: Core, server: ServerApp) -> None:
        self._core, self._server = core, server
        self._restarters: dict[str, RestarterSource] = {}
        self._standalone: set[str] = set()  # another provisioner's, under `run` or `enable`
        self._notebooks: dict[str, str] = {}
        self._shared: dict[str, list[str]] = {}  # all the documents of a kernel that has several
        self._loop: asyncio.AbstractEventLoop | None = None
        core.services.find_notebook = self._find_notebook
        core.services.notebook_at = self._notebook_at

    async def refresh(self) -> None:
        self._loop = asyncio.get_running_loop()
        with contained("following the server's kernels"):
            self._follow_other_provisioners()
            await self._name_notebooks()
            self._core.keep_in_step(self._managers().keys(), self._notebooks)

    async def status(self) -> list[Json]:
        known = await asyncio.wrap_future(self._core.statuses()) if self._core.is_open else {}
        services, copies = self._core.services, {}
        if self._core.is_open:
            copies = await asyncio.wrap_future(services.owner.ask(services.copies.statuses))
        return [
            self._status_of(id, each, known.get(id)) | {"copy": copies.get(id)}
            for id, each in self._managers().items()
        ]

    @property
    def has_memory_guard(self) -> bool:
        return bool(self._core.services.settings.memory_guard)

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
                    self._restarters[kernel_id] = RestarterSource(self._core, kernel_id, manager)
                if kernel_id not in self._standalone and notice_of(kernel_id).exists():
                    self._standalone.add(kernel_id)
                    self._restarters[kernel_id].retire()
                    self._core.forget(kernel_id)
                self._restarters[kernel_id].refresh()

    async def _name_notebooks(self) -> None:
        has_kernels = bool(self._managers())
        sessions = (
            await ensure_async(self._server.session_manager.list_sessions()) if has_kernels else []
        )
        documents: dict[str, list[str]] = {}
        # Where a console shares a notebook's kernel, the notebook names it.
        for session in sorted(sessions, key=lambda session: session.get("type") != "notebook"):
            if session.get("kernel") and session.get("path"):
                documents.setdefault(session["kernel"]["id"], []).append(path_of(session))
        self._notebooks = {kernel_id: paths[0] for kernel_id, paths in documents.items()}
        self._shared = {kernel_id: paths for kernel_id, paths in documents.items() if paths[1:]}

    def _find_notebook(self, draft: IncidentDraft) -> str | None:
        """On a worker. If the event loop is busy, the names from the last refresh will do."""
        if self._loop and self._loop.is_running():
            with contextlib.suppress(concurrent.futures.TimeoutError):
                naming = asyncio.run_coroutine_threadsafe(self._name_notebooks(), self._loop)
                naming.result(_NAMING_SECONDS)
        cell, paths = draft.evidence.cell, self._shared.get(draft.kernel.id)
        if paths and cell and cell.id:
            return holder_of_cell(paths, cell.id, self._server.root_dir)
        return self._notebooks.get(draft.kernel.id, draft.notebook)

    def _notebook_at(self, path: str) -> str | None:
        """From JPY_SESSION_NAME, which is all that there is until the session exists."""
        if not path.endswith(".ipynb"):
            return None
        with contextlib.suppress(ValueError):
            root = self._server.root_dir
            return Path(os.path.join(root, path)).relative_to(root).as_posix()
        return None

    def _status_of(self, kernel_id: str, manager: KernelManager, known: Status | None) -> Json:
        status = status_json(kernel_id, manager.kernel_name, self._notebooks.get(kernel_id), known)
        if kernel_id in self._standalone:
            return status | {"watch_reason": _WATCHES_ITSELF}
        reason = _ON_GATEWAY if self._server.gateway_config.gateway_enabled else _NOT_LAUNCHED
        return status if known else status | {"watch_reason": reason}
