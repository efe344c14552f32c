"""Puts wheels in a folder that goes ahead of the kernel's environment on the import path."""

import contextlib
import importlib.util
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ...diagnosis.package_commands import normalise
from ...model import Installed, Runtime
from ...system.installs.disk import read_text
from ...system.installs.requirements import Requirements, accepts
from .programs import Programs, Unavailable

Pins = Mapping[str, str]  # versions, by package
_PIN = re.compile(r"[a-z0-9][a-z0-9-]*==[\w.!+]+")
_LARGEST_REPORT = 50 << 20


class Wheels:
    def __init__(
        self, runtime: Runtime, packages: Sequence[Installed], programs: Programs, folder: Path
    ) -> None:
        self._runtime, self._packages, self._programs = runtime, packages, programs
        self._python, self._report = runtime.interpreter or "", str(folder / "report.json")

    def resolve(self, requirements: Sequence[str], upgrade: bool) -> Pins:
        """Return all that would be added or replaced, if possible without breaking the rest."""
        pins = self._resolve(requirements, requirements if upgrade else ())
        if broken := [each.name for each, _ in self.broken_by(pins) if each.installer == "pip"]:
            with contextlib.suppress(Unavailable):
                return self._resolve([*requirements, *broken], requirements if upgrade else ())
        return pins

    def broken_by(self, pins: Pins) -> Iterator[tuple[Installed, str]]:
        """Yield each package that would no longer have what it asks for, and what that is."""
        requirements = Requirements(self._packages, self._runtime)
        for package in (each for each in self._packages if each.name not in pins):
            for wanted in requirements.of(package):
                if (name := normalise(wanted.name)) in pins and not accepts(wanted, pins[name]):
                    yield package, f"{name}{wanted.specifier}"

    def download(self, pins: Pins, folder: str) -> None:
        plain = ["--no-compile"] * (not self._runtime.needs_uv)
        self._install(["--target", folder, "--no-deps", *plain, *as_requirements(pins)])
        # A trial cannot keep what it compiles. Tests are most of many a package, and never run.
        with contextlib.suppress(Unavailable):
            compiling = ["-I", "-m", "compileall", "-qq", "-j0", "-x", r"[\\/]tests[\\/]", folder]
            self._programs.run([self._python, *compiling])

    def _resolve(self, requirements: Sequence[str], upgraded: Sequence[str]) -> Pins:
        if self._runtime.needs_uv:
            options = [word for each in upgraded for word in ("--upgrade-package", each)]
            output = self._install(["--dry-run", *options, *requirements])
            pairs = re.findall(r"^ \+ (\S+)==(\S+)", output, re.MULTILINE)
        else:
            options = ["--upgrade"] * bool(upgraded)
            self._install(["--dry-run", "--report", self._report, *options, *requirements])
            added = json.loads(read_text(self._report, _LARGEST_REPORT) or "{}").get("install", ())
            pairs = [(each["metadata"]["name"], each["metadata"]["version"]) for each in added]
        pins = {normalise(name): version for name, version in pairs}
        if not pins or not all(map(_PIN.fullmatch, as_requirements(pins))):
            raise Unavailable("No other version fits.")
        return pins

    def _install(self, arguments: list[str]) -> str:
        return self._programs.run([*self._installer(), "--only-binary", ":all:", *arguments])

    def _installer(self) -> list[str]:
        if self._runtime.needs_uv:
            has_module = not self._runtime.uv and importlib.util.find_spec("uv")
            uv = [sys.executable, "-m", "uv"] if has_module else [self._runtime.uv or "uv"]
            return [*uv, "pip", "install", "--python", self._python]
        # A file beside the notebook can hide a module from pip just as it does from the kernel.
        start = "import sys; del sys.path[0]; import runpy; runpy.run_module('pip', {}, '__main__')"
        pip = [self._python, "-c", start]
        if not any(os.path.isdir(os.path.join(site, "pip")) for site in self._runtime.import_path):
            pip = [sys.executable, "-c", start, "--python", self._python]
        options = ["--no-input", "--no-user", "--disable-pip-version-check", "--retries", "1"]
        return [*pip, "install", *options]


def as_requirements(pins: Pins) -> tuple[str, ...]:
    return tuple(f"{name}=={version}" for name, version in pins.items())
