"""This module finds out which programs manage an environment, and whether it can be changed."""

import base64
import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ...model import Project, Restriction, Runtime
from .disk import ancestors, read_text, real
from .runtime import venv_settings, with_installer

_CONDAS = ("conda", "mamba", "micromamba")
_MADE_BY = re.compile(r"^# cmd: (\S+)", re.MULTILINE)
_SMALL_FILE = 1 << 20


def with_managers(runtime: Runtime) -> Runtime:
    if not (prefix := runtime.prefix):
        return runtime
    runtime, project = with_installer(runtime), _project(prefix, runtime.cwd)
    return replace(
        runtime,
        project=project,
        conda=_conda(prefix) if runtime.installer == "conda" and not project else None,
        uv=_program("uv", [os.environ.get("UV")]) if runtime.needs_uv else None,
        restriction=_restriction(runtime, prefix),
        is_in_home=real(prefix).startswith(os.path.join(real(os.path.expanduser("~")), "")),
    )


def _project(prefix: str, cwd: str | None) -> Project | None:
    if manifest := _pixi_manifest(prefix):
        program = _program("pixi", [os.environ.get("PIXI_EXE"), "~/.pixi/bin/pixi"])
        return Project("pixi", program or "pixi", manifest, os.path.basename(prefix))
    parent, name = os.path.split(prefix)
    for folder in [parent] if name == ".venv" else [cwd, *ancestors(cwd)] if cwd else ():
        manifest = os.path.join(folder, "pyproject.toml")
        if name == ".venv" and os.path.exists(os.path.join(folder, "uv.lock")):
            return Project("uv", _program("uv", [os.environ.get("UV")]) or "uv", manifest)
        is_poetrys = os.path.exists(os.path.join(folder, "poetry.lock"))
        if is_poetrys and (name == ".venv" or f"-{_poetrys_mark(folder)}-py" in name):
            return Project("poetry", _program("poetry", []) or "poetry", manifest)
    return None


def _pixi_manifest(prefix: str) -> str | None:
    try:
        stated = json.loads(read_text(os.path.join(prefix, "conda-meta", "pixi"), _SMALL_FILE))
        manifest = str(stated["manifest_path"])
    except (ValueError, KeyError, TypeError):
        return None
    return manifest if os.path.isfile(manifest) else None


def _poetrys_mark(folder: str) -> str:
    """Poetry names an environment outside the project after a hash of the project's folder."""
    import hashlib  # Late, as it brings 3 MB of OpenSSL into a watcher.

    digest = hashlib.sha256(os.fsencode(os.path.normcase(real(folder)))).digest()
    return base64.urlsafe_b64encode(digest).decode()[:8]


def _conda(prefix: str) -> str | None:
    """Prefer the program that last changed the environment. There may be no `conda` at all."""
    history = read_text(os.path.join(prefix, "conda-meta", "history"))
    used = _MADE_BY.findall(history)[::-1]
    places = [*used, *map(os.environ.get, ("CONDA_EXE", "MAMBA_EXE"))]
    bases = (prefix, os.path.dirname(os.path.dirname(prefix)))
    places += [os.path.join(base, "condabin", name) for base in bases for name in _CONDAS]
    names = dict.fromkeys([*(name for name in map(_stem, used) if name in _CONDAS), *_CONDAS])
    return next(filter(None, (_program(name, places) for name in names)), None)


def _program(name: str, places: Iterable[str | None]) -> str | None:
    """Return the bare name if it is on the PATH, and else the first of `places` that is it."""
    if shutil.which(name):
        return name
    paths = [os.path.expanduser(each) for each in places if each and _stem(each) == name]
    paths += [os.path.join(folder, name) for folder in _usual_folders()]
    return next(filter(None, (shutil.which(each) for each in paths if os.path.isabs(each))), None)


def _usual_folders() -> Iterator[str]:
    yield os.path.dirname(sys.executable)
    yield os.path.expanduser("~/.local/bin")


def _stem(path: str) -> str:
    return re.sub(r"(?i)(?:-script\.py|\.exe|\.bat)$", "", os.path.basename(path))


def _restriction(runtime: Runtime, prefix: str) -> Restriction | None:
    if "COLAB_RELEASE_TAG" in runtime.variable_names:
        return "colab"
    venv = venv_settings(prefix)
    markers = (os.path.join(each, "EXTERNALLY-MANAGED") for each in runtime.import_path)
    if not (venv or runtime.installer == "conda") and any(map(os.path.isfile, markers)):
        return "system"
    own = [each for each in runtime.import_path if each.startswith(os.path.join(prefix, ""))]
    sites = [each for each in own if each.endswith("-packages")] or [prefix]
    if any(os.access(each, os.W_OK) for each in sites) or not os.path.isdir(prefix):
        return None
    has_user_site = venv.get("include-system-site-packages", "true").lower() == "true"
    is_turned_off = "PYTHONNOUSERSITE" in runtime.variable_names
    return "read-only" if has_user_site and not is_turned_off else "sealed"
