"""This module gives Python 3.7 the parts of 3.8's pickle that cloudpickle relies on."""

from __future__ import annotations

import contextlib
import pickle
import sys
import types
from typing import Any, Iterator

from .rebuilding import empty_cell

_PythonPickler: Any = pickle._Pickler


class Pickler(_PythonPickler):  # type: ignore[misc]
    def __init__(self, file: object, protocol: int, buffer_callback: object) -> None:
        super().__init__(file, protocol)
        self.dispatch = _PythonPickler.dispatch  # cloudpickle's class uses the name otherwise.

    def save(self, value: object, save_persistent_id: bool = True) -> None:
        reference = self.persistent_id(value) if save_persistent_id else None
        if reference is not None:
            return self.save_pers(reference)  # type: ignore[no-any-return]
        is_plain = value is None or type(value) in (str, int, float, bool, bytes, tuple, list, dict)
        is_new = not is_plain and id(value) not in self.memo
        reduced = self.reducer_override(value) if is_new else NotImplemented
        if reduced is NotImplemented:
            # The standard `save` would ask for the reference a second time.
            self.__dict__["persistent_id"] = lambda _: delattr(self, "persistent_id")
            return _PythonPickler.save(self, value, False)  # type: ignore[no-any-return]
        if len(reduced) < 6:
            return self.save_reduce(*reduced, obj=value)  # type: ignore[no-any-return]
        build, arguments, state, items, pairs, set_state = reduced
        self.save_reduce(build, arguments, None, items, pairs, obj=value)
        if state is not None:
            self.save_reduce(set_state, (value, state))
            self.write(pickle.POP)


@contextlib.contextmanager
def as_python_38(with_pickler: bool) -> Iterator[None]:
    """Make Python 3.7 look like 3.8 while cloudpickle is imported."""
    vars(types)["CellType"] = type(empty_cell())
    if with_pickler:
        sys.modules["pickle"] = types.ModuleType("pickle")
        vars(sys.modules["pickle"]).update(vars(pickle), Pickler=Pickler)
    try:
        yield
    finally:
        del vars(types)["CellType"]
        sys.modules["pickle"] = pickle
