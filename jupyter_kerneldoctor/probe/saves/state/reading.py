"""This module lists the parts of the kernel's state, in the order in which they are put back. Each
is saved like a variable, under a name of the form `kind: subject`."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any, Callable

from ..comparing import is_equal
from ..paths import find_loaded
from . import loggers, shell
from .cell_text import CellText

_CHANGED_BY_THE_WRITER = ("sys", "tempfile")


def readers_of_state(ipython: Any, changes: Any, text: CellText) -> dict[str, Callable[[], Any]]:
    found: dict[str, Callable[[], Any]] = {}
    for name in shell.extensions(ipython):
        found[f"extension: {name}"] = partial(str, name)
    found["autoreload: %autoreload"] = shell.read_autoreload
    found["own-magics: your own magics"] = partial(shell.read_own_magics, ipython)
    for at, magic in enumerate(changes.magics):
        found[f"magic {at}: %{magic[0]}"] = partial(tuple, magic)
    for module, path in text.assigned:
        read = partial(find_loaded, module, path)
        if module in _CHANGED_BY_THE_WRITER:
            read = partial(lambda value: value, read())
        found[f"attribute: {module}:{path}"] = read
    for title in changes.options:
        found[f"options: {title}"] = partial(_read_options, changes, title)
    found["figures: pyplot's figures"] = shell.read_figures
    found["logging: the settings of logging"] = loggers.read
    found["filters: the warning filters"] = partial(list, changes.filters)
    for title, row in changes.libraries.STREAMS.items():
        module = sys.modules.get(row.module)
        if type(module) is type(sys) and not getattr(module.__spec__, "_initializing", False):
            found[f"stream: {title}"] = partial(row.read, module)
    return found


def changed_options(first: dict[str, Any], now: dict[str, Any]) -> list[str]:
    return [key for key in now if key in first and not is_equal(first[key], now[key])]


def _read_options(changes: Any, title: str) -> dict[str, Any]:
    row, values = changes.libraries.OPTIONS[title], changes.options[title]
    changed = changed_options(changes.first_options[title], values)
    last = row.read(sys.modules[row.module]) if row.is_of_process else values
    return {"values": values, "changed": changed, "unsettled": changed_options(values, last)}
