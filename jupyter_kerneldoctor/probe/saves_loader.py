"""This module loads the code that saves and restores variables, only when it is needed, and under
names of our own: the kernel may have no cloudpickle, or one that its libraries depend on. Saves
refer to both packages by these names."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
from typing import Any, Callable, Iterator

_PREFIX = "_kerneldoctor_"
_SAVES = os.path.join(os.path.dirname(__file__), "saves")


@contextlib.contextmanager
def saves_modules(cloudpickle_folder: str, to_save: bool = False) -> Iterator[Callable[[str], Any]]:
    """Yield a function that imports a module of `saves` by its name."""
    try:
        _load_package("saves", _SAVES)
        with contextlib.ExitStack() as needs:
            if sys.version_info < (3, 8):
                needs.enter_context(_import("python37").as_python_38(to_save))
            _load_package("cloudpickle", cloudpickle_folder)
        yield _import
    finally:
        for loaded in [each for each in list(sys.modules) if each.startswith(_PREFIX)]:
            del sys.modules[loaded]
        for folder in list(sys.path_importer_cache):
            if str(folder).startswith(_SAVES) or folder == cloudpickle_folder:
                del sys.path_importer_cache[folder]


def _import(name: str) -> Any:
    return importlib.import_module(f"{_PREFIX}saves.{name}")


def _load_package(name: str, folder: str) -> None:
    spec = importlib.util.spec_from_file_location(_PREFIX + name, f"{folder}/__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
