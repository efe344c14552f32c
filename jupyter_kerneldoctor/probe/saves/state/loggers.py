"""This module carries over the levels, the handlers and the filters of loggers."""

from __future__ import annotations

import logging
from typing import Any

from ..gaps import holds_gap

_OF_THE_KERNEL = ("IPKernelApp", "tornado", "traitlets")


def _loggers() -> dict[str, logging.Logger]:
    found = {"": logging.root, **logging.root.manager.loggerDict}
    return {
        name: each
        for name, each in found.items()
        if isinstance(each, logging.Logger) and not name.startswith(_OF_THE_KERNEL)
    }


def read() -> dict[str, Any]:
    found = {}
    for name, each in _loggers().items():
        handlers = [e for e in each.handlers if type(e) is not logging.NullHandler]
        if each.level or handlers or each.filters or each.disabled or not each.propagate:
            found[name] = [each.level, each.propagate, each.disabled, handlers, each.filters[:]]
    return {"loggers": found, "disable": logging.root.manager.disable}


def present_handlers() -> set[int]:
    return {id(handler) for each in _loggers().values() for handler in each.handlers}


def write(saved: dict[str, Any], set_since: set[int]) -> None:
    """A handler that the user has added since stays, unless a saved one writes to the same place.
    Those that imports have added give way, so that no record is written twice."""
    logging.disable(saved["disable"])
    for name, (level, propagate, disabled, handlers, filters) in saved["loggers"].items():
        logger, whole = logging.getLogger(name), [e for e in handlers if not holds_gap(e)]
        logger.setLevel(level)
        logger.propagate, logger.disabled = propagate, disabled
        logger.filters = [each for each in filters if not holds_gap(each)]
        places, lacks_some = set(map(_place_of, whole)), len(whole) < len(handlers)
        logger.handlers = whole + [
            each
            for each in logger.handlers
            if id(each) in set_since or lacks_some or type(each) is logging.NullHandler
            if _place_of(each) not in places
        ]


def _place_of(handler: Any) -> tuple[str, object]:
    file = getattr(handler, "baseFilename", None)
    return type(handler).__name__, file or id(getattr(handler, "stream", None))
