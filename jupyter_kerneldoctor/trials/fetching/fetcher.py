"""Fetches what a request asks for, each package by the tool that installed it."""

import os
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...diagnosis.package_commands import PackageCommands, Request, Verb, Wanted
from ...model import Installed, Runtime
from ...system.installs.disk import has_content
from ...system.installs.inventory import inventory
from ...system.installs.requirements import Requirements
from ..leftovers import remove_folder
from ..trial import Change
from .clones import clone_with
from .programs import Conflict, Programs, Unavailable
from .wheels import Pins, Wheels, as_requirements


@dataclass(frozen=True)
class Fetched:
    """`requests` would install it for good. `others` counts what conda changes along with it."""

    change: Change
    folder: str
    pins: Pins
    requests: tuple[Request, ...]
    others: int = 0
    risk: str | None = None


class AlreadyTried(Exception):
    pass


class Fetcher:
    """Only one thread may use it at a time."""

    def __init__(
        self,
        runtime: Runtime,
        packages: Sequence[Installed],
        folder: Path,
        *stops: threading.Event,
    ) -> None:
        self._runtime, self._packages, self._folder = runtime, packages, folder
        self.commands = PackageCommands(runtime, packages)
        self._programs = Programs(runtime.cwd or "", folder, *stops)
        self._wheels = Wheels(runtime, packages, self._programs, folder)
        self._is_pixi = bool(runtime.project and runtime.project.tool == "pixi")
        self._tried: set[frozenset[tuple[str, str]]] = set()

    def why_not(self, request: Request) -> str | None:
        for package in (self.commands.wanted(each).installed for each in request.requirements):
            is_pips = package and package.installer == "pip"
            # An index may have a stranger's package of that name.
            if package and is_pips and has_content(os.path.join(package.record, "direct_url.json")):
                return f"{package.name} was installed from a file or an address, not from an index."
        if any(map(self._is_cloned, request.requirements)) and not (
            self._runtime.conda or self._is_pixi
        ):
            return "conda installed this, and none of conda, mamba and micromamba was found."
        return None

    def fetch(self, request: Request, is_narrowing: bool = False) -> Fetched:
        folder = tempfile.mkdtemp(prefix="packages-", dir=self._folder)
        try:
            return self._fetch(request, folder, is_narrowing)
        except BaseException:
            remove_folder(folder)
            raise

    def _fetch(self, request: Request, folder: str, is_narrowing: bool) -> Fetched:
        for_clone = [each for each in request.requirements if self._is_cloned(each)]
        wheels = self._resolve(request, [r for r in request.requirements if r not in for_clone])
        # What pip would put over conda's packages comes from conda instead.
        for name in [each for each in wheels if self._is_condas(each)]:
            for_clone.append(f"{name}=={wheels.pop(name)}")
        change, cloned, others = Change(), dict[str, str](), 0
        if for_clone:
            wanted = replace(request, requirements=tuple(for_clone))
            prefix, wanted = self._clone(wanted, folder)
            change, (cloned, others) = Change(prefix=prefix), self._changed_in(prefix, wanted)
        pins = {**cloned, **wheels}
        if not is_narrowing and frozenset(pins.items()) in self._tried:
            raise AlreadyTried
        self._tried.add(frozenset(pins.items()))
        if wheels:
            change = replace(change, packages=os.path.join(folder, "wheels"))
            self._wheels.download(wheels, change.packages)
        exact = [each for each in for_clone if self.commands.wanted(each).has_build]
        rest = {n: v for n, v in cloned.items() if not any(e.startswith(f"{n}=") for e in exact)}
        verb: Verb = "reinstall" if request.verb == "reinstall" else "install"
        both = (
            Request(verb, (*exact, *as_requirements(rest)), is_settled=True),
            Request(verb, as_requirements(wheels), "pip", is_settled=True),
        )
        requests = tuple(each for each in both if each.requirements)
        return Fetched(change, folder, pins, requests, others, self._risk(wheels))

    def _clone(self, request: Request, folder: str) -> tuple[str, Request]:
        """Return the clone, and what it took. The user's pin on a neighbour may have to go too."""

        def clone(wanted: Request) -> tuple[str, Request]:
            place = tempfile.mkdtemp(dir=folder)
            return clone_with(wanted, self._runtime, self._packages, self._programs, place), wanted

        try:
            return clone(request)
        except Conflict:
            if request.verb != "install" or not (pinned := self._pinned_neighbours(request)):
                raise
        freed = (f"{name}>=0" for name in pinned)
        return clone(replace(request, requirements=(*request.requirements, *freed)))

    def _pinned_neighbours(self, request: Request) -> list[str]:
        names = {self._wanted(each).name for each in request.requirements}
        requirements = Requirements(self._packages, self._runtime)
        needed = requirements.with_needed(names)
        return [
            each.name
            for each in self._packages
            if each.declared is not None and each.name not in (*names, "python", "pip")
            if each.name in needed or names.intersection(requirements.with_needed([each.name]))
        ]

    def _resolve(self, request: Request, requirements: list[str]) -> dict[str, str]:
        if not requirements:
            return {}
        if request.verb != "reinstall":
            return dict(self._wheels.resolve(requirements, request.verb == "upgrade"))
        installed = filter(None, (self.commands.wanted(each).installed for each in requirements))
        return {each.name: each.version or "" for each in installed}

    def _changed_in(self, prefix: str, request: Request) -> tuple[dict[str, str], int]:
        """Return the new versions of what was asked for, and how many others have changed."""
        old = self._runtime.prefix or ""
        sites = tuple(each.replace(old, prefix) for each in self._runtime.import_path)
        packages = inventory(replace(self._runtime, prefix=prefix, import_path=sites))
        before = {(each.name, each.version, each.build) for each in self._packages}
        changed = [each for each in packages if (each.name, each.version, each.build) not in before]
        there = PackageCommands(self._runtime, packages)
        asked = filter(None, (there.wanted(each).installed for each in request.requirements))
        pins = {
            e.name: e.version or "" for e in asked if e in changed or request.verb == "reinstall"
        }
        if not pins:
            raise Unavailable("No other version fits.")
        return pins, sum(each.name not in pins for each in changed)

    def _risk(self, wheels: Pins) -> str | None:
        broken = [f"{each.name} asks for {asked}" for each, asked in self._wheels.broken_by(wheels)]
        return f"Other packages may stop working: {', '.join(broken[:3])}." if broken else None

    def _is_cloned(self, requirement: str) -> bool:
        return self._is_pixi or self.commands.tool_for(self._wanted(requirement)) == "conda"

    def _is_condas(self, name: str) -> bool:
        is_installed = self._wanted(name).installed is not None
        return bool(is_installed and self._runtime.conda and self._is_cloned(name))

    def _wanted(self, requirement: str) -> Wanted:
        return self.commands.wanted(requirement)
