"""The process that runs the trials. It tells its parent in lines of JSON, and ends with it."""

import contextlib
import json
import os
import queue
import signal
import sys
import threading
from dataclasses import replace
from pathlib import Path

from ..containment import report_failure
from ..diagnosis.operator_files import load_catalogue
from ..model import Incident
from ..serial import Json, from_json
from ..system.installs.inventory import inventory
from ..system.installs.managers import with_managers
from .attempts import Attempts
from .confinement.choosing import best_confinement
from .confinement.kinds import Confinement
from .experiments import plans_for
from .fetching.fetcher import Fetcher
from .fixing import FixFinder
from .job import Options
from .kernelspec import kernelspec_of
from .launcher import TrialLauncher
from .leftovers import MARK_VARIABLE, clean_up
from .limits import limit_this_process, limits_for
from .minimizing import minimize
from .refusal import Cancelled, NoTrials
from .reproducing import Reproduction
from .steps import steps_of
from .variables import variables_for

_ANSWER_SECONDS = 3600


class Parent:
    def __init__(self) -> None:
        # Apart from the standard descriptors, to which the trials' own output would go.
        self._lines, self._news = open(os.dup(0), "rb"), os.dup(1)  # noqa: SIM115
        sys.stderr = open(os.dup(2), "w", errors="backslashreplace")  # noqa: SIM115
        for descriptor in (0, 1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        self.request: Json = json.loads(self._lines.readline())
        self.cancelled = threading.Event()
        self._answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def tell(self, **news: object) -> None:
        try:
            with open(self._news, "wb", closefd=False) as pipe:
                pipe.write(json.dumps(news).encode() + b"\n")
        except OSError:
            self.cancel()

    def agrees(self, question: Json) -> bool:
        self.tell(question=question)
        try:
            answer = self._answers.get(timeout=_ANSWER_SECONDS)
        except queue.Empty:
            raise Cancelled from None
        if self.cancelled.is_set():
            raise Cancelled
        return bool(json.loads(answer))

    def cancel(self) -> None:
        self.cancelled.set()
        self._answers.put(b"false")

    def _listen(self) -> None:
        for line in self._lines:
            self._answers.put(line)
        self.cancel()


def _work(parent: Parent, folder: Path) -> Json:
    request = parent.request
    incident = from_json(Incident, request["incident"])
    incident = replace(incident, runtime=with_managers(incident.runtime))
    options = from_json(Options, request["options"])
    steps = steps_of(incident)
    variables = variables_for(incident.runtime, options.variables, kernelspec_of(incident).env)
    cwd, confinement = incident.runtime.cwd or "", None
    if not options.unprotected:
        places = [incident.runtime.prefix, *map(variables.values.get, ("HOME", "TMPDIR"))]
        confinement = best_confinement(folder, cwd, options.network, list(filter(None, places)))
    if only_imports := not (confinement or options.unprotected):
        steps = steps_of(incident, only_imports)
    limits = limits_for(incident, folder, options.seconds, options.memory)
    confinement = confinement or Confinement(cwd)
    launcher = TrialLauncher(incident, folder, confinement, variables, limits, parent.cancelled)
    reproduction = Reproduction(incident, steps, launcher, parent, only_imports)
    if request["goal"] == "minimize":
        return minimize(reproduction)
    packages, is_over = inventory(incident.runtime), threading.Event()
    names = {*variables.values, *kernelspec_of(incident).env}
    plans = plans_for(incident, packages, names, load_catalogue(lambda message: None))
    fetcher = Fetcher(incident.runtime, packages, folder, parent.cancelled, is_over)
    with contextlib.closing(Attempts(incident.runtime, names, fetcher)) as attempts:
        try:
            return FixFinder(reproduction, attempts).find(plans)
        finally:
            is_over.set()


def main() -> None:
    parent = Parent()
    signal.signal(signal.SIGTERM, lambda *_: parent.cancel())
    folder = parent.request["folder"]
    os.mkdir(folder, 0o700)
    limit_this_process()
    os.environ[MARK_VARIABLE] = folder
    try:
        news = {"result": _work(parent, Path(folder))}
    except NoTrials as reason:
        news = {"refusal": {"message": str(reason)}}
    except Cancelled:
        news = {"cancelled": {}}
    except Exception:
        report_failure("running trials")
        news = {"refusal": {"message": "The trials failed through a fault of kerneldoctor's."}}
    finally:
        clean_up(folder)
    parent.tell(**news)
    sys.stderr.flush()
    os._exit(0)  # A thread still holds the pipe from the parent.


if __name__ == "__main__":
    main()
