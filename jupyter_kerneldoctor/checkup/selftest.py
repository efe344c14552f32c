"""This module crashes throw-away kernels, to see what Kernel Doctor can do on this machine."""

import contextlib
import os
import queue
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

from ..config import KernelDoctor
from ..diagnosis.parsing.terminal_text import one_line
from ..incidents.manager import IncidentManager
from ..incidents.store.incidents import IncidentStore
from ..incidents.store.saves import RescueError
from ..model import Incident
from ..monitor.kernel_monitor import KernelMonitor
from ..monitor.rescue.restoring import Wanted
from ..monitor.sources.console import Console
from ..serial import Json, to_json
from ..watch.provisioner import MONITOR_ATTRIBUTE

_SECONDS, _LOOK_SECONDS = 120, 0.05
_OPENMP = "OMP: Error #15: Initializing libiomp5, but found libomp already initialized."
_SET_UP = """\
import ctypes, os, sys
c_library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
class Point:
    def __init__(self, x): self.x = x
point, numbers = Point(3), bytearray(range(256)) * 4096"""
_IS_BACK = "assert isinstance(point, Point) and (point.x, sum(numbers)) == (3, 32640 * 4096)"
_FATAL_LINE = 2
_NO_HISTORY = "--HistoryManager.hist_file=:memory:"


@dataclass(frozen=True)
class Crash:
    name: str
    cell: str
    category: str
    names_library: bool = True


CRASHES = (
    Crash("a memory fault", "pass\nctypes.c_int.from_address(8).value", "memory-fault"),
    Crash("OMP: Error #15", f"os.write(2, b'{_OPENMP}\\n')\nos.abort()", "runtime-conflict"),
    Crash("a library's exit()", "pass\nc_library.exit(7)", "exit-call", names_library=False),
)


@dataclass(frozen=True)
class Ability:
    name: str  # diagnosis, line, library or restore
    works: bool
    reason: str | None


class NoKernel(Exception):
    """The kernel did not start, or did not answer. The argument says why."""


class Selftest:
    """Its incidents go to a temporary folder. Its saves go where real ones do, and are deleted."""

    def __init__(self, spec: KernelSpec, settings: KernelDoctor, folder: str) -> None:
        self._spec, self._folder = spec, folder
        self._deaths: queue.SimpleQueue[Incident] = queue.SimpleQueue()
        store = IncidentStore(lambda message: None, Path(folder, "store"))
        incidents = IncidentManager(settings, lambda message: None, [self._note], store=store)
        consoles = dict.fromkeys((1, 2), Console(os.open(os.devnull, os.O_WRONLY)))
        self.monitor = KernelMonitor(settings, incidents, lambda message: None, consoles)

    def try_crash(self, crash: Crash) -> list[Ability]:
        manager = KernelManager(connection_file=os.path.join(self._folder, "ports.json"))
        manager._kernel_spec = self._spec
        setattr(manager, MONITOR_ATTRIBUTE, self.monitor)
        with contextlib.ExitStack() as ending:
            ending.callback(self._end, manager)
            try:
                manager.start_kernel(cwd=self._folder, extra_arguments=[_NO_HISTORY])
            except OSError as error:
                raise NoKernel(f"The kernel could not be started: {error}") from None
            if error_name := self._run(manager, _SET_UP):
                raise NoKernel(f"The kernel cannot run the test's Python code: {error_name}.")
            death = self._die(manager, crash.cell)
            reasons = {"diagnosis": _wrong_diagnosis(death, crash), "line": _wrong_line(death)}
            if crash.names_library:
                reasons["library"] = _no_library(death)
            reasons["restore"] = self._failed_restore(manager, death)
        return [Ability(name, not reason, reason) for name, reason in reasons.items()]

    def _note(self, incident: Incident) -> None:
        if incident.kind == "death":
            self._deaths.put(incident)

    def _run(self, manager: KernelManager, cell: str) -> str | None:
        """Return the name of the cell's exception, if it raised one."""
        with _shell_of(manager) as client:
            request, deadline = client.execute(cell), time.monotonic() + _SECONDS
            while manager.is_alive() and time.monotonic() < deadline:
                with contextlib.suppress(queue.Empty):
                    reply: Json = client.get_shell_msg(timeout=_LOOK_SECONDS)
                    if reply["parent_header"].get("msg_id") == request:
                        return reply["content"].get("ename")  # type: ignore[no-any-return]
        if manager.is_alive():
            raise NoKernel(f"The kernel did not answer within {_SECONDS} s.")
        raise NoKernel(f"The kernel died too early. {self._next_death().diagnosis.summary}")

    def _die(self, manager: KernelManager, cell: str) -> Incident:
        with _shell_of(manager) as client:
            client.execute(cell)
            return self._next_death()

    def _next_death(self) -> Incident:
        try:
            return self._deaths.get(timeout=_SECONDS)
        except queue.Empty:
            raise NoKernel(f"No death was reported within {_SECONDS} s.") from None

    def _failed_restore(self, manager: KernelManager, death: Incident) -> str | None:
        try:
            save = self.monitor.saves.of_incident(to_json(death))
            manager.restart_kernel(now=True)
            answer = self.monitor.rescuer.restore(save, death.kernel.id, Wanted())
        except RescueError as reason:
            return str(reason)
        if answer["skipped"]:
            return "{name} did not come back. {reason}".format(**answer["skipped"][0])
        return "The variables came back changed." if self._run(manager, _IS_BACK) else None

    def _end(self, manager: KernelManager) -> None:
        if manager.has_kernel:
            manager.shutdown_kernel(now=True)
        for save in self.monitor.saves.all():
            if save.about.kernel_id == manager.kernel_id:
                save.delete()


@contextlib.contextmanager
def selftest(spec: KernelSpec, settings: KernelDoctor) -> Iterator[Selftest]:
    settings.flight_recorder = settings.cell_message = False
    spec.metadata = {"kernel_provisioner": {"provisioner_name": "kerneldoctor"}}
    with tempfile.TemporaryDirectory(prefix="kerneldoctor-", ignore_cleanup_errors=True) as folder:
        test = Selftest(spec, settings, folder)
        test.monitor.start()
        try:
            yield test
        finally:
            test.monitor.close()


@contextlib.contextmanager
def _shell_of(manager: KernelManager) -> Iterator[BlockingKernelClient]:
    client = manager.blocking_client()
    client.start_channels(iopub=False, stdin=False, hb=False, control=False)
    try:
        yield client
    finally:
        client.stop_channels()


def _wrong_diagnosis(death: Incident, crash: Crash) -> str | None:
    is_right = death.diagnosis.category == crash.category
    return (
        None
        if is_right
        else f"It was taken for something else: {one_line(death.diagnosis.summary)}"
    )


def _wrong_line(death: Incident) -> str | None:
    line = death.cell and death.cell.line
    if line == _FATAL_LINE:
        return None
    problem = f"Line {line} was blamed, and not line {_FATAL_LINE}." if line else "It is not known."
    return f"{problem} {'' if death.python_stack else 'The kernel left no Python stack.'}".strip()


def _no_library(death: Incident) -> str | None:
    if any(frame.library for frame in death.native_stack):
        return None
    return death.native_stack_note or "The kernel left no native stack."
