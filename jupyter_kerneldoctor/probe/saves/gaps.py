"""A *gap* is a part of a container that was not saved, such as a connection in a dictionary."""

from __future__ import annotations

from itertools import islice
from typing import Any, Callable, Dict, NoReturn, Optional

from .parts import CODE, LONGEST_PATH, is_container, parts_of

_DEEPEST, MOST_GAPS, _TRIED_TOGETHER = 12, 100, 500
_USES = """call iter next len bool contains getitem setitem delitem enter exit aenter aexit await
int float index fspath array add radd sub rsub mul rmul truediv rtruediv lt gt le ge reduce_ex"""

Failure = Dict[str, Any]
TryPickling = Callable[[Any, Dict[int, Any]], Optional[Failure]]


class NotRestoredError(RuntimeError):
    __module__ = "builtins"  # Ours is not in `sys.modules` after the restore.


class NotRestored:
    """This stands in a gap, and raises an error when it is used."""

    def __init__(self, failure: Failure) -> None:
        vars(self)["_failure"] = failure

    def __repr__(self) -> str:
        return f"<{self._subject()} that was not restored>"

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # IPython and others probe for these.
            raise AttributeError(name)
        self._refuse()

    def _subject(self) -> str:
        return str(self._failure["subject"] or "value").replace("builtins.", "")

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        __tracebackhide__ = True
        raise NotRestoredError(
            f"The {self._subject()} that was here could not be saved, so it was not restored "
            "with your other variables. Make it again, and put it here."
        )

    __setattr__ = _refuse


for _use in _USES.split():
    setattr(NotRestored, f"__{_use}__", NotRestored._refuse)


def is_gap(value: object) -> bool:
    """Each restore loads this module anew, so the class goes by its name."""
    return type(value).__name__ == "NotRestored"


def holds_gap(value: object) -> bool:
    return is_gap(value) or any(map(is_gap, getattr(value, "__dict__", {}).values()))


class GapFinder:
    def __init__(self, try_pickling: TryPickling, untouchable: dict[int, str]) -> None:
        """`try_pickling` takes a value, and the objects to leave out of it by their ids."""
        self._try, self._untouchable = try_pickling, untouchable
        self._entered: dict[int, Any] = {}
        self.gaps: dict[int, Failure] = {}
        self._parts: list[object] = []  # which keeps the ids in use

    def mend(self, value: Any, path: str = "") -> bool:
        """Find the gaps in a value, and return whether the rest of it can be saved."""
        if id(value) in self._untouchable or len(self._entered) > _DEEPEST:
            return False
        if not is_container(value):
            return False
        self._entered[id(value)] = 0  # A trial writes this number in its place.
        parts = parts_of(value)
        for some in iter(lambda: list(islice(parts, _TRIED_TOGETHER)), []):
            if len(self.gaps) <= MOST_GAPS and self._try(some, self._entered):
                self._sort_out(some, path)
        del self._entered[id(value)]
        return len(self.gaps) <= MOST_GAPS and not self._try(value, {**self.gaps, **self._entered})

    def _sort_out(self, parts: list[tuple[str, Any]], path: str) -> None:
        for step, part in parts:
            failure = id(part) not in self.gaps and self._try(part, self._entered)
            if not failure or (failure["why"] != "deep" and self.mend(part, path + step)):
                continue
            # Nothing can stand in for an instance's class, so the instance itself is the gap.
            if id(part) in self._untouchable or not issubclass(type(part), CODE):
                self.gaps[id(part)] = {**failure, "path": (path + step)[:LONGEST_PATH]}
                self._parts.append(part)
