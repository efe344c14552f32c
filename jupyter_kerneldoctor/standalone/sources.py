"""The source that finds a kernel's ports and notebook, which no kernel manager tells us."""

import re
from urllib.parse import unquote

from ..monitor import events
from ..monitor.events import Event
from ..monitor.services import Services
from ..monitor.sources.source import Source
from ..monitor.watcher import KernelWatcher
from .launch import read_connection

_PROBE_SECONDS = 5
_VS_CODE_CELL = re.compile(r"vscode-notebook-cell:(?://[^/]*)?(.+\.ipynb)#")


class Surroundings(Source):
    def __init__(self, services: Services, kernel: KernelWatcher, file: str | None) -> None:
        self._services, self._kernel, self._file = services, kernel, file
        self._is_subscribed = False

    def start(self) -> None:
        self._read()
        # A subscriber takes 9 MB, and the probe makes it needless.
        wait = _PROBE_SECONDS if self._kernel.state.launch.expects_probe else 0
        self._services.owner.later(wait, self._subscribe)

    def hear(self, event: Event) -> None:
        match event:
            case events.ProbeAttached(connection_file=file) if file:
                self._file = file
                self._read()
            case events.ProbeLost():
                self._subscribe()
            case events.CellStarted(run) if cell := _VS_CODE_CELL.match(run.id or ""):
                if (notebook := unquote(cell[1])) != self._kernel.state.notebook:
                    self._kernel.emit(events.Renamed(notebook))

    def _read(self) -> None:
        """Early, since a client may delete the file."""
        if connection := self._file and read_connection(self._file):
            self._kernel.cell_message.connection = connection

    def _subscribe(self) -> None:
        kernel = self._kernel
        if self._is_subscribed or kernel.state.has_probe or kernel.death.has_begun:
            return
        self._read()
        if connection := kernel.cell_message.connection:
            from ..monitor.sources.iopub import IopubSource

            self._is_subscribed = True
            source = IopubSource(self._services, kernel.emit, connection)
            kernel.add_source(source)
            # It may be past its start, and silent.
            self._services.owner.later(1, source.greet)
