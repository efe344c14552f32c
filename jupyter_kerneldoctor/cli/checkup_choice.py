"""Turns the argument of `checkup` into the kernels to check."""

import contextlib
import os
from dataclasses import dataclass

from jupyter_client.kernelspec import KernelSpec, KernelSpecManager

from ..model import Incident
from ..serial import from_json
from ..system.installs.runtime import describe_launch
from ..trials.kernelspec import kernelspec_for
from .lookup import find_stored, latest, open_store
from .terminal import CommandError


@dataclass(frozen=True)
class Choice:
    name: str
    place: str
    source: str | KernelSpec  # a kernelspec, or its folder
    cwd: str


def kernels_to_check(wanted: str | None, cwd: str) -> list[Choice]:
    folders = dict(sorted(KernelSpecManager().find_kernel_specs().items()))
    installed = {name: Choice(name, folder, folder, cwd) for name, folder in folders.items()}
    if wanted is None:
        if choices := [*installed.values(), *_of_latest_death(cwd)]:
            return choices
        raise CommandError("no kernels are installed", 2)
    if wanted.lower() in installed:
        return [installed[wanted.lower()]]
    if python := _python_at(os.path.abspath(os.path.expanduser(wanted))):
        return [Choice("python", python, kernelspec_for(python, None), cwd)]
    try:
        stored = find_stored(open_store(), wanted)
    except CommandError:
        names = ", ".join(installed) or "none"
        message = f"no kernel is called {wanted!r}; there are: {names}"
        raise CommandError(f"{message}. It is no Python or incident either.", 2) from None
    incident = from_json(Incident, stored)
    if choice := _of_incident(incident, cwd) or installed.get(incident.kernel.name or ""):
        return [choice]
    raise CommandError("that incident's kernel is no longer installed", 2)


def _python_at(path: str) -> str | None:
    """Accept an environment's folder too."""
    inside = (
        os.path.join(path, each) for each in ("bin/python", "Scripts/python.exe", "python.exe")
    )
    return next((each for each in (path, *inside) if os.path.isfile(each)), None)


def _of_incident(incident: Incident, cwd: str) -> Choice | None:
    runtime, name = incident.runtime, incident.kernel.name
    if not (runtime.interpreter and os.path.exists(runtime.interpreter)):
        return None
    folder = runtime.cwd if runtime.cwd and os.path.isdir(runtime.cwd) else cwd
    spec = kernelspec_for(runtime.interpreter, name)
    return Choice(name or "python", runtime.interpreter, spec, folder)


def _of_latest_death(cwd: str) -> list[Choice]:
    """An editor starts kernels that have no kernelspec, and that may be the one in trouble."""
    store = open_store()
    stored = next((store.get(each["id"]) for each in latest(store, 1)), None)
    incident = stored and from_json(Incident, stored)
    if not incident or incident.runtime.prefix in _installed_prefixes():
        return []
    return list(filter(None, [_of_incident(incident, cwd)]))


def _installed_prefixes() -> set[str | None]:
    prefixes = set()
    for each in KernelSpecManager().get_all_specs().values():
        with contextlib.suppress(TypeError):
            prefixes.add(describe_launch(each["spec"]["argv"], os.environ, None, None).prefix)
    return prefixes
