"""This module wraps a function so that the probe hears of its calls."""

from __future__ import annotations

import functools
import types
from typing import Any


class ObservedFunction:
    """Like a built-in function, this never binds, and pickles by name."""

    def __init__(self, module: str, theirs: Any, before: Any = None, after: Any = None) -> None:
        functools.update_wrapper(self, theirs)
        self._theirs, self._before, self._after = theirs, before, after
        self.__module__ = module

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        try:
            if self._before:
                self._before(*arguments)
            result = self._theirs(*arguments, **options)
            if self._after:
                self._after(result, *arguments)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        return result

    def __reduce__(self) -> str:
        return str(self._theirs.__name__)

    def __repr__(self) -> str:
        return repr(self._theirs)


class ObservedMethod(ObservedFunction):
    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)
