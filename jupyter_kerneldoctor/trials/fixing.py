"""Tries one change at a time, until a death is gone beyond what luck could explain."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from ..diagnosis.situation import listed
from ..model import Fix
from ..serial import Json, to_json
from .experiments import Plan, imports_in_order, narrower
from .other_versions import Installer, Unavailable, why_not_replaceable
from .reproducing import Reproduction
from .slices import Program
from .trial import Change

CHANCE_OF_LUCK = 0.005
_DEATHS_TO_MEASURE, _MOST_UNCHANGED_RUNS, _MOST_CLEAN_RUNS = 5, 45, 100


def clean_runs_needed(deaths: int, runs: int) -> int | None:
    """Return how many runs with no death prove a fix, by Fisher's exact test."""
    counts = range(1, _MOST_CLEAN_RUNS + 1)
    chances = ((n, math.comb(runs, deaths) / math.comb(runs + n, deaths)) for n in counts)
    return next((count for count, chance in chances if chance <= CHANCE_OF_LUCK), None)


@dataclass(frozen=True)
class _Attempt:
    name: str
    change: Change
    advice: str
    command: str
    version: str | None = None


class FixFinder:
    def __init__(self, reproduction: Reproduction, installer: Installer) -> None:
        self._reproduction, self._installer = reproduction, installer
        self._trials: list[Json] = []
        self._skipped: list[Json] = []
        self._tried_pins: set[tuple[str, ...]] = set()
        self._usual_errors: set[int] = set()

    def find(self, plans: Sequence[Plan]) -> Json:
        reproduction = self._reproduction
        plans = list(filter(self._is_possible, plans))
        if (program := reproduction.find(_notes(plans))) is None:
            return self._result(reproduction.why_not(), reproduced=False)
        self._usual_errors = {error.number for error in reproduction.last_death[program].errors}
        pending = plans[::-1]
        while pending:
            if not (attempt := self._prepare(plan := pending.pop(), program)):
                pending += narrower(plan, None, "unavailable")
                continue
            outcome, detail = self._try(attempt, program)
            pending += narrower(plan, attempt.version, outcome)
            shutil.rmtree(attempt.change.packages, ignore_errors=True)
            risk = plan.experiment.risk
            trial = {"change": attempt.name, "outcome": outcome, "detail": detail}
            self._trials.append(trial | {"detail": f"{detail} Risk: {risk}"} if risk else trial)
            reproduction.user.tell(trial=self._trials[-1])
            if outcome == "fixed":
                fix = Fix(
                    f"{attempt.advice} This was tried: {_lower(detail)}", attempt.command, risk
                )
                return self._result("A fix was found.", fix=fix)
            is_the_codes = not reproduction.launcher.confinement.explain(detail)
            if plan.experiment.reveals and detail.startswith("It raised") and is_the_codes:
                finding = f"With {attempt.name}, the crash becomes an exception in your code."
                return self._result(f"{finding} That is the thing to fix.")
        if not (self._trials or self._skipped):
            return self._result("It dies again, but no experiment is known for this crash.")
        return self._result("It dies again, and nothing that was tried fixed it.")

    def _is_possible(self, plan: Plan) -> bool:
        runtime, order = self._reproduction.incident.runtime, plan.experiment.imports
        if order:
            return bool(imports_in_order(order, self._reproduction.slices[-1]))
        if reason := plan.package and why_not_replaceable(plan.package, runtime):
            self._skip(plan, reason)
        return not reason

    def _skip(self, plan: Plan, reason: str) -> None:
        if reason not in [each["reason"] for each in self._skipped]:
            self._skipped.append({"change": plan.requirement, "reason": reason})

    def _prepare(self, plan: Plan, program: Program) -> _Attempt | None:
        experiment = plan.experiment
        if not plan.package:
            modules = imports_in_order(experiment.imports, program) if experiment.imports else []
            cell = f"%env {experiment.env}" if experiment.env else f"import {', '.join(modules)}"
            advice = "Restart the kernel, and run this before any other import."
            is_new = experiment.env or modules
            return _Attempt(cell, Change(first_cell=cell), advice, cell) if is_new else None
        self._reproduction.user.tell(progress=f"Fetching {plan.requirement}")
        try:
            if (pins := self._installer.resolve(plan.requirement)) in self._tried_pins:
                return None
            self._tried_pins.add(pins)
            packages = self._installer.download(pins)
        except Unavailable as reason:
            if not plan.between:
                self._skip(plan, str(reason))
            return None
        name = listed([pin.replace("==", " ") for pin in pins])
        advice = f"Install {name}, and restart the kernel."
        version = dict(pin.split("==") for pin in pins).get(plan.package.name)
        return _Attempt(
            name, Change(packages=packages), advice, self._installer.command(pins), version
        )

    def _try(self, attempt: _Attempt, program: Program) -> tuple[str, str]:
        reproduction = self._reproduction
        deaths, runs = reproduction.deaths, reproduction.runs
        if failure := self._failure(attempt, program):
            return failure
        # Only now is it worth knowing how often it dies, and that it still does.
        while deaths[program] < _DEATHS_TO_MEASURE and runs[program] < _MOST_UNCHANGED_RUNS:
            reproduction.dies(program, 1)
        before = f"{deaths[program]} of {runs[program]}"
        if not (needed := clean_runs_needed(deaths[program], runs[program])):
            return "same", f"Not proven: it dies too seldom without this ({before} runs)."
        for _ in range(needed - 1):
            if failure := self._failure(attempt, program):
                return failure
        return "fixed", f"It died in none of {needed} runs with this, and in {before} without."

    def _failure(self, attempt: _Attempt, program: Program) -> tuple[str, str] | None:
        launcher = self._reproduction.launcher
        self._reproduction.user.tell(progress=f"Run {launcher.runs + 1}: with {attempt.name}")
        run = launcher.run(program, attempt.change)
        if run.ending in ("same", "other"):
            return (
                "same",
                "It died the same way." if run.ending == "same" else f"It died: {run.words}",
            )
        if run.ending == "failed":
            return "error", f"The kernel does not start with it. {run.words}"
        if errors := [
            each.traceback for each in run.errors if each.number not in self._usual_errors
        ]:
            first, _, rest = errors[0].partition("\n")
            why = launcher.confinement.explain(errors[0])
            return "error", f"It raised {first}{why and '. '}{why}\n{rest}"
        return ("error", run.words) if run.ending == "overrun" else None

    def _result(self, summary: str, fix: Fix | None = None, reproduced: bool = True) -> Json:
        return {
            "reproduced": reproduced,
            "summary": summary,
            "trials": self._trials,
            "skipped": self._skipped,
            "fix": to_json(fix),
        }


def _notes(plans: Sequence[Plan]) -> list[str]:
    changes = [
        f"%env {plan.experiment.env}"
        for plan in plans
        if plan.experiment.env and not plan.experiment.risk
    ]
    changes += ["its imports in another order"] * any(plan.experiment.imports for plan in plans)
    notes = [f"It is also tried with {listed(changes)}."] if changes else []
    notes += [
        f"As a last resort it is tried with %env {plan.experiment.env}. {plan.experiment.risk}"
        for plan in plans
        if plan.experiment.env and plan.experiment.risk
    ]
    if packages := list(dict.fromkeys(plan.package.name for plan in plans if plan.package)):
        notes.append(
            f"Other versions of {listed(packages)}, and what they need, may be downloaded over the "
            "network into a temporary folder. Your environment is not changed."
        )
    return notes


def _lower(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]
