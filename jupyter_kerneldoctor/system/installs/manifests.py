"""This module reads which packages a uv, Poetry or pixi project asks for, and in which part."""

import re
from collections.abc import Iterator
from typing import Any

from ...diagnosis.package_commands import normalise
from ...diagnosis.toml_files import CauseError, parse_toml
from ...model import Project
from .disk import read_text

Options = tuple[str, ...]
_LARGEST_MANIFEST = 1 << 20
_NAME = re.compile(r"[\w.-]+")


def declared_packages(project: Project) -> dict[str, Options]:
    """Return, for each package, the options that make the project's tool change it in place."""
    try:
        manifest = parse_toml(read_text(project.manifest, _LARGEST_MANIFEST).removeprefix("\ufeff"))
    except CauseError:
        return {}
    declared: dict[str, Options] = {}
    for options, requirements in _parts(project, manifest):
        for each in requirements if isinstance(requirements, list | dict) else ():
            if isinstance(each, str) and (name := _NAME.match(each)):
                declared.setdefault(normalise(name[0]), options)
    return declared


def _parts(project: Project, manifest: dict[str, Any]) -> Iterator[tuple[Options, object]]:
    own = _table(manifest, "tool", project.tool) or manifest
    yield (), _table(manifest, "project").get("dependencies")
    yield from (((), own.get(name)) for name in ("dependencies", "pypi-dependencies"))
    if project.tool == "pixi":
        chosen = _table(own, "environments").get(project.environment or "", [])
        features = chosen.get("features", []) if isinstance(chosen, dict) else chosen
        for feature in map(str, features if isinstance(features, list) else ()):
            for name in ("dependencies", "pypi-dependencies"):
                yield ("--feature", feature), _table(own, "feature", feature, name)
        return
    yield ("--dev",), own.get("dev-dependencies")
    for group, requirements in _table(manifest, "dependency-groups").items():
        yield ("--group", group), requirements
    for group in _table(own, "group"):
        yield ("--group", group), _table(own, "group", group, "dependencies")
    for extra, requirements in _table(manifest, "project", "optional-dependencies").items():
        yield ("--optional", extra), requirements


def _table(table: dict[str, Any], *names: str) -> dict[str, Any]:
    for name in names:
        inner = table.get(name)
        table = inner if isinstance(inner, dict) else {}
    return table
