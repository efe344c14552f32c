"""Matches the installed packages against releases that are known to be bad."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from ..model import Installed, Lead
from .toml_files import read_data


@functools.cache
def known_releases() -> list[dict[str, Any]]:
    return list(read_data("bad_releases.toml")["release"])


def bad_releases(packages: Sequence[Installed], system: str | None) -> Iterator[Lead]:
    installed = {each.name: each for each in packages}
    for known in known_releases():
        for name, versions in known["packages"].items():
            beside = known.get("beside", {})
            if not all(_has(installed, *each) for each in ((name, versions), *beside.items())):
                continue
            package = installed[name]
            if {*known.get("only", ())} <= {system, package.installer}:
                others = " and ".join(f"{each} {installed[each].version}" for each in beside)
                problem = known["problem"].format(beside=others)
                wanted = known.get("instead") or versions.replace("<", ">=")
                text = f"{name} {package.version} {problem}."
                yield Lead("known-bad", name, text, name + wanted, known["source"])


def _has(installed: Mapping[str, Installed], name: str, versions: str) -> bool:
    try:
        version = Version(installed[name].version or "")
    except (KeyError, InvalidVersion):
        return False
    return SpecifierSet(versions).contains(version, prereleases=True)
