"""Turns plans into changes that a trial can run with, and fetches ahead while trials run."""

import fnmatch
import os
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import cast

from ..diagnosis.package_commands import Request, Verb
from ..diagnosis.shell import command_of
from ..diagnosis.situation import listed
from ..model import Runtime
from ..units import counted
from .experiments import Plan, imports_in_order
from .fetching.fetcher import Fetched, Fetcher
from .leftovers import remove_folder
from .slices import Program
from .trial import Change

_BEFORE_IMPORTS = "Restart the kernel, and run this before any other import."
_MOST_NAMED = 4


@dataclass(frozen=True)
class Attempt:
    name: str
    change: Change
    advice: str
    command: str
    risk: str | None = None
    version: str | None = None  # of the plan's package
    folder: str = ""
    easier: "Attempt | None" = None  # It may do the same, with less trouble for the user.

    def clean_up(self) -> None:
        if self.folder:
            remove_folder(self.folder)


class Attempts:
    def __init__(self, runtime: Runtime, variables: Collection[str], fetcher: Fetcher) -> None:
        self._runtime, self._variables, self._fetcher = runtime, variables, fetcher
        self._thread = ThreadPoolExecutor(1)
        self._ahead: dict[Plan, Future[Fetched]] = {}

    def why_not(self, plan: Plan) -> str | None:
        return self._fetcher.why_not(_request(plan)) if plan.is_fetched else None

    def fetch_ahead(self, pending: Sequence[Plan]) -> None:
        """Fetch for one plan only, since a package can be gigabytes and may never be needed."""
        if not self._ahead and (plan := next((p for p in pending if p.is_fetched), None)):
            self._ahead[plan] = self._thread.submit(self._fetcher.fetch, _request(plan))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def prepare(self, plan: Plan, program: Program, is_narrowing: bool = False) -> Attempt | None:
        """Return None if the plan would change nothing. Raise what the fetcher raises."""
        if plan.is_fetched:
            fetching = self._ahead.pop(plan, None) or self._thread.submit(
                self._fetcher.fetch, _request(plan), is_narrowing
            )
            return self._with_packages(plan, fetching.result())
        if plan.kind == "unset":
            return self._without_variables(plan.parts)
        if plan.kind == "hide":
            return self._without_files(plan.parts)
        modules = imports_in_order(plan.parts[0], program) if plan.kind == "imports" else []
        cell = plan.parts[0] if plan.kind == "cell" else f"import {', '.join(modules)}"
        attempt = Attempt(cell, Change(cell), _BEFORE_IMPORTS, cell, plan.experiment.risk)
        return attempt if plan.kind == "cell" or modules else None

    def _with_packages(self, plan: Plan, fetched: Fetched) -> Attempt:
        commands = self._fetcher.commands
        name = listed([f"{name} {version}" for name, version in fetched.pins.items()])
        verb = "Reinstall" if plan.kind == "reinstall" else "Install"
        advice = [f"{verb} {name}, and restart the kernel."]
        if fetched.others:
            advice.append(f"That also changes {counted(fetched.others, 'other package')}.")
        advice += dict.fromkeys(filter(None, map(commands.note, fetched.requests)))
        return Attempt(
            f"{name}, reinstalled" if plan.kind == "reinstall" else name,
            fetched.change,
            " ".join(advice),
            " && ".join(filter(None, map(commands.command, fetched.requests))),
            " ".join(filter(None, (plan.experiment.risk, fetched.risk))) or None,
            fetched.pins.get(plan.package.name) if plan.package else None,
            fetched.folder,
        )

    def _without_variables(self, groups: Sequence[str]) -> Attempt:
        names = tuple(n for n in sorted(self._variables) if _is_in(n, groups))
        what = some(groups)
        advice = (
            f"Start Jupyter without {what}. Look for where that is set: in your shell's start-up "
            "files, in a job script, or under env in the kernel's kernel.json."
        )
        options = (word for name in names for word in ("-u", name))
        command = command_of(["env", *options, "jupyter", "lab"], self._runtime.os)
        if self._runtime.os == "windows":
            command = f'cmd /c "{"".join(f"set {name}=& " for name in names)}jupyter lab"'
        cell = f"import os; [os.environ.pop(name, None) for name in {list(names)!r}];"
        advice_for_cell = f"{_BEFORE_IMPORTS} It removes {what}, which the kernel inherited."
        easier = Attempt(f"no {what}", Change(cell), advice_for_cell, cell)
        return Attempt(f"no {what}", Change(unset=names), advice, command, easier=easier)

    def _without_files(self, paths: Sequence[str]) -> Attempt:
        system, moves = self._runtime.os, []
        for path in paths:
            folder, name = os.path.split(path)
            while os.path.lexists(os.path.join(folder, name)):
                name = f"my_{name}"
            program = ["cmd", "/c", "move"] if system == "windows" else ["mv"]
            moves.append(command_of([*program, path, os.path.join(folder, name)], system))
        what = some([os.path.basename(path) for path in paths])
        advice = f"Rename {what}, and start the kernel again. Use the new name where you import it."
        return Attempt(f"no {what}", Change(hidden=tuple(paths)), advice, " && ".join(moves))


def some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return listed([*names[:_MOST_NAMED], f"{more} more"] if more > 1 else names)


def _is_in(name: str, groups: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, group) for group in groups)


def _request(plan: Plan) -> Request:
    return Request(cast(Verb, plan.kind), plan.parts)
