"""The program inside the confinement. It runs one trial, under a watch that stores nothing.

It reads a `TrialRequest` from stdin and writes a `Run` to stdout, both as JSON.
"""

import contextlib
import itertools
import json
import os
import queue
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jupyter_client.manager import KernelManager

from ..config import KernelDoctor
from ..containment import contained
from ..diagnosis.parsing.terminal_text import printable
from ..incidents.manager import IncidentManager
from ..incidents.report.script import IDLE_WAIT_SECONDS, INTERRUPT_AFTER_SECONDS
from ..incidents.store.incidents import IncidentStore
from ..model import Incident
from ..monitor.kernel_monitor import KernelMonitor
from ..serial import Json, from_json, to_json
from ..system.child_process import Child
from ..watch.provisioner import MONITOR_ATTRIBUTE
from .changed_launch import launch_for
from .limits import START_SECONDS, VERDICT_SECONDS, LimitChecker, Overrun
from .same_death import is_same_death
from .steps import is_of_start
from .trial import Change, Raised, Run, Statement, TrialRequest

_POLL_SECONDS, _WORKER_SECONDS = 0.02, 1
_LONGEST_TRACEBACK = 4000
_PROGRESS = "kerneldoctor-reached"


class _Died(Exception):
    def __init__(self, death: Incident) -> None:
        self.death = death


class _Failed(Exception):
    pass


class KernelTrial:
    def __init__(self, request: TrialRequest) -> None:
        self._request, self._incident = request, request.incident
        self._progress = Path(request.scratch, _PROGRESS)
        self._errors: list[Raised] = []
        self._sent = -1
        self._verdicts: queue.SimpleQueue[Incident] = queue.SimpleQueue()
        settings = KernelDoctor(
            cell_message=False, rescue=False, flight_recorder=False, memory_warnings=False
        )
        store = IncidentStore(lambda message: None, Path(request.scratch, "store"))
        incidents = IncidentManager(
            settings, lambda message: None, [self._verdicts.put], store=store
        )
        monitor = KernelMonitor(settings, incidents, lambda message: None)
        monitor.start()
        self._manager = KernelManager(kernel_name=self._incident.kernel.name or "python3")
        self._launch = launch_for(request)
        self._manager._kernel_spec = self._launch.spec
        self._manager.connection_file = os.path.join(request.scratch, "ports.json")
        setattr(self._manager, MONITOR_ATTRIBUTE, monitor)

    def run(self) -> Run:
        self._progress.mkdir()
        try:
            if unstarted := self._start():
                return unstarted
            self._run_cells()
        except _Failed as failure:
            return Run("failed", str(failure))
        except _Died as died:
            is_same, words = is_same_death(died.death, self._incident), died.death.diagnosis.summary
            return Run("same" if is_same else "other", words, tuple(self._errors), self._reached())
        except Overrun as overrun:
            last_cell, reached = len(self._incident.history.cells) - 1, self._reached()
            is_same = (
                overrun.is_of_memory
                and self._incident.diagnosis.category == "out-of-memory"
                and any(
                    (s.number, s.cell) == (reached, last_cell) for s in self._request.statements
                )
            )
            return Run("same" if is_same else "overrun", str(overrun), tuple(self._errors), reached)
        return Run("survived", errors=tuple(self._errors), reached=self._reached())

    def _start(self) -> Run | None:
        """Start the kernel. If it does not, return how the trial ended, or blame ourselves."""
        request, manager, launch = self._request, self._manager, self._launch
        is_ipykernel = any("ipykernel" in word for word in launch.spec.argv)
        arguments = ["--HistoryManager.hist_file=:memory:"] * is_ipykernel
        is_changed = replace(request.change, first_cell="") != Change()
        try:
            manager.start_kernel(cwd=launch.cwd, env=launch.variables, extra_arguments=arguments)
            pid = getattr(manager.provisioner, "pid", 0)
            self._limits = LimitChecker(pid, START_SECONDS, request.limits.memory)
            self._client = manager.blocking_client()
            self._client.start_channels(iopub=False, stdin=False, hb=False, control=False)
            self._await_reply(self._client.kernel_info())
        except _Died as died:
            diagnosis, was_start = died.death.diagnosis, is_of_start(self._incident)
            if was_start and is_same_death(died.death, self._incident):
                return Run("same", diagnosis.summary)
            if diagnosis.cause == "port-unavailable" or not (is_changed or was_start):
                raise _Failed(diagnosis.summary) from None
            return Run("unstarted", diagnosis.summary)
        except (OSError, Overrun) as error:
            if is_changed:
                return Run("unstarted", str(error))
            raise _Failed(f"The kernel did not start. {error}") from None
        self._limits = LimitChecker(pid, request.limits.seconds, request.limits.memory)
        return None

    def _run_cells(self) -> None:
        change = self._request.change
        if change.packages:  # A kernelspec or a wrapper may have set its own PYTHONPATH.
            first = f"__import__('sys').path.insert(0, {change.packages!a})"
            self._execute([Statement(-1, -1, first)])
        if change.first_cell:
            self._execute([Statement(-1, -1, change.first_cell)])
        for _, cell in itertools.groupby(self._request.statements, lambda each: each.cell):
            statements = list(cell)
            while statements:
                statements = self._execute(statements)
        deadline = time.monotonic() + _seconds_to_linger(self._incident)
        self._check()
        while time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            self._check()

    def _execute(self, statements: list[Statement]) -> list[Statement]:
        """Run statements as one cell, and return those that are still to run after an exception.

        The dead kernel got past each but the fatal ones, so an exception there is the trial's
        own, such as a refused connection. It must not cost the rest of the cell."""
        lines, self._sent = [statements[0].source], statements[0].number
        for each in statements[1:]:
            mark = str(self._progress / str(each.number))
            lines += [f"__import__('os').mkdir({mark!a})", each.source]
        request = self._client.execute("\n".join(lines), allow_stdin=False, stop_on_error=False)
        is_endless = statements[-1].is_endless
        reply = self._await_reply(request, INTERRUPT_AFTER_SECONDS if is_endless else None)
        if reply["status"] == "ok":
            return []
        reached = self._reached()
        stopped, *rest = (each for each in statements if each.number >= reached)
        if not stopped.is_endless:
            self._errors.append(Raised(stopped.number, _traceback(reply)))
        return [] if stopped.is_fatal else rest

    def _reached(self) -> int:
        return max([self._sent, *map(int, os.listdir(self._progress))])

    def _await_reply(self, request: str, interrupt_after: float | None = None) -> Json:
        interrupt_at = interrupt_after and time.monotonic() + interrupt_after
        while True:
            with contextlib.suppress(queue.Empty):
                message = self._client.get_shell_msg(timeout=_POLL_SECONDS)
                if message["parent_header"].get("msg_id") == request:
                    return dict(message["content"])
            self._check()
            if interrupt_at and time.monotonic() > interrupt_at:
                interrupt_at = self._manager.interrupt_kernel()

    def _check(self) -> None:
        """Raise if the trial is over."""
        has_ended = not self._manager.is_alive()
        with contextlib.suppress(queue.Empty):
            while verdict := self._verdicts.get(timeout=VERDICT_SECONDS * has_ended):
                if verdict.kind in ("death", self._incident.kind):
                    raise _Died(verdict)
        if has_ended:
            raise _Failed("The kernel ended, and no verdict came.")
        self._limits.check()


