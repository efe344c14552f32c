"""This module finds an incident's notebook, even if the kernel is shared or the file has moved."""

import asyncio
import concurrent.futures
import contextlib
import json
import os
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from jupyter_core.utils import ensure_async
from jupyter_server.serverapp import ServerApp

from ..incidents.draft import IncidentDraft
from ..incidents.store.saves import About
from ..monitor.kernel_monitor import KernelMonitor
from ..serial import Json

_NAMING_SECONDS = 0.25
_LONGEST_NOTEBOOK = 64 << 20


class NotebookNames:
    """This class knows which notebook each of the server's kernels belongs to."""

    def __init__(self, server: ServerApp) -> None:
        self._server = server
        self.by_kernel: dict[str, str] = {}
        self._shared: dict[str, list[str]] = {}  # all the documents of a kernel that has several
        self._loop: asyncio.AbstractEventLoop | None = None

    async def refresh(self) -> None:
        self._loop = asyncio.get_running_loop()
        has_kernels = bool(self._server.kernel_manager.list_kernel_ids())
        sessions = (
            await ensure_async(self._server.session_manager.list_sessions()) if has_kernels else []
        )
        documents: dict[str, list[str]] = {}
        # Where a console shares a notebook's kernel, the notebook names it.
        for session in sorted(sessions, key=lambda session: session.get("type") != "notebook"):
            if session.get("kernel") and session.get("path"):
                documents.setdefault(session["kernel"]["id"], []).append(path_of(session))
        self.by_kernel = {kernel_id: paths[0] for kernel_id, paths in documents.items()}
        self._shared = {kernel_id: paths for kernel_id, paths in documents.items() if paths[1:]}

    def of_incident(self, draft: IncidentDraft) -> str | None:
        """Name a draft's notebook, from a thread pool. If Jupyter is busy, the last names do."""
        if self._loop and self._loop.is_running():
            with contextlib.suppress(concurrent.futures.TimeoutError):
                naming = asyncio.run_coroutine_threadsafe(self.refresh(), self._loop)
                naming.result(_NAMING_SECONDS)
        cell, paths = draft.evidence.cell, self._shared.get(draft.kernel.id)
        if paths and cell and cell.id:
            return holder_of_cell(paths, cell.id, self._server.root_dir)
        return self.by_kernel.get(draft.kernel.id, draft.notebook)

    def kernel_for(self, save: About) -> str | None:
        """Return the kernel that a save's notebook has now. This uses the disk."""
        root, own = self._server.root_dir, self.by_kernel.get(save.kernel_id)
        for kernel_id, first in self.by_kernel.items():
            paths = [real_path(root, each) for each in self._shared.get(kernel_id, [first])]
            if save.notebook in paths and not save.notebook_deleted:
                return kernel_id
        # A rename can leave a session behind at the old name, with a kernel that nobody uses.
        has_moved = bool(
            save.notebook and not save.notebook_deleted and os.path.exists(save.notebook)
        )
        is_left_behind = has_moved and not (own and os.path.exists(real_path(root, own)))
        is_here = save.kernel_id in self._server.kernel_manager
        return save.kernel_id if is_here and not is_left_behind else None

    def at_path(self, path: str) -> str | None:
        """Name a notebook from JPY_SESSION_NAME, which is all there is until the session exists."""
        if not path.endswith(".ipynb"):
            return None
        with contextlib.suppress(ValueError):
            root = self._server.root_dir
            return Path(os.path.join(root, path)).relative_to(root).as_posix()
        return None


def path_of(session: Json) -> str:
    """Return the path of a session's document. JupyterLab opens a session at `folder/UUID`, and
    renames it only once the kernel is up."""
    folder, file = posixpath.split(str(session["path"]))
    if session.get("name") and re.fullmatch(
        r"(?:.*-)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", file
    ):
        return posixpath.join(folder, posixpath.basename(str(session["name"])))
    return str(session["path"])


def holder_of_cell(paths: Sequence[str], cell_id: str, root: str) -> str | None:
    """Return the one notebook that has this cell saved in it, or else None."""
    holders = [path for path in paths if json.dumps(cell_id).encode() in _saved(Path(root, path))]
    return holders[0] if len(holders) == 1 else None


def follow_change(monitor: KernelMonitor, root: str, old: str, new: str | None) -> None:
    """Update the incidents and saves under a file or folder. `new` is None if it was deleted."""
    old, incidents = old.strip("/"), monitor.incidents
    monitor.saves.follow_change(real_path(root, old), new and real_path(root, new.strip("/")))
    for incident in incidents.store.list():
        path = incident.get("notebook") or ""
        if (path == old or path.startswith(f"{old}/")) and not incident.get("notebook_deleted"):
            moved = new is not None and new.strip("/") + path.removeprefix(old)
            incidents.update(
                incident["id"], {"notebook": moved} if moved else {"notebook_deleted": True}
            )


def real_path(root: str, path: str) -> str:
    return os.path.realpath(os.path.join(root, path))


def _saved(file: Path) -> bytes:
    try:
        with file.open("rb") as notebook:
            return notebook.read(_LONGEST_NOTEBOOK)
    except OSError:
        return b""
