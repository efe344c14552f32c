"""This module loads the code that moves variables, only when it is needed, and under names of our
own: the kernel may have no cloudpickle, or one that its libraries depend on."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
import types
from typing import Any, Iterator

_PREFIX = "_kerneldoctor_"
_TRANSFER = os.path.join(os.path.dirname(__file__), "transfer")


@contextlib.contextmanager
def transfer_module(name: str, cloudpickle_folder: str, to_send: bool = False) -> Iterator[Any]:
    try:
        _load_package("transfer", _TRANSFER)
        with contextlib.ExitStack() as needs:
            if sys.version_info < (3, 8):
                needs.enter_context(_transfer("python37").as_python_38(to_send))
            _load_package("cloudpickle", cloudpickle_folder)
        yield _transfer(name)
    finally:
        for loaded in [each for each in list(sys.modules) if each.startswith(_PREFIX)]:
            del sys.modules[loaded]
        for folder in (_TRANSFER, cloudpickle_folder):
            sys.path_importer_cache.pop(folder, None)


def _transfer(name: str) -> types.ModuleType:
    return importlib.import_module(f"{_PREFIX}transfer.{name}")


def _load_package(name: str, folder: str) -> None:
    spec = importlib.util.spec_from_file_location(_PREFIX + name, f"{folder}/__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
