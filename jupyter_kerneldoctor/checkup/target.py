"""Lists what the checked Python environment holds, and runs tasks inside it."""

import json
import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from ..diagnosis.package_commands import PackageCommands, Request
from ..model import Exit, Installed, Runtime
from ..system.child_process import Child
from ..system.installs.disk import read_text, real
from ..system.installs.inventory import inventory
from ..system.installs.packages import Package, python_packages

MAX_ANSWER_BYTES = 1024 * 1024
_TASKS = Path(__file__).parent / "inside" / "tasks.py"


@dataclass(frozen=True)
class Outcome:
    """`answer` is None if the child died or hung, and `ending` is None if it hung."""

    answer: Any
    ending: Exit | None = None
    output: str = ""


@dataclass(frozen=True)
class Target:
    runtime: Runtime
    env: Mapping[str, str]
    limit: float

    @cached_property
    def import_path(self) -> list[str]:
        """Leave out the working folder: a checkup of numpy must not run the user's numpy.py."""
        cwd = real(self.runtime.cwd or os.sep)
        return [
            entry
            for entry in self.runtime.import_path
            if os.path.isabs(entry) and (real(entry) != cwd or entry.endswith("-packages"))
        ]

    @cached_property
    def packages(self) -> dict[str, Package]:
        """Return, for each name, the package that an import would find."""
        found: dict[str, Package] = {}
        for site in self.import_path:
            for package in python_packages(site):
                # pip leaves `~umpy` behind when it is interrupted.
                if package.name[:1].isalnum():
                    found.setdefault(package.name, package)
        return found

    def first_of(self, *names: str) -> Package | None:
        return next((self.packages[name] for name in names if name in self.packages), None)

    def run(self, task: str, **arguments: Any) -> Outcome:
        request = {"task": task, "import_path": self.import_path, "arguments": arguments}
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            question, answer = Path(folder, "request.json"), Path(folder, "answer.json")
            question.write_text(json.dumps(request), "utf-8")
            argv = [self.runtime.interpreter or "", "-u", *map(str, (_TASKS, question, answer))]
            try:
                with Child(argv, self.env, folder) as child:
                    ending = child.wait(self.limit)
            except (OSError, ValueError) as error:
                return Outcome(None, Exit(code=127), str(error))
            text = read_text(str(answer), MAX_ANSWER_BYTES)
        try:
            return Outcome(json.loads(text), ending, child.output)
        except ValueError:
            return Outcome(None, ending, child.output)

    @cached_property
    def installed(self) -> tuple[Installed, ...]:
        return inventory(replace(self.runtime, import_path=tuple(self.import_path)))

    @cached_property
    def commands(self) -> PackageCommands:
        return PackageCommands(self.runtime, self.installed)

    def upgrade(self, package: Package) -> str | None:
        return self.commands.command(Request("upgrade", (package.name,)))

    def install(self, requirement: str) -> str | None:
        return self.commands.command(Request("install", (requirement,)))


def release(package: Package) -> str:
    return f"{package.name} {package.version}" if package.version else package.name


def version_of(package: Package) -> Version | None:
    try:
        return Version(package.version or "")
    except InvalidVersion:
        return None
