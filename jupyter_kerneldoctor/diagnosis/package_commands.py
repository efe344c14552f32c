"""Builds each command that changes packages, for the tool that manages them. The advice, the
checkup and the trials all ask here."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..model import Installed, Installer, Project, Runtime
from . import libraries
from .shell import command_of, quote

Verb = Literal["install", "upgrade", "reinstall", "uninstall"]
_REQUIREMENT = re.compile(r"(?P<name>[^\[<>=!~]*)(?P<extras>\[.*\])?(?P<specifier>.*)", re.DOTALL)
_WITH_BUILD = re.compile(r"=[^=]+=[^=]+")
_NOTES = {
    "read-only": "This environment is read-only, so the command installs into your home folder. "
    "That copy will hide later updates, so ask the administrator for a lasting fix.",
    "sealed": "This environment is read-only, so give the command to its administrator, or make an "
    "environment of your own.",
    "system": "This is the system's own Python, so the command installs into your home folder, "
    "where system programs that you run will see it too. A virtual environment is safer.",
    "colab": "Run the command in a cell, and then choose Runtime > Restart session. Colab forgets "
    "it with the runtime, so keep that cell at the top.",
    "image": "A new server starts from the hub's image again, so ask the administrator for a "
    "lasting fix.",
}


@dataclass(frozen=True)
class Request:
    """`requirements` are written as for pip, or as `name=version=build` for conda. `tool` is for
    those that are not installed, and for all if there are `options`, which are that tool's."""

    verb: Verb
    requirements: tuple[str, ...]
    tool: Installer | None = None
    options: tuple[str, ...] = ()
    is_settled: bool = False  # It names exact versions, so the user has no plan to read.


@dataclass(frozen=True)
class Wanted:
    name: str
    extras: str
    specifier: str
    installed: Installed | None

    @property
    def for_pip(self) -> str:
        return self.name + self.extras + self.specifier

    @property
    def has_build(self) -> bool:
        return bool(_WITH_BUILD.fullmatch(self.specifier))

    @property
    def conda_name(self) -> str:
        return (self.installed and self.installed.conda_name) or libraries.conda_name(self.name)

    @property
    def for_conda(self) -> str:
        return self.conda_name + self.specifier


