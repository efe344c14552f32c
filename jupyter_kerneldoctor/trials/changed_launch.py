"""Applies a trial's change to the way in which its kernel is launched."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass

from jupyter_client.kernelspec import KernelSpec

from .kernelspec import PLAIN_ARGUMENTS, kernelspec_of
from .trial import TrialRequest


@dataclass(frozen=True)
class ChangedLaunch:
    spec: KernelSpec
    variables: dict[str, str]
    cwd: str


def launch_for(request: TrialRequest) -> ChangedLaunch:
    spec, change, runtime = (
        kernelspec_of(request.incident),
        request.change,
        request.incident.runtime,
    )
    own = {} if request.are_variables_complete else spec.env
    spec.env, variables = _without(own, change.unset), _without(request.variables, change.unset)
    if change.prefix and runtime.prefix and runtime.interpreter:
        old, new = runtime.prefix, change.prefix
        if spec.argv[0] != runtime.interpreter:  # A wrapper would start the original again.
            spec.argv = [runtime.interpreter, *PLAIN_ARGUMENTS]
        spec.argv = [spec.argv[0].replace(old, new), *spec.argv[1:]]
        for each in (spec.env, variables):
            each.update({name: _moved(value, old, new) for name, value in each.items()})
    if change.packages:
        for each in (spec.env, variables) if "PYTHONPATH" in spec.env else (variables,):
            paths = [change.packages, each.get("PYTHONPATH")]
            each["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return ChangedLaunch(spec, variables, _folder(request))


def _without(variables: Mapping[str, str], names: tuple[str, ...]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name not in names}


def _moved(value: str, old: str, new: str) -> str:
    def moved(path: str) -> str:
        is_inside = os.path.join(path, "").startswith(os.path.join(old, ""))
        return new + path[len(old) :] if is_inside else path

    return os.pathsep.join(map(moved, value.split(os.pathsep)))


def _folder(request: TrialRequest) -> str:
    """Return the kernel's folder, or else one with a link to each file that is not hidden."""
    if not (hidden := {os.path.basename(path) for path in request.change.hidden}):
        return request.cwd
    os.mkdir(folder := os.path.join(request.scratch, "folder"))
    for name in set(os.listdir(request.cwd)) - hidden:
        with contextlib.suppress(OSError):  # Windows allows links only to some users.
            os.symlink(os.path.join(request.cwd, name), os.path.join(folder, name))
    return folder
