"""The environment variables of a trial: the dead kernel's own, as far as they can be known."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ..diagnosis.situation import listed
from ..model import Runtime

_MOST_NAMED = 12
_SET_BY_US = ("JPY_", "KERNELDOCTOR_")


@dataclass(frozen=True)
class KernelVariables:
    values: Mapping[str, str]
    difference: str = ""  # what the user must be told, if they may not be the kernel's

    @property
    def are_the_kernels(self) -> bool:
        return not self.difference


def variables_for(
    runtime: Runtime, from_server: Mapping[str, str] | None, from_kernelspec: Collection[str]
) -> KernelVariables:
    """Return the server's record, or else this process's values for the incident's names."""
    if from_server is not None:
        return KernelVariables(from_server)
    said = "No running server knows the kernel's environment variables, so a trial"
    if not (names := runtime.variable_names):
        return KernelVariables(dict(os.environ), f"{said} gets those from here, which may differ.")
    values = {name: os.environ[name] for name in names if name in os.environ}
    said += " takes their values from here, and those may differ."
    is_set = {*values, *from_kernelspec}
    if missing := [name for name in names if not (name in is_set or name.startswith(_SET_BY_US))]:
        more = [f"{len(missing) - _MOST_NAMED} more"] * (len(missing) > _MOST_NAMED)
        said += f" The kernel had {listed([*missing[:_MOST_NAMED], *more])}, not set here."
    return KernelVariables(values, said)
