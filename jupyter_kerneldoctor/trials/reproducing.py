"""Finds statements that die the same way, once the user has agreed to run them."""

import collections
from collections.abc import Sequence
from typing import Protocol

from ..model import Incident
from ..serial import Json
from .launcher import TrialLauncher
from .refusal import Cancelled
from .slices import Program, slices
from .steps import ONLY_IMPORTS, Step, is_of_start
from .trial import Run

PATIENT_RUNS = 14  # These miss a crash that comes one time in three once in 300.
_QUESTION = "This code will be run again, many times."
_START_QUESTION = "The kernel will be started again, many times, and given this code."
_UNPROTECTED_QUESTION = (
    "This code will be run again, many times, with no protection. Lines will be left out, so "
    "rearranged code will act on your real files. It can overwrite or delete files that your "
    "cells never touched, and it really sends whatever it sends."
)


class User(Protocol):
    def agrees(self, question: Json) -> bool: ...

    def tell(self, **news: object) -> None: ...


class Reproduction:
    """`deaths` and `runs` count each program's unchanged runs."""

    def __init__(
        self,
        incident: Incident,
        steps: Sequence[Step],
        launcher: TrialLauncher,
        user: User,
        only_imports: bool,
    ) -> None:
        self.incident, self.launcher, self.user = incident, launcher, user
        self._steps, self._only_imports = steps, only_imports
        self.slices = slices(steps)
        self.deaths = collections.Counter[Program]()
        self.runs = collections.Counter[Program]()
        self.last_death: dict[Program, Run] = {}
        self._last_run = Run("survived")

    def find(self) -> Program | None:
        """Return the smallest slice that dies."""
        # The whole history, in order, stops where the kernel did. A part of it might run on.
        if not self._steps[-1].is_known_to_have_run and self.dies(self.slices[-1], 1):
            self._forget_unreached(self.slices[-1])
        found = next((program for program in self.slices if self.has_died(program, 1)), None)
        if found is None and self.has_died(self.slices[-1], PATIENT_RUNS):
            found = self.slices[-1]
        return None if found is None else self._forget_unreached(found)

    def dies(self, program: Program, tries: int) -> bool:
        for _ in range(tries):
            self.user.tell(progress=f"Run {self.launcher.runs + 1}: {counted(len(program))}")
            run = self._last_run = self.launcher.run(program)
            self.runs[program] += 1
            self.deaths[program] += run.ending == "same"
            if run.ending == "same":
                self.last_death[program] = run
                return True
            if _is_no_matter_of_luck(run, program):
                break
        return False

    def why_not(self) -> str:
        run, words = self._last_run, [f"It did not die the same way in {self.launcher.runs} runs."]
        expected = {step.number for step in self._steps if step.has_raised}
        if errors := [each.traceback for each in run.errors if each.number not in expected]:
            explain = self.launcher.confinement.explain
            error = next(filter(explain, errors), errors[0])
            words += [f"The code raised {error.splitlines()[0]}.", explain(error)]
        elif is_of_start(self.incident) and run.ending == "survived":
            words = ["The kernel starts now. Its packages, files or variables may have changed."]
        elif run.words:
            words.append(f"The last time: {run.words}")
        else:
            words.append("The crash may depend on data, packages or a load that have changed.")
            words.append(self.launcher.confinement.explain(""))
        return " ".join(filter(None, [*words, *self._gaps()]))

    def has_died(self, program: Program, runs: int) -> bool:
        """Run a program until it has died once, or has had that many runs in all."""
        return bool(self.deaths[program]) or self.dies(program, runs - self.runs[program])

    def files_changed_by(self, program: Program) -> set[str]:
        return set(self.last_death[program].changed_files)

    def _forget_unreached(self, program: Program) -> Program:
        """Drop the statements that come after the one in which `program` died."""
        last = max(s.number for s in self._steps if s.is_known_to_have_run)
        self._steps = self._steps[: max(last, self.last_death[program].reached) + 1]
        self.slices = slices(self._steps)
        reached = tuple(step for step in program if step.number < len(self._steps))
        self.deaths[reached], self.runs[reached] = self.deaths[program], self.runs[program]
        self.last_death[reached] = self.last_death[program]
        return reached

    def ask(self, notes: Sequence[str]) -> None:
        """Raise `Cancelled` unless the user agrees. `notes` go in the question."""
        launcher, cells = self.launcher, self.incident.history.cells
        counts = [cell.execution_count for cell in cells] or [None]
        code = [
            {"execution_count": counts[step.cell], "source": step.source}
            for step in self.slices[-1]
        ]
        is_safe = launcher.confinement.is_confining or self._only_imports
        notes = [
            *launcher.confinement.describe(),
            *notes,
            f"A run is stopped at {launcher.limits}.",
        ]
        text = _QUESTION if is_safe else _UNPROTECTED_QUESTION
        question = {"text": _START_QUESTION if is_of_start(self.incident) else text, "code": code}
        if not self.user.agrees(question | {"notes": [*notes, *self._gaps()]}):
            raise Cancelled

    def _gaps(self) -> list[str]:
        history, gaps = self.incident.history, [self.launcher.variables.difference]
        if history.dropped:
            gaps.append(f"The history was cut: it lacks the first {history.dropped} cells.")
        if any(cell.cut for cell in history.cells):
            gaps.append("The end of a very long cell was cut from the history.")
        if any(cell.failed and not cell.stopped_at for cell in history.cells):
            gaps.append(
                "Where it is not known how far a cell got before it raised, its rest is cut."
            )
        if self._only_imports and not is_of_start(self.incident):
            gaps.append(ONLY_IMPORTS)
        elif not all(step.may_run for step in self._steps):
            gaps.append("Statements that install packages are never run.")
        return list(filter(None, gaps))


def _is_no_matter_of_luck(run: Run, program: Program) -> bool:
    fatal = {step.number for step in program if step.is_fatal}
    return run.ending == "overrun" or any(error.number in fatal for error in run.errors)


def counted(statements: int) -> str:
    return f"{statements} statement{'s' * (statements != 1)}"
