"""This module carries over what imports and variables depend on, and so comes first: the working
folder, import paths, environment variables, submodules, and the text of cells for tracebacks."""

from __future__ import annotations

import contextlib
import importlib
import linecache
import os
import re
import sys
from typing import Any, Iterator

from ..passwords import Passwords
from .cell_text import CellText
from .losses import Loss

_DOTTED_IMPORT = re.compile(r"(?:\bimport|,)[ \t]+(\w+(?:\.\w+)+)")


def describe(
    changes: Any, text: CellText, passwords: Passwords, with_source: bool
) -> dict[str, Any]:
    imports = [*changes.carried.get("imports", ()), *_DOTTED_IMPORT.findall(text.text)]
    before = changes.first_environment
    changed = {
        name: os.environ.get(name)
        for name in {**before, **os.environ}
        if before.get(name) != os.environ.get(name)
    }
    withheld = [name for name in changed if passwords.are_in(changed[name] or "")]
    return {
        "folder": changes.folder,
        "first_folder": changes.first_folder,
        "last_folder": changes.working_folder(),
        "path": [
            (position, entry)
            for position, entry in enumerate(sys.path)
            if type(entry) is str and entry not in changes.first_path
        ],
        "environment": {name: changed[name] for name in changed if name not in withheld},
        "withheld_environment": withheld,
        "imports": [name for name in dict.fromkeys(imports) if name in sys.modules],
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


def adopt(told: dict[str, Any], changes: Any, overwrites: bool) -> Iterator[Loss]:
    """Apply the old kernel's state, but keep what the user has set since. Yield what differs."""
    yield from _enter_folder(told, changes, overwrites)
    for position, entry in told["path"]:
        if entry not in sys.path:
            sys.path.insert(position, entry)
    for name, text in told["environment"].items():
        if not overwrites and os.environ.get(name) not in (
            text,
            changes.first_environment.get(name),
        ):
            yield "set-since", f"the environment variable {name}"
        elif text is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = text
    yield from (("password", name) for name in told["withheld_environment"])
    for file, lines in told["sources"].items():
        linecache.cache.setdefault(file, (sum(map(len, lines)), None, lines, file))
    changes.carried["imports"] = [*changes.carried.get("imports", ()), *told["imports"]]
    importlib.invalidate_caches()


def _enter_folder(told: dict[str, Any], changes: Any, overwrites: bool) -> Iterator[Loss]:
    folder, present = told["folder"], changes.working_folder()
    if folder and folder != present:
        if present != changes.first_folder and not overwrites:
            yield "set-since", "the working folder"
            return
        try:
            os.chdir(folder)
        except OSError:
            yield "folder-gone", folder
            return
    # A crash inside `with chdir(...)` must not leave the new kernel there.
    is_elsewhere = folder != present and told["first_folder"] != changes.first_folder
    if folder and (is_elsewhere or told["last_folder"] != folder):
        yield "folder", folder


def import_submodules(module: str, imports: list[str]) -> None:
    """Import submodules again, because `import scipy.sparse` binds only the name `scipy`."""
    for name in imports:
        if name.startswith(f"{module}."):
            with contextlib.suppress(Exception):
                importlib.import_module(name)
