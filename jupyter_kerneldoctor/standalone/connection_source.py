"""This source finds a standalone kernel's ports and notebook, which no kernel manager tells us."""

from urllib.parse import unquote

from ..monitor.cell_notices import VS_CODE_CELL
from ..monitor.kernel_monitor import KernelMonitor
from ..monitor.sources.base import Source
from ..monitor.state import events
from ..monitor.state.events import Event
from ..monitor.watcher import KernelWatcher
from ..serial import Json
from .launch import read_connection

_PROBE_SECONDS = 5


class ConnectionSource(Source):
    def __init__(self, monitor: KernelMonitor, kernel: KernelWatcher, file: str | None) -> None:
        self._monitor, self._kernel, self._file = monitor, kernel, file
        self._connection: Json | None = None
        self._is_subscribed = False

    def start(self) -> None:
        self._read()
        # A subscriber takes 9 MB, and the probe makes it needless.
        wait = _PROBE_SECONDS if self._kernel.state.launch.expects_probe else 0
        self._monitor.loop.later(wait, self._subscribe)

    def on_event(self, event: Event) -> None:
        match event:
            case events.ProbeAttached(connection_file=file) if file:
                self._file = file
                self._read()
            case events.ProbeLost():
                self._subscribe()
            case events.CellStarted(run) if cell := VS_CODE_CELL.match(run.id or ""):
                notebook = unquote(cell[1])
                if notebook.endswith(".ipynb") and notebook != self._kernel.state.notebook:
                    self._kernel.emit(events.Renamed(notebook))

    def _read(self) -> None:
        """Read the connection file early, since a client may delete it."""
        if connection := self._file and read_connection(self._file):
            self._connection = connection
            self._kernel.emit(events.ConnectionFound(connection))

    def _subscribe(self) -> None:
        kernel = self._kernel
        if self._is_subscribed or kernel.state.has_probe or kernel.state.is_dying:
            return
        self._read()
        if self._connection:
            self._is_subscribed = True
            self._monitor.follow_iopub(kernel, self._connection)
            # It may be past its start, and silent.
            self._monitor.loop.later(1, kernel.sources.request_kernel_info)
