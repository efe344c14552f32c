"""This module reads on past the objects in a pickle that cannot be rebuilt, since a later variable
may share one of the others."""

from __future__ import annotations

import pickle
from typing import Any, Callable, ClassVar

from .parts import CODE, find_parts

_PythonUnpickler: Any = pickle._Unpickler
# How many items each of the steps that run code takes from the stack.
_INPUTS = {
    pickle.STACK_GLOBAL: 2,
    pickle.REDUCE: 2,
    pickle.NEWOBJ: 2,
    pickle.NEWOBJ_EX: 3,
    pickle.BUILD: 2,
}


class _Broken:
    def _ignore(self, *_: object) -> None:
        pass

    append = extend = add = __setitem__ = _ignore


def _is_made_by_cells(value: object) -> bool:
    return issubclass(type(value), CODE) and getattr(value, "__module__", "__main__") == "__main__"


def _tolerant(step: bytes) -> Callable[[Any], None]:
    def run(self: Any) -> None:
        depth = len(self.stack) - _INPUTS[step]
        inputs = self.stack[depth:]
        try:
            # A constructor might take a broken object, and make something wrong of it.
            if not (self.broken and self.holds_broken(inputs)):
                return _PythonUnpickler.dispatch[step[0]](self)  # type: ignore[no-any-return]
        except (Exception, SystemExit):
            pass
        result = inputs[0] if step == pickle.BUILD else _Broken()
        self.stack[depth:] = [result]
        self.note_broken(result)
        # A class or a function is filled in by a call with itself and its state.
        filled = inputs[1][:1] if step == pickle.REDUCE and len(inputs[1]) == 2 else ()
        for each in filter(_is_made_by_cells, filled):
            self.note_broken(each)

    return run


class Salvager(_PythonUnpickler):  # type: ignore[misc]
    dispatch: ClassVar = {
        **_PythonUnpickler.dispatch,
        **{step[0]: _tolerant(step) for step in _INPUTS},
    }

    def __init__(self, file: Any, broken: dict[int, Any], outside: set[int], **options: Any):
        """`broken` gets the objects that are not whole, by their ids."""
        super().__init__(file, **options)
        self.broken, self._whole = broken, set(outside)
        self._searched: list[object] = []  # which keeps their ids in use

    def persistent_load(self, reference: Any) -> object:
        if type(reference) is tuple and self.broken and self.holds_broken([reference]):
            return reference[0]
        return self.object_for(reference)

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        self.on_found(found)
        return found

    def holds_broken(self, inputs: list[Any]) -> bool:
        """An object that was found whole is not searched again, which keeps this linear."""
        seen: set[int] = set()
        for _ in find_parts(inputs, lambda part: id(part) in self.broken, seen, self._whole):
            return True
        self._whole |= seen
        self._searched.append(inputs)
        return False

    def note_broken(self, value: object) -> None:
        self.broken[id(value)] = value
        self._whole.discard(id(value))
