"""This module remembers the environment variables of recent launches, in memory only."""

import os
import sys
from collections.abc import Mapping

MOST_KERNELS = 200


class LaunchVariables:
    """The variables outlive their kernel, since a trial of its death may come later."""

    def __init__(self) -> None:
        self._by_kernel: dict[str, Mapping[str, str]] = {}  # oldest first

    def remember(self, kernel_id: str, variables: Mapping[str, str]) -> None:
        self._by_kernel.pop(kernel_id, None)
        self._by_kernel[kernel_id] = {_shared(name): _shared(variables[name]) for name in variables}
        if len(self._by_kernel) > MOST_KERNELS:
            del self._by_kernel[next(iter(self._by_kernel))]

    def of(self, kernel_id: str) -> Mapping[str, str] | None:
        return self._by_kernel.get(kernel_id)


def _shared(text: str) -> str:
    """Return one plain string for all kernels. Voila's names are members of an enumeration."""
    return sys.intern(os.fsdecode(os.fsencode(text)))
