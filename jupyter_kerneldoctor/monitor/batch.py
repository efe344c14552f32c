"""This module starts a monitor with no server, as for nbconvert. Its verdicts go to stderr."""

from traitlets.config import Config

from ..config import config_from_files, read_settings
from ..diagnosis.parsing.terminal_text import one_line
from ..incidents.fleet.log_wording import diagnosis_for_log
from ..incidents.manager import IncidentManager
from ..incidents.report.text import format_diagnosis, format_restore_line
from ..model import Incident
from .kernel_monitor import KernelMonitor
from .sources.console import Console


def start_batch_monitor(config: Config) -> KernelMonitor:
    consoles = {1: Console(1), 2: Console(2)}

    def say(text: str) -> None:
        """Write to stderr after the kernel's own last output."""
        consoles[2].write(text.encode(errors="backslashreplace"))
        consoles[2].flush()

    def warn(message: str) -> None:
        say(f"kerneldoctor: {one_line(message)}\n")

    def say_verdict(incident: Incident) -> None:
        if incident.kind == "error" or incident.count > 1:
            return
        diagnosis = diagnosis_for_log(incident, incidents.catalogue)
        if incident.kind == "warning":
            warn(diagnosis.summary)
        else:
            more = f"Details: jupyter kerneldoctor show {incident.id}"
            details = "\n".join([*format_restore_line(incident), more])
            say(f"\nkerneldoctor: {format_diagnosis(diagnosis)}\n\n{details}\n\n")

    # Not every runner is a Jupyter application that has read the files already.
    settings = read_settings([config_from_files(), config], warn)
    incidents = IncidentManager(settings, warn, [say_verdict])
    monitor = KernelMonitor(settings, incidents, warn, consoles)
    monitor.start()
    return monitor
