"""The environment variables of a trial: the dead kernel's own, as far as they can be known."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ..diagnosis.situation import listed
from ..model import Runtime

_MOST_NAMED = 12
_SET_BY_US = ("JPY_", "KERNELDOCTOR_")
_PLAIN_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_NEEDED = re.compile(
    r"(?i)PATH|HOME\w*|USER\w*|LOGNAME|SHELL|PWD|OLDPWD|SHLVL|_|TERM|TMPDIR|TE?MP|(?:JPY|KERNELDOCTOR)_.*"
    r"|SYSTEM\w+|WINDIR|COMSPEC|PATHEXT|\w*APPDATA|PYTHONDONTWRITEBYTECODE"
)
_LAUNCHERS = re.compile(r"(?:PMI|PMIX|SLURM|OMPI|I_MPI|HYDRA|MPICH|UCX|FI)_")
_READ_BY_LIBRARIES = re.compile(
    r"(?:LD|DYLD|OMP|KMP|GOMP|MKL|OPENBLAS|NUMBA|QT|OPENSSL|GDAL|PROJ|HDF5|MALLOC|CUDA|JAVA|TF|XLA"
    r"|ARROW|LC)_|PYTHON(?:PATH|HOME|MALLOC|USERBASE)|MPLBACKEND"
)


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


def groups_to_unset(names: Collection[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return those that compiled libraries are known to read, and then all that can be spared.
    A launcher's variables only make sense together, so each of its families is one pattern."""
    spare = [n for n in sorted(names) if _PLAIN_NAME.fullmatch(n) and not _NEEDED.fullmatch(n)]
    groups = [f"{family[0]}*" if (family := _LAUNCHERS.match(name)) else name for name in spare]
    usual = [each for each in groups if _LAUNCHERS.match(each) or _READ_BY_LIBRARIES.match(each)]
    return tuple(dict.fromkeys(usual)), tuple(dict.fromkeys([*usual, *groups]))
