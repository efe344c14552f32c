"""Tries one change at a time, until a death is gone beyond what luck could explain."""

import contextlib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..diagnosis.situation import listed
from ..model import Fix
from ..serial import Json, to_json
from .attempts import Attempt, Attempts, some
from .experiments import Plan, imports_in_order
from .fetching.fetcher import AlreadyTried
from .fetching.programs import Unavailable
from .reproducing import Reproduction
from .slices import Program
from .steps import is_of_start
from .trial import Raised
from .version_search import in_same_series, narrower

CHANCE_OF_LUCK = 0.005
_DEATHS_TO_MEASURE, _MOST_UNCHANGED_RUNS, _MOST_CLEAN_RUNS = 5, 45, 100
_MOST_LEFT_OUT_IN_TURN = 6
# These say that the code does not fit the release, and so never got as far as the crash.
_DOES_NOT_FIT = re.compile(
    r"(?:Import|ModuleNotFound|Attribute|Name|Syntax|System)Error|NotImplemented|binary incompat"
    r"|unexpected keyword|positional argument|required argument|not callable|(?i:removed|deprecat)"
)


def clean_runs_needed(deaths: int, runs: int) -> int | None:
    """Return how many runs with no death prove a fix, by Fisher's exact test."""
    counts = range(1, _MOST_CLEAN_RUNS + 1)
    chances = ((n, math.comb(runs, deaths) / math.comb(runs + n, deaths)) for n in counts)
    return next((count for count, chance in chances if chance <= CHANCE_OF_LUCK), None)


@dataclass(frozen=True)
class _Outcome:
    """`raised` is an ordinary exception in place of the crash, and `error` is any other."""

    kind: Literal["lived", "raised", "error", "same"]
    detail: str = ""


