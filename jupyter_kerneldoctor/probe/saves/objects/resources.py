"""This module saves objects that hold a resource which the new kernel can take up again."""

from __future__ import annotations

import ctypes
import logging
import tempfile
from typing import Any

from .. import rebuilding

KINDS = (logging.Handler, ctypes.CDLL, tempfile.TemporaryDirectory)


def reduce_resource(value: Any) -> Any:
    if isinstance(value, ctypes.CDLL):  # Its handle is an address.
        functions = {k: v for k, v in vars(value).items() if isinstance(v, value._FuncPtr)}
        types = {name: (each.argtypes, each.restype) for name, each in functions.items()}
        return rebuilding.library, (type(value), value._name, types)
    if isinstance(value, tempfile.TemporaryDirectory):
        state = {name: each for name, each in vars(value).items() if name != "_finalizer"}
        return rebuilding.temporary_folder, (type(value), value.name), state
    state = {name: each for name, each in vars(value).items() if name != "lock"}
    if isinstance(value, logging.FileHandler):  # It opens the file at the next record.
        state.update(stream=None, mode="a")
    return rebuilding.log_handler, (type(value),), state
