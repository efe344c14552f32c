"""This module wraps a function so that the probe hears of its calls."""

from __future__ import annotations

import functools
import operator
from typing import Any


def observed(theirs: Any, before: Any = None, after: Any = None) -> Any:
    @functools.wraps(theirs)
    def call(*arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        try:
            if before:
                before(*arguments)
            result = theirs(*arguments, **options)
            if after:
                after(result, *arguments)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        return result

    return call


class ObservedFunction:
    """Like a built-in function, this never binds, and pickles by name."""

    __call__ = property(operator.attrgetter("_call"))

    def __init__(self, module: str, theirs: Any, before: Any = None, after: Any = None) -> None:
        self._theirs, self._call = theirs, observed(theirs, before, after)
        functools.update_wrapper(self, theirs)
        self.__module__ = module

    def __reduce__(self) -> str:
        return str(self._theirs.__name__)

    def __repr__(self) -> str:
        return repr(self._theirs)