def normalise(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


class PackageCommands:
    def __init__(self, runtime: Runtime, packages: Sequence[Installed] = ()) -> None:
        self._runtime = runtime
        self._packages = {normalise(each.conda_name): each for each in packages if each.conda_name}
        self._packages |= {normalise(each.name): each for each in packages}

    def command(self, request: Request) -> str | None:
        """Return None if a requirement could be taken for an option."""
        if any(each.startswith("-") for each in request.requirements):
            return None
        return " && ".join(map(self._line, self.programs(request))) or None

    def programs(self, request: Request) -> Iterator[list[str]]:
        project = self._runtime.project
        for (tool, declared), wanted in self._grouped(request).items():
            words = project and self._for_project(project, request, tool, declared, wanted)
            yield words or self._for_environment(request, tool, wanted)

    def note(self, request: Request) -> str:
        """Return what the user must know about changing this environment, if anything."""
        runtime, restriction = self._runtime, self._runtime.restriction
        if restriction == "read-only" and any(t == "conda" for t, _ in self._grouped(request)):
            restriction = "sealed"
        is_in_image = runtime.image and not runtime.is_in_home
        return _NOTES.get(restriction or ("image" if is_in_image else ""), "")

    def pip(self, verb: str) -> list[str]:
        runtime = self._runtime
        if runtime.restriction == "colab":
            return ["%pip", verb]
        if runtime.needs_uv:
            return [runtime.uv or "uv", "pip", verb, "--python", runtime.interpreter or "python"]
        return [runtime.interpreter or "python", "-m", "pip", verb]

    def conda(self, verb: str) -> list[str]:
        runtime = self._runtime
        return [runtime.conda or "conda", verb, *_option("--prefix", runtime.prefix)]

    def wanted(self, requirement: str) -> Wanted:
        parts = _REQUIREMENT.fullmatch(requirement)
        assert parts is not None
        name = parts["name"]
        installed = self._packages.get(normalise(name))
        return Wanted(name, parts["extras"] or "", parts["specifier"], installed)

    def tool_for(self, wanted: Wanted, request: Request | None = None) -> Installer:
        runtime, installed, usual = self._runtime, wanted.installed, request and request.tool
        if request and usual and (request.options or wanted.extras):
            return usual
        if wanted.has_build or (installed and installed.is_native):
            return "conda"
        if runtime.restriction == "read-only" and (installed or usual != "conda"):
            return "pip"  # Only pip can install into the home folder.
        return installed.installer if installed else usual or runtime.installer or "pip"

    def channels(self, wanted: Sequence[Wanted]) -> list[str]:
        """Name the channels that the packages came from, since another's builds may not fit."""
        packages = [*(each.installed for each in wanted), self._packages.get("python")]
        channels = dict.fromkeys(each.channel for each in packages if each)
        return [word for channel in channels for word in _option("--channel", channel)]

    def _grouped(self, request: Request) -> dict[tuple[Installer, tuple[str, ...]], list[Wanted]]:
        groups: dict[tuple[Installer, tuple[str, ...]], list[Wanted]] = {}
        for wanted in map(self.wanted, request.requirements):
            declared = wanted.installed.declared if wanted.installed else None
            groups.setdefault((self.tool_for(wanted, request), declared or ()), []).append(wanted)
        if not request.requirements and request.tool:
            groups[request.tool, ()] = []
        return dict(sorted(groups.items()))  # conda goes first, so that it undoes nothing of pip's.

    def _for_environment(
        self, request: Request, tool: Installer, wanted: list[Wanted]
    ) -> list[str]:
        if tool == "pip":
            return list(self._for_pip(request, wanted))
        verb = {"upgrade": "update", "uninstall": "remove"}.get(request.verb, "install")
        options = [*self.channels(wanted) * (verb != "remove"), *request.options]
        options += ["--force-reinstall"] * (request.verb == "reinstall")
        options += ["--yes"] * request.is_settled
        return [*self.conda(verb), *options, *(each.for_conda for each in wanted)]

    def _for_pip(self, request: Request, wanted: list[Wanted]) -> Iterator[str]:
        runtime, verb = self._runtime, request.verb
        yield from self.pip("uninstall" if verb == "uninstall" else "install")
        is_users = all(each.installed and each.installed.is_in_user_site for each in wanted)
        if verb != "uninstall" and (is_users or runtime.restriction in ("read-only", "system")):
            yield "--user"
        if runtime.restriction == "system":
            yield "--break-system-packages"
        if verb in ("upgrade", "reinstall") and runtime.needs_uv:
            # uv's plain --upgrade takes every package that these need along.
            yield from (word for each in wanted for word in (f"--{verb}-package", each.name))
        elif verb == "upgrade":
            yield "--upgrade"
        elif verb == "reinstall":
            yield from ("--force-reinstall", "--no-cache-dir")
        if verb == "reinstall" and all(each.installed for each in wanted):
            # Or pip would also take the newest release of these, and of all that they need.
            wanted = [_bounded(each, "==") for each in wanted]
            yield from ["--no-deps"] * ("--no-deps" not in request.options)
        yield from (*request.options, *(each.for_pip for each in wanted))

    def _for_project(
        self,
        project: Project,
        request: Request,
        tool: Installer,
        declared: tuple[str, ...],
        wanted: list[Wanted],
    ) -> list[str] | None:
        """The project's next run would undo a change that its own tool did not make."""
        verb, are_declared = request.verb, all(_is_declared(each) for each in wanted)
        if project.tool == "pixi":
            return _for_pixi(project, request, tool, declared, wanted)
        if verb == "reinstall" or (verb == "uninstall" and not are_declared):
            return None
        place = "--project" if project.tool == "uv" else "--directory"
        options = [place, os.path.dirname(project.manifest), *declared]
        if verb == "uninstall":
            return [project.program, "remove", *options, *(each.name for each in wanted)]
        requirements = [each.for_pip for each in wanted]
        if verb == "upgrade" and project.tool == "poetry":
            requirements = [f"{each.name}{each.extras}@latest" for each in wanted]
        elif verb == "upgrade":  # A new bound replaces a pin, which would hold it back.
            options += [word for each in wanted for word in ("--upgrade-package", each.name)]
            requirements = [_bounded(each, ">=").for_pip for each in wanted]
        return [project.program, "add", *options, *requirements]

    def _line(self, words: Sequence[str]) -> str:
        project, prefix, system = self._runtime.project, self._runtime.prefix, self._runtime.os
        line = command_of(words, system)
        is_poetrys = project and project.tool == "poetry" and words[0] == project.program
        if is_poetrys and prefix and system != "windows":
            # Poetry would otherwise change whichever environment is active in the terminal.
            return f"VIRTUAL_ENV={quote(prefix, system)} {line}"
        return line


def _for_pixi(
    project: Project,
    request: Request,
    tool: Installer,
    declared: tuple[str, ...],
    wanted: list[Wanted],
) -> list[str]:
    names = [each.conda_name if tool == "conda" else each.name for each in wanted]
    place = ["--manifest-path", project.manifest]
    if request.verb == "reinstall":
        environment = _option("--environment", project.environment)
        return [project.program, "reinstall", *place, *environment, *names]
    if request.verb == "upgrade" and not any(map(_is_declared, wanted)):
        return [project.program, "update", *place, *names]
    if request.verb == "upgrade":
        return [project.program, "upgrade", *place, *declared, *names]
    options = [*place, *declared, *["--pypi"] * (tool == "pip")]
    if request.verb == "uninstall":
        return [project.program, "remove", *options, *names]
    requirements = (each.for_conda if tool == "conda" else each.for_pip for each in wanted)
    return [project.program, "add", *options, *requirements]


def _is_declared(wanted: Wanted) -> bool:
    return wanted.installed is not None and wanted.installed.declared is not None


def _bounded(wanted: Wanted, operator: str) -> Wanted:
    """Give a requirement with no bound one that is taken from the installed version."""
    version = wanted.installed and wanted.installed.version
    if wanted.specifier or not version:
        return wanted
    public = version if operator == "==" else version.partition("+")[0]
    return replace(wanted, specifier=operator + public)


def _option(name: str, value: str | None) -> list[str]:
    return [name, value] if value else []
