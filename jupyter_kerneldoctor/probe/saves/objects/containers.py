"""This module saves Python's own views of a container, which cloudpickle would detach from it."""

from __future__ import annotations

import collections
import gc
import sys
import types
import weakref
from typing import Any

from .. import rebuilding
from ..errors import Unsavable

_VIEWS = {
    type(getattr(kind(), name)()): getattr(kind, name)
    for kind in (dict, collections.OrderedDict)
    for name in ("keys", "values", "items")
}
_WEAK = (weakref.WeakKeyDictionary, weakref.WeakValueDictionary)
KINDS = frozenset((*_VIEWS, *_WEAK, types.MappingProxyType, memoryview))
_HOOKS = {"__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__slots__"}


def reduce_container(value: Any) -> Any:
    kind = type(value)
    if kind in _WEAK:
        return kind, (), None, None, iter(list(value.items()))
    if kind is memoryview:
        if not (value.c_contiguous and value.nbytes == memoryview(value.obj).nbytes):
            raise Unsavable("unpicklable")
        return rebuilding.memory_view, (value.obj, value.format, value.shape)
    return _VIEWS.get(kind, rebuilding.read_only_view), (gc.get_referents(value)[0],)


def is_pickled_by_its_dictionary(kind: type) -> bool:
    own = [vars(each) for each in kind.__mro__ if each is not object]
    is_replaceable = any(type(e.get("__dict__")) is types.GetSetDescriptorType for e in own)
    return is_replaceable and not any(_HOOKS & each.keys() for each in own)


def reduce_if_dictionary_is_shared(value: Any) -> Any:
    """After `options = vars(arguments)`, the two must stay one. pickle would copy the entries."""
    if sys.getrefcount(vars(value)) <= 2:
        return NotImplemented
    make, arguments, _, items, pairs = value.__reduce_ex__(4)
    return make, arguments, vars(value), items, pairs, rebuilding.share_dictionary
