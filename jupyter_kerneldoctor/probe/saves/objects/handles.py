"""This module refuses what only has a meaning in its own process. Many such objects pickle without
complaint, and would then use a descriptor or a process id that now belongs to something else."""

from __future__ import annotations

import contextlib
import io
import os
import re
from typing import Any

from ..errors import Unsavable

_HOLDS_DESCRIPTOR = re.compile(r"(\w*_)?(fd|fileno|descriptor)(_\w+)?|_handle")
_OF_PROCESSES = {
    ("multiprocessing.managers", "BaseProxy"),
    ("multiprocessing.process", "BaseProcess"),
    ("psutil", "Process"),
    ("subprocess", "Popen"),
}
_OF_THE_PAGE = {("comm.base_comm", "BaseComm"), ("ipykernel.comm.comm", "Comm")}


def is_open_descriptor(value: object) -> bool:
    """A fork has kept the kernel's numbers in use."""
    with contextlib.suppress(OSError, OverflowError):
        return type(value) is int and value > 2 and bool(os.fstat(value))
    return False


class Handles:
    """This class judges the instances of one type, going by the first that it is given."""

    def __init__(self, first: Any) -> None:
        kind: Any = type(first)
        bases = {(each.__module__, each.__name__) for each in kind.__mro__}
        self._why: str | None = None
        if kind.__name__ == "NotRestored" and kind.__module__.startswith("_kerneldoctor"):
            self._why = "gap"
        elif hasattr(kind, "fileno") and not issubclass(kind, (io.BytesIO, io.StringIO)):
            self._why = "file" if issubclass(kind, io.IOBase) else "descriptor"
        elif bases & _OF_PROCESSES:
            self._why = "process"
        elif bases & _OF_THE_PAGE:
            self._why = "widget"
        elif hasattr(kind, "__cuda_array_interface__") and kind.__module__.startswith("cu"):
            self._why = "gpu"
        self._is_tensor = ("torch", "Tensor") in bases
        is_copied_whole = kind.__reduce__ is object.__reduce__ and not hasattr(kind, "__setstate__")
        names = getattr(first, "__dict__", ()) if is_copied_whole and kind.__dictoffset__ else ()
        self._suspects = [e for e in names if type(e) is str and _HOLDS_DESCRIPTOR.fullmatch(e)]
        self.are_possible = bool(self._why or self._is_tensor or self._suspects)

    def refuse(self, value: Any) -> None:
        if self._why == "file" and getattr(value, "closed", False):
            raise Unsavable("closed-file")
        if self._why:
            raise Unsavable(self._why)
        if self._is_tensor and value.device.type not in ("cpu", "meta"):
            raise Unsavable("gpu")
        if any(is_open_descriptor(vars(value).get(name)) for name in self._suspects):
            raise Unsavable("descriptor")
