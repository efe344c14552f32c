"""This module carries over the state that variables depend on and cells may have changed: import
paths, environment variables, imported submodules, and the text of cells for tracebacks."""

from __future__ import annotations

import contextlib
import importlib
import linecache
import os
import re
import sys
from typing import Any

from .passwords import Passwords

_DOTTED_IMPORT = re.compile(r"(?:\bimport|,)[ \t]+(\w+(?:\.\w+)+)")


def describe(
    shell: Any, at_start: dict[str, Any], passwords: Passwords, with_source: bool
) -> dict[str, Any]:
    cells = "\n".join(shell.history_manager.input_hist_parsed)
    imports = dict.fromkeys([*at_start["imports"], *_DOTTED_IMPORT.findall(cells)])
    before = at_start["environment"]
    changed = {name: text for name, text in os.environ.items() if before.get(name) != text}
    withheld = [name for name in changed if passwords.are_in(changed[name])]
    return {
        "path": [
            (position, entry)
            for position, entry in enumerate(sys.path)
            if type(entry) is str and entry not in at_start["path"]
        ],
        "environment": {name: changed[name] for name in changed if name not in withheld},
        "withheld_environment": withheld,
        "imports": [name for name in imports if name in sys.modules],
        "sources": {
            file: entry[2]
            for file, entry in list(linecache.cache.items())
            if with_source and len(entry) == 4 and _is_cell(file, modified=entry[1])
            if not passwords.are_in("".join(entry[2]))
        },
    }


def _is_cell(file: str, modified: float | None) -> bool:
    """Return whether a `linecache` entry is a cell. Older IPython dates its cells as if they were
    files, and keeps a list of them."""
    is_in_memory = modified is None or file in getattr(linecache, "_ipython_cache", ())
    return is_in_memory and bool(re.search("ipykernel_|^<ipython", file))


def adopt(told: dict[str, Any], at_start: dict[str, Any]) -> None:
    """Apply the old kernel's state, but keep what the user has set since."""
    for position, entry in told["path"]:
        if entry not in sys.path:
            sys.path.insert(position, entry)
    for name, text in told["environment"].items():
        if os.environ.get(name) == at_start["environment"].get(name):
            os.environ[name] = text
    for file, lines in told["sources"].items():
        linecache.cache.setdefault(file, (sum(map(len, lines)), None, lines, file))
    at_start["imports"] = told["imports"]
    importlib.invalidate_caches()


def import_submodules(module: str, imports: list[str]) -> None:
    """Import submodules again, because `import scipy.sparse` binds only the name `scipy`."""
    for name in imports:
        if name.startswith(f"{module}."):
            with contextlib.suppress(Exception):
                importlib.import_module(name)
