"""This module calls the probe just before certain modules are imported."""

from __future__ import annotations

from typing import Callable


class ImportHook:
    """This finder finds nothing, and so adds no frame to an import."""

    def __init__(self) -> None:
        self.before: dict[str, Callable[[], None]] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self.before:
            self.before[name]()
