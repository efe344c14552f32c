"""This module carries over the globals and the class attributes of the user's own modules.

All of them are saved, since an import may give other values next time. If the file has been edited,
perhaps to mend the crash, only those that had changed since the import are put back.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import sys
import types
from typing import Any, Callable

from ..objects.definitions import is_autoreloading
from ..objects.owners import Owner, can_be_owned
from ..paths import find

_LARGEST_FILE = 1 << 20


def entry_for(module: str, path: str) -> str:
    return f"global: {module}:{path}"


def changed_slots(changes: Any, module: str) -> list[str]:
    """Return the paths that were set, changed or deleted since the import."""
    before = changes.own_modules[module].fingerprints
    now = changes.slots.fingerprints(sys.modules[module])
    return [path for path in {**before, **now} if before.get(path) != now.get(path)]


def read_source(file: str | None) -> bytes:
    with contextlib.suppress(OSError), open(file or "", "rb") as opened:
        return opened.read(_LARGEST_FILE)
    return b""


def digest_of(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()


class OwnModules:
    def __init__(self, changes: Any) -> None:
        self.readers: dict[str, Callable[[], Any]] = {}
        self.owners: dict[int, Owner] = {}
        self.described: dict[str, Any] = {}
        self.sources = ""
        for name, known in changes.own_modules.items():
            if getattr(sys.modules.get(name), "__file__", None):
                self._add(changes, name, known)

    def _add(self, changes: Any, name: str, known: Any) -> None:
        file, changed = sys.modules[name].__file__ or "", changed_slots(changes, name)
        slots, saved = changes.slots.slots_of(sys.modules[name]), []
        for path, value in slots.items():
            if can_be_owned(value) and known.fingerprints.get(path, [0])[0] == id(value):
                self.owners.setdefault(id(value), Owner(name, path, "changed"))
            if path in changed or not _is_code(value):
                self.readers[entry_for(name, path)] = functools.partial(find, name, path)
                saved.append(path)
        source = read_source(file)
        self.sources += source.decode(errors="replace") if len(self.sources) < _LARGEST_FILE else ""
        levels = name.count(".") + 1 + (os.path.basename(file) == "__init__.py")
        self.described[name] = {
            "root": os.path.abspath(os.path.join(file, *[os.pardir] * levels)),
            "digest": digest_of(source) if changes.stamp(file) == known.stamp else None,
            "follows_edits": is_autoreloading(),
            "saved": saved,
            "changed": changed,
        }


def _is_code(value: object) -> bool:
    kind = type(value)
    is_constant = kind.__module__ in ("typing", "__future__")
    return issubclass(kind, (type, types.ModuleType)) or hasattr(kind, "__get__") or is_constant
