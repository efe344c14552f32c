"""This module notes, between a cell's statements, what a save or a restore cannot find out later:
the libraries' options, how each import looked when it was new, and which statement made a class.
It keeps none of the user's data alive."""

from __future__ import annotations

import _thread
import contextlib
import os
import re
import sys
import types
import weakref
from typing import Any, Callable, NamedTuple

from . import libraries, slots
from .failures import raise_if_users
from .observed_function import observed

_IN_A_LIBRARY = re.compile(r"-packages[/\\]")
_STANDARD = os.path.dirname(os.__file__) + os.sep
_MOST_OWN_MODULES, _MOST_MAGICS = 300, 100
_SETTING_MAGICS = """alias alias_magic autoawait autocall automagic colors config doctest_mode gui
matplotlib pdb pprint precision pylab unalias xmode"""


class OwnModule(NamedTuple):
    spec: object  # A reload replaces it.
    stamp: list[int]
    fingerprints: dict[str, slots.Fingerprint]


class Definition(NamedTuple):
    kind: Callable[[], Any]  # a weak reference
    statement: object  # its code, or the digest of that in an earlier life
    fingerprints: dict[str, slots.Fingerprint]


class Changes:
    """The code that saves and restores is a package apart, and reaches the modules through this."""

    libraries, slots = libraries, slots

    def __init__(self, shell: Any, contained: Callable[[Any], Any]) -> None:
        self._shell, self._thread = shell, _thread.get_ident()
        self.first_path, self.first_environment = sys.path[:], dict(os.environ)
        self.first_folder = self.folder = self.working_folder()
        self.options: dict[str, libraries.Values | None] = {}  # None if they cannot be read
        self.first_options: dict[str, libraries.Values] = {}
        self.filters = self.first_filters = tuple(sys.modules["warnings"].filters)
        self.packages: dict[str, list[int]] = {}  # the stamp of each one's main file
        self.own_modules: dict[str, OwnModule] = {}
        self.untracked_modules = 0
        self.definitions: dict[int, Definition] = {}  # by the class's id
        self.magics: list[tuple[str, str]] = []  # that set something, each with its line
        self.carried: dict[str, Any] = {}  # what restores have learned from earlier lives
        self.statement: types.CodeType | None = None  # that is running
        self.has_done_more_than_import = False
        self._seen = set(sys.modules)
        self._count = len(self._seen)
        self._note = contained(self.note)
        kind: Any = next(each for each in type(shell).__mro__ if "run_code" in vars(each))
        kind.run_code = observed(kind.run_code, self._before_statement)

    def after_cell(self) -> None:
        if self.statement:
            self._before_statement(self._shell, None)

    def _before_statement(self, shell: object, code: object = None, *_: object) -> None:
        if shell is self._shell and _thread.get_ident() == self._thread:
            self._note()
            self.statement = code if type(code) is types.CodeType else None

    def note(self) -> None:
        self.folder = self.working_folder()
        self.filters = tuple(sys.modules["warnings"].filters)
        for title, row in libraries.OPTIONS.items():
            module = sys.modules.get(row.module)
            if type(module) is types.ModuleType:  # and so neither lazy nor a mock
                self._read_options(title, row, module)
        if len(sys.modules) != self._count:
            self.note_imports()
        for name, known in list(self.own_modules.items()):
            module = sys.modules.get(name)
            if type(module) is types.ModuleType and module.__spec__ is not known.spec:
                self._note_own_module(name, module)
        if self.statement:
            self._note_statement(self.statement)

    def _read_options(self, title: str, row: libraries.Row, module: object) -> None:
        try:
            self.options[title] = values = row.read(module)
        except Exception as error:  # The library is half imported, or is of another version.
            raise_if_users(error)
            self.options[title] = None
        else:
            self.first_options.setdefault(title, values)

    def note_imports(self) -> None:
        self._count = len(sys.modules)
        for name, module in [
            each for each in sys.modules.copy().items() if each[0] not in self._seen
        ]:
            own = vars(module) if type(module) is types.ModuleType else {}
            if getattr(own.get("__spec__"), "_initializing", False):
                self._count = -1  # Look again next time.
                continue
            self._seen.add(name)
            file = own.get("__file__")
            if type(file) is not str or own.get("__name__") != name:
                continue
            if _IN_A_LIBRARY.search(file):
                if "." not in name:
                    self.packages[name] = self.stamp(file)
            elif file.endswith(".py") and not file.startswith(_STANDARD):
                self._note_own_module(name, module)

    def _note_own_module(self, name: str, module: Any) -> None:
        if len(self.own_modules) == _MOST_OWN_MODULES and name not in self.own_modules:
            self.untracked_modules += 1
        elif not name.startswith("_kerneldoctor"):
            stamp, found = self.stamp(module.__file__), slots.fingerprints(module)
            self.own_modules[name] = OwnModule(module.__spec__, stamp, found)

    def _note_statement(self, code: types.CodeType) -> None:
        if not self.has_done_more_than_import:
            opcodes = sys.modules["opcode"].opmap
            self.has_done_more_than_import = opcodes["IMPORT_NAME"] not in code.co_code[::2]
        if code.co_names == ("get_ipython", "run_line_magic"):
            self._note_magic(*(each for each in code.co_consts if type(each) is str))
        for name in code.co_names:
            value = self._shell.user_ns.get(name)
            if issubclass(type(value), type) and id(value) not in self.definitions:
                self.define(value, code)

    def _note_magic(self, name: str = "", line: str = "", *_: str) -> None:
        if name in _SETTING_MAGICS.split():
            self.magics[:] = [*self.magics, (name, line)][-_MOST_MAGICS:]

    def define(self, kind: Any, statement: object) -> None:
        if type.__dict__["__dict__"].__get__(kind).get("__module__") == "__main__":
            key, known = id(kind), self.definitions
            reference = weakref.ref(kind, lambda _: known.pop(key, None))
            known[key] = Definition(reference, statement, slots.fingerprints(kind))

    @staticmethod
    def stamp(file: str) -> list[int]:
        """Return what changes when a file is edited or installed again."""
        with contextlib.suppress(OSError, ValueError):
            status = os.stat(file)
            return [status.st_size, status.st_mtime_ns]
        return []

    @staticmethod
    def working_folder() -> str | None:
        with contextlib.suppress(OSError):
            return os.getcwd()
        return None
