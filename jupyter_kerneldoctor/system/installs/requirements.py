"""This module reads what installed packages require of each other."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from ...diagnosis.package_commands import normalise
from ...model import Installed, Lead, Runtime
from .disk import Budget, read_text
from .packages import Package

_REQUIRES = re.compile(r"^Requires-Dist: *(.*)", re.MULTILINE)
_CONDA_DEPENDS = re.compile(r'"depends"\s*:\s*\[([^\]]*)')
_CONDA_NAME = re.compile(r'"([\w.-]+)')
_RECORD_HEAD = 32 << 10


class Requirements:
    def __init__(self, packages: Sequence[Installed], runtime: Runtime) -> None:
        self._packages = {each.name: each for each in packages}
        self._by_conda_name = {each.conda_name: each.name for each in packages}
        self._prefix, version = runtime.prefix or "", runtime.version or "3"
        short = ".".join(version.split(".")[:2])
        self._markers = {"python_full_version": version, "python_version": short, "extra": ""}

    def of(self, package: Installed) -> Iterator[Requirement]:
        metadata = "" if package.is_native else Package("", None, package.record, "").metadata()
        for line in _REQUIRES.findall(metadata):
            try:
                wanted = Requirement(line)
                if not wanted.marker or wanted.marker.evaluate(self._markers):
                    yield wanted
            except (ValueError, KeyError):
                continue

    def with_needed(self, names: Iterable[str]) -> list[str]:
        """Return those packages and all that they need, with the nearest first."""
        found, budget = list(dict.fromkeys(names)), Budget(2)
        for name in found:
            if (package := self._packages.get(name)) and name != "python" and not budget.spent:
                needed = [normalise(each.name) for each in self.of(package)]
                found += [
                    n for n in dict.fromkeys(needed + self._of_conda(package)) if n not in found
                ]
        return found

    def unmet(self, names: Iterable[str]) -> Iterator[tuple[Installed, Lead]]:
        """Yield each of those packages that lacks something, with what it lacks."""
        for package in filter(None, map(self._packages.get, names)):
            for wanted in self.of(package):
                name = normalise(wanted.name)
                other = self._packages.get(name)
                # conda's solver goes by its own metadata, which often corrects the wheel's.
                if package.installer == "conda" and not (other and other.installer == "pip"):
                    continue
                if not (other and accepts(wanted, other.version)):
                    has = f"{name} {other.version} is installed" if other else "that is missing"
                    asked = f"{name}{wanted.specifier}"
                    text = f"{package.name} {package.version} needs {asked}, but {has}."
                    yield package, Lead("unmet", name, text, asked)

    def _of_conda(self, package: Installed) -> list[str]:
        name = f"{package.conda_name}-{package.version}-{package.build}.json"
        record = os.path.join(self._prefix, "conda-meta", name)
        depends = package.conda_name and _CONDA_DEPENDS.search(read_text(record, _RECORD_HEAD))
        names = _CONDA_NAME.findall(depends[1]) if depends else ()
        return [self._by_conda_name.get(each, each) for each in names]


def accepts(requirement: Requirement, version: str | None) -> bool:
    try:
        return requirement.specifier.contains(Version(version or ""), prereleases=True)
    except InvalidVersion:
        return True
