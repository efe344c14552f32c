"""A kernel that restarts to keep its variables must not run their finalizers as it ends, since the
same objects live on in the next kernel. A `__del__` could delete the folder that they use."""

from __future__ import annotations

import atexit
import gc
import json
import os
import weakref
from typing import Any


class SparedFinalizers:
    def __init__(self, shell: Any) -> None:
        self._shell, self._index, self._cell_count = shell, -1, 0

    def spare_those_in(self, index: int) -> None:
        """`index` is a descriptor of a save's index."""
        if self._index < 0:
            atexit.register(self._at_exit)  # It runs before the handlers of IPython and weakref.
        else:
            os.close(self._index)
        self._index, self._cell_count = index, self._shell.execution_count

    def _at_exit(self) -> None:
        status = os.fstat(self._index)
        if status.st_nlink == 0 or self._cell_count != self._shell.execution_count:
            return  # The restart was called off.
        with open(self._index, "rb") as index:
            lines = index.read().split(b"\n")[1:-1]
        records = (json.loads(line) for line in lines if b'"finalized"' in line)
        spared = {key for record in records for key in record.get("finalized", ())}
        if not spared:
            return
        for finalizer, entry in list(vars(weakref.finalize)["_registry"].items()):
            if id(entry.weakref()) in spared:
                finalizer.detach()
        for kind in {type(each) for each in gc.get_objects() if id(each) in spared}:
            if hasattr(kind, "__del__"):
                _skip_finalizer(kind, spared)


def _skip_finalizer(kind: Any, spared: set[int]) -> None:
    theirs = kind.__del__
    type.__setattr__(kind, "__del__", lambda self: id(self) in spared or theirs(self))
