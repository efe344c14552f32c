"""A restore builds objects that it then drops: half-built ones, and copies. Their `__del__` must
not run, since it could release something that the user still needs, such as a folder."""

from __future__ import annotations

import _thread
import contextlib
import gc
import types
from typing import Any

from .paths import ABSENT


class Finalizers:
    def __init__(self) -> None:
        self._silenced: dict[int, tuple[type, object]] = {}  # with the class's own `__del__`

    def silence(self, kind: Any) -> None:
        """If `kind` is a class, skip its finalizer on this thread until the restore has ended."""
        if not issubclass(type(kind), type) or id(kind) in self._silenced:
            return
        found = (vars(each)["__del__"] for each in kind.__mro__ if "__del__" in vars(each))
        theirs, thread = next(found, None), _thread.get_ident()
        if type(theirs) is types.FunctionType:
            self._silenced[id(kind)] = kind, vars(kind).get("__del__", ABSENT)
            type.__setattr__(
                kind, "__del__", lambda it: _thread.get_ident() == thread or theirs(it)
            )

    def give_back(self, kind: type) -> None:
        if id(kind) in self._silenced:
            own = self._silenced.pop(id(kind))[1]
            if own is ABSENT:
                type.__delattr__(kind, "__del__")
            else:
                type.__setattr__(kind, "__del__", own)

    def end(self) -> None:
        with contextlib.ExitStack() as afterwards:
            for kind, _ in list(self._silenced.values()):
                afterwards.callback(self.give_back, kind)
            if self._silenced:
                gc.collect()
