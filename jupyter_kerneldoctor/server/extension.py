"""This module wires the monitor into a Jupyter server."""

from jupyter_client.provisioning.factory import KernelProvisionerFactory
from jupyter_events import EventLogger
from jupyter_server.extension.application import ExtensionApp
from jupyter_server.serverapp import ServerApp
from tornado.ioloop import IOLoop, PeriodicCallback

from ..config import KernelDoctor, read_settings
from ..containment import contained, log_to
from ..diagnosis.parsing.terminal_text import one_line
from ..incidents.fleet.log_wording import diagnosis_for_log
from ..incidents.fleet.record import line_of, record_of
from ..incidents.manager import Action, IncidentManager
from ..incidents.report.text import format_paragraph
from ..model import Incident
from ..monitor.concurrency.thread_pool import ThreadPool
from ..monitor.kernel_monitor import KernelMonitor
from ..serial import Json
from ..watch.provisioner import MONITOR_ATTRIBUTE
from . import incident_event, metrics
from .activity_handler import ACTIVITY_ROUTES
from .handlers import ROUTES
from .kernels import ServerKernels
from .metrics_handler import MetricsHandler
from .notebooks import NotebookNames, follow_change
from .rescue_handlers import RESCUE_ROUTES
from .server_side_runs import release_after_restart
from .trial_handlers import TRIAL_ROUTES
from .trials import LatestTrials
from .unasked_shutdowns import UnaskedShutdowns

_KERNEL_EVENT = "https://events.jupyter.org/jupyter_server/kernel_actions/v1"
_CONTENTS_EVENT = "https://events.jupyter.org/jupyter_server/contents_service/v1"
_REFRESH_MILLISECONDS = 2000
_TIDYING_SECONDS = 60


class KernelDoctorExtension(ExtensionApp):
    name = "kerneldoctor"
    classes = [KernelDoctor]  # noqa: RUF012

    _monitor: KernelMonitor | None = None

    @property
    def _server(self) -> ServerApp:
        assert self.serverapp is not None
        return self.serverapp

    def initialize_settings(self) -> None:
        log_to(self.log)
        assert self._server.event_logger is not None
        self._loop, self._events = IOLoop.current(), self._server.event_logger
        settings = read_settings([self.config, self._server.config], self._warn)
        self._reading = ThreadPool("reading what is stored", 4)
        self._computing = ThreadPool("explaining a log, or writing a report", 2)
        self._events.register_event_schema(incident_event.SCHEMA)
        self._metrics, self._registry = metrics.registered(settings.lean_metrics)
        incidents = IncidentManager(
            settings,
            self._warn,
            on_verdict=[self._metrics.count, self._log_verdict],
            on_delay=self._metrics.note_delay,
        )
        self._trials = LatestTrials()
        incidents.on_change += [self._emit, self._trials.on_incident_changed]
        notebooks = NotebookNames(self._server)
        monitor = self._monitor = KernelMonitor(
            settings,
            incidents,
            self._warn,
            find_notebook=notebooks.of_incident,
            notebook_at=notebooks.at_path,
            root=self._server.root_dir,
        )
        self._kernels = ServerKernels(monitor, self._server, notebooks, self._reading)
        self._shutdowns = UnaskedShutdowns(monitor, self._server)
        monitor.start()
        setattr(self._server.kernel_manager, MONITOR_ATTRIBUTE, monitor)

        factory = KernelProvisionerFactory.instance(parent=self._server.kernel_manager)
        if factory.default_provisioner_name == "local-provisioner":
            if "kerneldoctor" in factory.provisioners:
                factory.default_provisioner_name = "kerneldoctor"
            else:
                self._warn("the package is not properly installed, so the watch is basic")

        # The event is prompt; the timer covers servers that emit none, and renames.
        if _KERNEL_EVENT in self._events.schemas:
            self._events.add_listener(schema_id=_KERNEL_EVENT, listener=self._on_kernel)
        if _CONTENTS_EVENT in self._events.schemas:
            self._events.add_listener(schema_id=_CONTENTS_EVENT, listener=self._on_file)
        self._timer = PeriodicCallback(self._kernels.refresh, _REFRESH_MILLISECONDS)
        self._loop.add_callback(self._start, monitor)

    def initialize_handlers(self) -> None:
        assert self._monitor is not None
        parts = {
            "monitor": self._monitor,
            "kernels": self._kernels,
            "reading": self._reading,
            "computing": self._computing,
            "latest_trials": self._trials,
        }
        self.handlers = [
            (f"/api/kerneldoctor/{route}", handler, parts)
            for route, handler in (ACTIVITY_ROUTES | RESCUE_ROUTES | TRIAL_ROUTES | ROUTES).items()
        ]
        if token := self._monitor.settings.metrics_token:
            scraping = {"registry": self._registry, "token": token}
            self.handlers.insert(0, ("/api/kerneldoctor/metrics", MetricsHandler, scraping))

    async def stop_extension(self) -> None:
        """Close the monitor after the last kernel, which Jupyter shuts down only after this."""
        if self._monitor:
            self._timer.stop()
            await self._shutdowns.before_server_stops()
            self._kernels.close()
            self._monitor.close_after_last_kernel()
            for pool in (self._reading, self._computing):
                pool.close(deadline=0)

    async def _start(self, monitor: KernelMonitor) -> None:
        self._timer.start()
        with contained("listening for shutdowns"):
            self._shutdowns.listen()
        await self._kernels.refresh()
        self._reading.run(lambda: self._metrics.start_at_zero(monitor.incidents.catalogue))
        self._reading.run(monitor.incidents.prune)
        monitor.keep_saves_tidy(_TIDYING_SECONDS)
        if monitor.settings.flight_recorder:
            monitor.recover_lost_kernels()

    async def _on_kernel(self, logger: EventLogger, schema_id: str, data: dict) -> None:  # type: ignore[type-arg]
        match data.get("status") == "success" and data["action"]:
            case "interrupt" if self._monitor:  # As a message, it passes the provisioner by.
                self._monitor.note_interrupt(data["kernel_id"])
            case "restart":
                await release_after_restart(self._server, data["kernel_id"])
        await self._kernels.refresh()

    async def _on_file(self, logger: EventLogger, schema_id: str, data: dict) -> None:  # type: ignore[type-arg]
        if self._monitor and data["action"] in ("rename", "delete"):
            monitor, root, path = self._monitor, self._server.root_dir, data["path"]
            old, new = (data["source_path"], path) if data["action"] == "rename" else (path, None)
            monitor.change_incidents(lambda: follow_change(monitor, root, old, new))

    def _emit(self, action: Action, incident: Json) -> None:
        emit = contained("emitting an event")(self._events.emit)
        self._loop.add_callback(
            emit,
            schema_id=incident_event.SCHEMA_ID,
            data=incident_event.event_for(action, incident),
        )

    def _log_verdict(self, incident: Incident) -> None:
        if self._monitor and incident.count == 1:
            diagnosis = diagnosis_for_log(incident, self._monitor.incidents.catalogue)
            self.log.warning("%s", format_paragraph(incident, diagnosis))
            self.log.warning("%s", line_of(record_of(incident)))

    def _warn(self, message: str) -> None:
        self.log.warning("kerneldoctor: %s", one_line(message))
