"""Runs each trial in a confinement of its own, and repeats one that failed for a reason of ours."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

from .. import units
from ..model import Exit, Incident
from ..serial import from_json, to_json
from ..standalone.inside.split import WATCHED_VARIABLE
from ..system.child_process import last_lines, python_command
from ..system.installs.disk import read_text
from .confinement.kinds import Confinement
from .leftovers import MARK_VARIABLE, end_processes, remove_folder
from .limits import START_SECONDS, VERDICT_SECONDS, TrialLimits
from .refusal import Cancelled, NoTrials
from .slices import Program
from .trial import Change, Run, Statement, TrialRequest
from .variables import KernelVariables

_ATTEMPTS, _POLL_SECONDS, _LONGEST_LOG = 4, 0.05, 64 << 10
_MOST_CHANGED_FILES = 10_000
_NO_CHANGE = Change()


class TrialLauncher:
    def __init__(
        self,
        incident: Incident,
        folder: Path,
        confinement: Confinement,
        variables: KernelVariables,
        limits: TrialLimits,
        cancelled: threading.Event,
    ) -> None:
        self.confinement, self.variables, self.limits, self.runs = confinement, variables, limits, 0
        self._folder, self._cancelled = folder, cancelled
        self._mark = {MARK_VARIABLE: str(folder / "run")}  # What fetches meanwhile must live on.
        ours = {WATCHED_VARIABLE: "1", "PYTHONDONTWRITEBYTECODE": "1", **self._mark}
        values = {**variables.values, **ours}
        self._request = TrialRequest(incident, limits, "", "", values, variables.are_the_kernels)

    def run(self, program: Program, change: Change = _NO_CHANGE) -> Run:
        statements = (
            Statement(step.number, step.cell, step.source, step.is_fatal, step.is_endless)
            for step in program
        )
        run = self._run(replace(self._request, statements=tuple(statements), change=change))
        if run.ending == "failed":
            raise NoTrials(f"A trial could not be run, in {_ATTEMPTS} attempts. {run.words}")
        return run

    def run_script(self, script: str) -> Exit:
        """Run a script with no kernel. The status is empty if it did not end by itself."""
        return self._run(replace(self._request, script=script)).exit

    def _run(self, request: TrialRequest) -> Run:
        self.runs += 1
        for _ in range(_ATTEMPTS):
            folder = self._folder / "run"
            try:
                run = self._attempt(request, folder)
            except OSError as error:
                run = Run("failed", str(error))
            finally:
                remove_folder(folder)
            if run.ending != "failed":
                break
        return run

    def _attempt(self, request: TrialRequest, folder: Path) -> Run:
        (scratch := folder / "scratch").mkdir(parents=True)
        setup = self.confinement.set_up(folder)
        variables = {**request.variables, **setup.variables}
        request = replace(request, scratch=str(scratch), cwd=setup.cwd, variables=variables)
        with (folder / "log").open("wb") as log, (folder / "answer").open("wb") as answer:
            process = subprocess.Popen(
                [*setup.prefix, *python_command(f"{__package__}.inside_trial")],
                stdin=subprocess.PIPE,  # The variables' values never reach a disk.
                env={**os.environ, **self._mark},
                stdout=answer,
                stderr=log,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        try:
            if stopped := self._follow(process, json.dumps(to_json(request)).encode()):
                return stopped
        finally:
            end_processes(str(folder))
            process.wait()
        said = read_text(str(folder / "log"), _LONGEST_LOG)
        print(said, end="", file=sys.stderr, flush=True)
        try:
            run = from_json(Run, json.loads((folder / "answer").read_bytes()))
        except ValueError:
            return Run("failed", " ".join(last_lines(said)) or "Its watcher ended early.")
        changed = (path for path in setup.changed_files() if "__pycache__" not in path)
        return replace(run, changed_files=tuple(itertools.islice(changed, _MOST_CHANGED_FILES)))

    def _follow(self, process: "subprocess.Popen[bytes]", request: bytes) -> Run | None:
        """Wait for the trial to end. Return a `Run` only if it has to be stopped from outside."""
        assert process.stdin is not None
        with contextlib.suppress(OSError), process.stdin as pipe:  # Its log will say why.
            pipe.write(request)
        deadline = time.monotonic() + 2 * START_SECONDS + self.limits.seconds + VERDICT_SECONDS
        least_free = shutil.disk_usage(self._folder).free - self.limits.files
        while not self._cancelled.is_set():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
                return None
            if shutil.disk_usage(self._folder).free < least_free:
                limit = units.size(self.limits.files)
                return Run("overrun", f"It was stopped at its limit of {limit} of files.")
            if time.monotonic() > deadline:
                return Run("failed", "Its watcher stopped answering.")
        raise Cancelled
