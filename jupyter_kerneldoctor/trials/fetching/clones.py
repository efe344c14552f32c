"""Makes a copy of a conda or pixi environment, with other versions of some packages in it."""

import contextlib
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...diagnosis.package_commands import PackageCommands, Request
from ...model import Installed, Project, Runtime
from ...system.installs.disk import read_text
from ...system.installs.packages import conda_packages
from .programs import Programs, Unavailable

_NOT_OF_THE_ENVIRONMENT = ("pkgs", "envs", "conda-bld")  # in a base environment
_PIXI_SETTINGS = os.path.join(".pixi", "config.toml")
_DETACHED = re.compile(r"^detached-environments.*", re.MULTILINE)


def clone_with(
    request: Request,
    runtime: Runtime,
    packages: Sequence[Installed],
    programs: Programs,
    folder: str,
) -> str:
    """Return the prefix of a clone in `folder`, to which the user's own command was applied."""
    try:
        if (project := runtime.project) and project.tool == "pixi":
            there = _copy_of_project(runtime, project, folder)
        else:
            there = replace(runtime, prefix=os.path.join(folder, "clone"), restriction=None)
            link_environment(runtime.prefix or "", there.prefix or "")
    except OSError as error:
        raise Unavailable(f"The environment could not be cloned: {error.strerror}.") from None
    for words in PackageCommands(there, packages).programs(replace(request, is_settled=True)):
        programs.run(words)
    if there.project:
        place = ["--manifest-path", there.project.manifest]
        chosen = ["--environment", there.project.environment or "default"]
        programs.run([there.project.program, "install", *place, *chosen])
    return there.prefix or ""


def _copy_of_project(runtime: Runtime, project: Project, folder: str) -> Runtime:
    """pixi makes the environment again from its lock file and its cache."""
    source, name = os.path.split(project.manifest)
    os.mkdir(os.path.join(folder, ".pixi"))
    for each in (name, "pixi.lock"):
        shutil.copyfile(os.path.join(source, each), os.path.join(folder, each))
    settings = _DETACHED.sub("", read_text(os.path.join(source, _PIXI_SETTINGS)))
    inside = f"detached-environments = false\n{settings}"  # so that it goes with the folder
    Path(folder, _PIXI_SETTINGS).write_text(inside, "utf-8", "surrogateescape")
    prefix = os.path.join(folder, ".pixi", "envs", project.environment or "default")
    copy = replace(project, manifest=os.path.join(folder, name))
    return replace(runtime, prefix=prefix, project=copy, restriction=None)


def link_environment(prefix: str, clone: str) -> None:
    """Link the files of packages, as conda does from its cache: no installer writes inside those.
    Copy the others, such as the history, which are changed in place."""
    listed = {os.path.normpath(name) for each in conda_packages(prefix) for name in each.files()}
    for parent, folders, files in os.walk(prefix):
        within = os.path.relpath(parent, prefix)
        if within == ".":
            folders[:] = [each for each in folders if each not in _NOT_OF_THE_ENVIRONMENT]
        os.makedirs(os.path.join(clone, within), exist_ok=True)
        links = [each for each in folders if os.path.islink(os.path.join(parent, each))]
        for name in (os.path.normpath(os.path.join(within, each)) for each in (*files, *links)):
            source, target = os.path.join(prefix, name), os.path.join(clone, name)
            if os.path.islink(source):
                os.symlink(os.readlink(source).replace(prefix, clone), target)
            elif name.endswith(".pth") or not (name in listed or _is_of_python(name)):
                _copy(source, target)
            else:
                _link(source, target)


def _is_of_python(name: str) -> bool:
    return "site-packages" in name or "__pycache__" in name


def _link(source: str, target: str) -> None:
    with contextlib.suppress(OSError):
        return os.link(source, target)
    # Python follows a symbolic link to itself, and would find the original environment.
    if not os.path.basename(source).startswith(("python", "libpython")):
        with contextlib.suppress(OSError):
            return os.symlink(source, target)
    _copy(source, target)


def _copy(source: str, target: str) -> None:
    if os.path.isfile(source) and os.access(source, os.R_OK):
        shutil.copy2(source, target)
