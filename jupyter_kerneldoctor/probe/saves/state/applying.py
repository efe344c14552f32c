"""This module puts the old kernel's state into the new one. It keeps what the user has set since,
which may be the very thing that mends the crash, and notes each difference that remains."""

from __future__ import annotations

import contextlib
import importlib
import sys
import warnings
from typing import Any, Callable, Iterator

from ..comparing import has_same_contents, is_equal
from ..gaps import Failure, holds_gap
from ..loading import NotLoaded
from ..paths import SHELL, find_loaded, put
from ..successor import Successor
from ..versions import Versions
from . import loggers, own_modules, shell
from .cell_text import CellText
from .losses import Loss
from .reading import changed_options

_MAY_BE_HELD = ("attribute", "global", "figures")
_SILENT_TYPES = ("_thread.", "weakref.")


class StateRestorer:
    def __init__(
        self,
        ipython: Any,
        changes: Any,
        header: dict[str, Any],
        successor: Successor,
        versions: Versions,
        overwrites: bool,
    ) -> None:
        """Make this before anything is imported, since it looks at what the user has set."""
        self._shell, self._changes, self._header = ipython, changes, header
        self._successor, self._versions, self._overwrites = successor, versions, overwrites
        self.notes: list[Loss] = []
        changes.note()
        self._text = CellText(ipython, changes)
        self._assigned = self._text.assigned.keys() - changes.carried.get("assigned", ())
        self._magics = list(changes.magics)
        self._handlers, self._open_figures = loggers.present_handlers(), shell.open_figures()
        self._added_filters = [
            each for each in changes.filters if each not in changes.first_filters
        ]
        self._set_options = {
            title: changed_options(changes.first_options[title], values)
            for title, values in changes.options.items()
            if values
        }
        self._globals = {
            (name, path)
            for name in header["own_modules"].keys()
            & changes.own_modules.keys()
            & sys.modules.keys()
            for path in own_modules.changed_slots(changes, name)
        }
        self._entries: list[str] = []

    @contextlib.contextmanager
    def own_folders_on_path(self) -> Iterator[None]:
        """A module may have been imported from a folder that the kernel has left since."""
        roots = dict.fromkeys(each["root"] for each in self._header["own_modules"].values())
        added = [root for root in roots if root not in sys.path]
        sys.path += added
        try:
            yield
        finally:
            for root in filter(sys.path.__contains__, added):
                sys.path.remove(root)

    def import_own_modules(self, may_run: Callable[[str], bool], replaces: bool) -> None:
        """`may_run` announces a name, unless it has killed a kernel. With `replaces`, an object
        gets its saved contents even if the user has changed it since."""
        if not replaces:
            self._successor.kept |= self._globals
        for name, told in self._header["own_modules"].items():
            if name not in sys.modules and told["saved"] and may_run(f"module: {name}"):
                with contextlib.suppress(Exception, SystemExit):
                    importlib.import_module(name)
            if name in sys.modules:
                self._choose_globals(name, told)
            elif told["changed"]:
                self.notes.append(("not-restored", f"what cells had changed in {name}"))
        self._changes.note_imports()

    def _choose_globals(self, name: str, told: dict[str, Any]) -> None:
        source = own_modules.read_source(getattr(sys.modules[name], "__file__", None))
        paths = told["saved"]
        if own_modules.digest_of(source) != told["digest"]:
            self._successor.kept |= {(name, path) for path in paths if path not in told["changed"]}
            paths = [path for path in paths if path in told["changed"]]
            self.notes += [] if told["follows_edits"] else [("edited", name)]
        self._entries += (own_modules.entry_for(name, path) for path in paths)
        self._entries += (f"deleted: {name}:{e}" for e in told["changed"] if e not in told["saved"])

    def entries(self) -> list[str]:
        return [*self._entries, *self._header["state"]]

    def apply(self, entry: str, load: Callable[[str, bool], Any]) -> bool:
        """`load` takes a name and whether it may be held back. Return False if it has been."""
        kind, _, subject = entry.partition(": ")
        kind = kind.partition(" ")[0]
        try:
            value = None if kind == "deleted" else load(entry, kind in _MAY_BE_HELD)
            getattr(self, f"_{kind.replace('-', '_')}")(subject, value)
        except NotLoaded as reason:
            return self._note_failure(kind, subject, reason.args[0])
        except (Exception, SystemExit):
            self._note_failure(kind, subject, {"why": "rebuild"})
        return True

    def finish(self) -> None:
        again = {("call", each) for each in self._text.setting_calls}
        self.notes += (each for each in map(tuple, self._header["losses"]) if each not in again)
        self._changes.carried["adopted"] = {
            *self._changes.carried.get("adopted", ()),
            *self._successor.adopted_names,
        }
        self._changes.note()

    def _note_failure(self, kind: str, subject: str, failure: Failure) -> bool:
        name = subject.replace(":", ".")
        if failure.get("held"):
            self.notes.append(("held", name))
        elif failure["why"] != "absent" and not str(failure.get("subject")).startswith(
            _SILENT_TYPES
        ):
            self.notes.append(
                ("not-restored", f"the extension {name}" if kind == "extension" else name)
            )
        return not failure.get("held")

    def _global(self, subject: str, value: Any) -> None:
        module, _, path = subject.partition(":")
        if self._overwrites or (module, path) not in self._globals:
            put(module, path, value)
        elif (module, path) in self._successor.differing or not _is_as_saved(module, path, value):
            self.notes.append(("set-since", f"{module}.{path}"))

    def _deleted(self, subject: str, nothing: None) -> None:
        module, _, path = subject.partition(":")
        holder, _, name = path.rpartition(".")
        if (module, path) not in self._globals:
            with contextlib.suppress(AttributeError, TypeError):
                delattr(find_loaded(module, holder), name)

    def _attribute(self, subject: str, value: Any) -> None:
        module, _, path = subject.partition(":")
        if self._overwrites or (module, path) not in self._assigned:
            if module != SHELL:
                importlib.import_module(module)
            if not is_equal(find_loaded(module, path), value):
                put(module, path, value)
            self._changes.carried["assigned"] = [
                *self._changes.carried.get("assigned", ()),
                (module, path),
            ]
        elif not _is_as_saved(module, path, value):
            self.notes.append(("set-since", f"{module}.{path}"))

    def _options(self, title: str, saved: dict[str, Any]) -> None:
        row = self._changes.libraries.OPTIONS[title]
        module = importlib.import_module(row.module)
        present, values = row.read(module), saved["values"]
        self._changes.first_options.setdefault(title, present)
        # Another version has its own defaults.
        keys = saved["changed"] if self._versions.change_in(row.module) else values
        different = [key for key in keys if key in present and _differ(present[key], values[key])]
        kept = () if self._overwrites else self._set_options.get(title, ())
        lost = [key for key in saved["changed"] if key not in present or holds_gap(values[key])]
        wanted = {key: values[key] for key in different if key not in (*kept, *lost)}
        if wanted:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # The user has seen that an option is deprecated.
                row.write(module, wanted)
        for why, named in (
            ("set-since", [key for key in different if key in kept and key in saved["changed"]]),
            ("not-restored", lost),
            ("unsettled", saved["unsettled"]),
        ):
            self.notes += ((why, title if key == "value" else f"{key} in {title}") for key in named)

    def _stream(self, title: str, values: dict[str, Any]) -> None:
        row = self._changes.libraries.STREAMS[title]
        row.write(importlib.import_module(row.module), values)

    def _extension(self, name: str, _: object) -> None:
        self._shell.extension_manager.load_extension(name)

    def _autoreload(self, _: str, values: dict[str, Any]) -> None:
        shell.write_autoreload(values)

    def _own_magics(self, _: str, magics: dict[tuple[str, str], Any]) -> None:
        shell.write_own_magics(self._shell, magics)

    def _magic(self, _: str, magic: tuple[str, str]) -> None:
        name, line = magic
        is_one_choice = name not in ("config", "alias", "alias_magic")
        if is_one_choice and not self._overwrites and name in dict(self._magics):
            self.notes += [] if dict(self._magics)[name] == line else [("set-since", f"%{name}")]
        elif magic not in self._magics:
            shell.run_magic(self._shell, name, line)
            self._changes.magics.append(magic)

    def _figures(self, _: str, figures: list[Any]) -> None:
        shell.write_figures(figures, self._open_figures)

    def _logging(self, _: str, saved: dict[str, Any]) -> None:
        loggers.write(saved, self._handlers)

    def _filters(self, _: str, saved: list[Any]) -> None:
        whole = [each for each in saved if not any(map(holds_gap, each))]
        warnings.resetwarnings()
        vars(warnings)["filters"][:] = [*(e for e in self._added_filters if e not in whole), *whole]


def _differ(one: object, other: object) -> bool:
    return not (is_equal(one, other) or has_same_contents(one, other))


def _is_as_saved(module: str, path: str, value: object) -> bool:
    present = find_loaded(module, path)
    return present is value or has_same_contents(present, value)