def run_script(request: TrialRequest) -> Run:
    path = Path(request.scratch, "script", "reproducer.py")
    path.parent.mkdir()
    path.write_text(request.script or "", "utf-8")
    launch = launch_for(request)
    variables = {**launch.variables, **launch.spec.env, "MPLBACKEND": "agg"}
    paths = [variables.get("PYTHONPATH"), request.cwd]
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    command = [request.incident.runtime.interpreter or "", str(path)]
    try:
        with Child(command, variables, request.cwd) as child:
            limits = LimitChecker(child.pid, request.limits.seconds, request.limits.memory)
            while not (ending := child.wait(_POLL_SECONDS)):
                limits.check()
            return Run("other", exit=ending)
    except Overrun as overrun:
        return Run("overrun", str(overrun))


def _traceback(reply: Json) -> str:
    parts = reply.get("traceback")
    whole = printable("\n".join(map(str, parts[1:])) if isinstance(parts, Sequence) else "")
    shown = "\n".join(line for line in whole.split("\n") if _PROGRESS not in line)
    first = printable(f"{reply.get('ename')}: {reply.get('evalue')}").replace("\n", " ")[:300]
    return f"{first}\n{shown[-_LONGEST_TRACEBACK:].strip()}"


def _seconds_to_linger(incident: Incident) -> float:
    """Return how long a thread or a task may take to crash, or a worker's death to be filed."""
    if is_of_start(incident):
        return 0
    if incident.origin or not incident.cell:
        return IDLE_WAIT_SECONDS
    return _WORKER_SECONDS if incident.kind == "worker" else 0


def main() -> None:
    request = from_json(TrialRequest, json.load(sys.stdin))
    # Apart from the standard descriptors, to which the kernel's output goes.
    answer, sys.stderr = os.dup(1), open(os.dup(2), "w", errors="backslashreplace")  # noqa: SIM115
    for descriptor in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    os.chdir(request.scratch)
    # The probe's socket needs a short path, and can be nowhere but in the scratch folder.
    short_path = f"/proc/{os.getpid()}/cwd"
    tempfile.tempdir = short_path if os.path.exists(short_path) else request.scratch
    run = Run("failed", "The program that watches it failed.")
    with contained("running a trial"):
        run = KernelTrial(request).run() if request.script is None else run_script(request)
    with open(answer, "w") as file:
        json.dump(to_json(run), file)
    sys.stderr.flush()
    os._exit(0)  # Whoever started us ends the kernel, and all that it started.


if __name__ == "__main__":
    main()