class FixFinder:
    def __init__(self, reproduction: Reproduction, attempts: Attempts) -> None:
        self._reproduction, self._attempts = reproduction, attempts
        self._trials: list[Json] = []
        self._skipped: list[Json] = []
        self._program: Program = ()
        self._pending: list[Plan] = []
        self._raising: tuple[Attempt, _Outcome] | None = None  # the fix, if none is better

    def find(self, plans: Sequence[Plan]) -> Json:
        reproduction = self._reproduction
        self._pending = list(filter(self._is_possible, plans))
        reproduction.ask(_notes(self._pending))
        self._attempts.fetch_ahead(self._pending)
        if (program := reproduction.find()) is None:
            return self._result(reproduction.why_not(), reproduced=False)
        self._program = program
        while self._pending:
            if result := self._try(self._pending.pop(0)):
                return result
        if self._raising and (result := self._prove(*self._raising)):
            return result
        if not (self._trials or self._skipped):
            return self._result("It dies again, but no experiment is known for this crash.")
        return self._result("It dies again, and nothing that was tried fixed it.")

    def _is_possible(self, plan: Plan) -> bool:
        if plan.kind == "imports":
            return bool(imports_in_order(plan.parts[0], self._reproduction.slices[-1]))
        if reason := self._attempts.why_not(plan):
            self._skip(plan, reason)
        return not reason

    def _skip(self, plan: Plan, reason: str) -> None:
        if reason not in [each["reason"] for each in self._skipped]:
            self._skipped.append({"change": some(plan.parts), "reason": reason})

    def _try(self, plan: Plan) -> Json | None:
        """Return the result, if the search is over."""
        if not (attempt := self._prepare(plan)):
            self._pending[:0] = narrower(plan, None, had_error=False)
            return None
        self._attempts.fetch_ahead(self._pending)
        outcome = self._run(attempt, plan.is_fetched)
        if outcome.kind == "lived":
            attempt = self._simplest(plan, attempt)
            if result := self._prove(attempt, outcome):
                return result
        elif outcome.kind == "raised" and not self._raising:
            self._raising = attempt, outcome
            if plan.experiment.version == "newer":  # Its authors have chosen to raise here.
                self._pending = in_same_series(plan)
            return None
        else:
            self._tell(attempt, "same" if outcome.kind == "same" else "error", outcome.detail)
        attempt.clean_up()
        self._pending[:0] = narrower(plan, attempt.version, outcome.kind == "error")
        is_the_codes = not self._reproduction.launcher.confinement.explain(outcome.detail)
        if plan.experiment.reveals and outcome.detail.startswith("It raised") and is_the_codes:
            finding = f"With {attempt.name}, the crash becomes an exception in your code."
            return self._result(f"{finding} That is the thing to fix.")
        return None

    def _prepare(self, plan: Plan, is_narrowing: bool = False) -> Attempt | None:
        if plan.is_fetched:
            self._reproduction.user.tell(progress=f"Fetching {some(plan.parts)}")
        try:
            with contextlib.suppress(AlreadyTried):
                return self._attempts.prepare(plan, self._program, is_narrowing)
        except Unavailable as reason:
            if not (plan.between or is_narrowing):
                self._skip(plan, str(reason))
        return None

    def _simplest(self, plan: Plan, attempt: Attempt) -> Attempt:
        """Narrow a change of several parts down to those that matter."""
        parts = plan.parts
        while len(parts) > 1:
            middle = len(parts) // 2
            fewer = [parts[:middle], parts[middle:]]
            if 2 < len(parts) <= _MOST_LEFT_OUT_IN_TURN:
                fewer += [parts[:at] + parts[at + 1 :] for at in range(len(parts))]
            tried = ((each, self._if_it_lives(replace(plan, parts=each))) for each in fewer)
            parts, smaller = next((each for each in tried if each[1]), ((), None))
            if smaller:
                attempt.clean_up()
                attempt = smaller
        if attempt.easier and self._run(attempt.easier).kind == "lived":
            return attempt.easier
        return attempt

    def _if_it_lives(self, plan: Plan) -> Attempt | None:
        attempt = self._prepare(plan, is_narrowing=True)
        if attempt and self._run(attempt).kind != "lived":
            attempt.clean_up()
            return None
        return attempt

    def _prove(self, attempt: Attempt, first: _Outcome) -> Json | None:
        reproduction, program = self._reproduction, self._program
        deaths, runs = reproduction.deaths, reproduction.runs
        # Only now is it worth knowing how often it dies, and that it still does.
        while deaths[program] < _DEATHS_TO_MEASURE and runs[program] < _MOST_UNCHANGED_RUNS:
            reproduction.dies(program, 1)
        before = f"{deaths[program]} of {runs[program]}"
        if not (needed := clean_runs_needed(deaths[program], runs[program])):
            words = f"Not proven: it dies too seldom without this ({before} runs)."
            self._tell(attempt, "same", words)
            return None
        for _ in range(needed - 1):
            outcome = self._run(attempt, may_raise=first.kind == "raised")
            if outcome.kind not in ("lived", first.kind):
                self._tell(attempt, "same" if outcome.kind == "same" else "error", outcome.detail)
                return None
        proof = f"died in none of {needed} runs with this, and in {before} without."
        summary = "A fix was found."
        if first.kind == "raised":
            exception = first.detail.partition("\n")[0].removeprefix("It raised ")
            proof += (
                f" The line now raises an ordinary exception, which names the trouble: {exception}"
            )
            summary = "A fix was found, which turns the crash into an ordinary exception."
        self._tell(attempt, "fixed", f"It {proof}")
        fix = Fix(f"{attempt.advice} This was tried: it {proof}", attempt.command, attempt.risk)
        return self._result(summary, fix=fix)

    def _run(self, attempt: Attempt, may_raise: bool = False) -> _Outcome:
        reproduction = self._reproduction
        launcher, death = reproduction.launcher, reproduction.last_death[self._program]
        reproduction.user.tell(progress=f"Run {launcher.runs + 1}: with {attempt.name}")
        run = launcher.run(self._program, attempt.change)
        if run.ending == "same":
            return _Outcome("same", "It died the same way.")
        if run.ending == "other":
            return _Outcome("same", f"It died: {run.words}")
        if run.ending == "unstarted":
            kind: Literal["same", "error"] = (
                "same" if is_of_start(reproduction.incident) else "error"
            )
            return _Outcome(kind, f"The kernel does not start with it. {run.words}")
        usual = {each.number for each in death.errors}
        if errors := [each for each in run.errors if each.number not in usual]:
            first, _, rest = errors[0].traceback.partition("\n")
            why = launcher.confinement.explain(errors[0].traceback)
            is_ordinary = may_raise and not why and self._is_in_place_of_crash(errors[0])
            detail = f"It raised {first}{why and '. '}{why}\n{rest}"
            return _Outcome("raised" if is_ordinary else "error", detail)
        return _Outcome("error", run.words) if run.ending == "overrun" else _Outcome("lived")

    def _is_in_place_of_crash(self, error: Raised) -> bool:
        if is_of_start(self._reproduction.incident):
            return False
        reached = self._reproduction.last_death[self._program].reached
        step = next((each for each in self._program if each.number == error.number), None)
        fits = not _DOES_NOT_FIT.search(error.traceback.partition("\n")[0])
        return bool(step and step.number == reached and not step.imports and fits)

    def _tell(self, attempt: Attempt, outcome: str, detail: str) -> None:
        if attempt.risk:
            first, newline, rest = detail.partition("\n")
            detail = f"{first} Risk: {attempt.risk}{newline}{rest}"
        self._trials.append({"change": attempt.name, "outcome": outcome, "detail": detail})
        self._reproduction.user.tell(trial=self._trials[-1])

    def _result(self, summary: str, fix: Fix | None = None, reproduced: bool = True) -> Json:
        return {
            "reproduced": reproduced,
            "summary": summary,
            "trials": self._trials,
            "skipped": self._skipped,
            "fix": to_json(fix),
        }


def _notes(plans: Sequence[Plan]) -> list[str]:
    kinds = {plan.kind for plan in plans}
    cells = [plan for plan in plans if plan.kind == "cell"]
    changes = [plan.parts[0] for plan in cells if not plan.experiment.risk]
    changes += ["its imports in another order"] * ("imports" in kinds)
    changes += ["fewer environment variables"] * ("unset" in kinds)
    changes += ["the files that hide a module left out"] * ("hide" in kinds)
    notes = [f"It is also tried with {listed(changes)}."] if changes else []
    notes += [
        f"As a last resort it is tried with {plan.parts[0]}. {plan.experiment.risk}"
        for plan in cells
        if plan.experiment.risk
    ]
    parts = (part for plan in plans if plan.is_fetched for part in plan.parts)
    if packages := list(dict.fromkeys(re.split("[<>=!~]", part)[0] for part in parts)):
        notes.append(
            f"Other versions of {listed(packages)}, and what they need, may be downloaded over the "
            "network into a temporary folder. Your environment is not changed."
        )
    return notes
