"""The new kernel decides here which variables to ask for, and what to do on a failure."""

from __future__ import annotations

import contextlib
import socket
import sys
import types
from typing import Any, Callable

from . import surroundings
from .unpickling import Loader
from .wire import SenderLost, Wire

_START_SECONDS = 20
_SILENT_SECONDS, _SILENT_AGAIN_SECONDS = 10, 2
_SLOWEST_BYTES_A_SECOND = 20 << 20
_ROLES = ("module", "code", "data")
_ABSENT = object()


class Receiver:
    def __init__(
        self,
        shell: Any,
        at_start: dict[str, Any],
        start_sender: Callable[[int], None],
        report: Callable[..., None],
    ) -> None:
        self._shell, self._at_start = shell, at_start
        self._start_sender, self._report = start_sender, report
        self._restored: dict[str, object] = {}
        self._skipped: dict[str, dict[str, Any]] = {}
        self._silent_types: set[str] = set()
        self._current: dict[str, Any] | None = None

    def run(self, request: dict[str, Any]) -> None:
        self._skipped = {name: {"why": "fatal"} for name in request["fatal"]}
        self._put_last, ending = request["last"], None
        try:
            while not self._take_all():
                self._take_back()
        except KeyboardInterrupt:
            ending = "interrupted"
        except _Refused as refusal:
            ending = refusal.args[0]
        self._report(restored=list(self._restored), skipped=self._skipped, ending=ending)

    def _take_all(self) -> bool:
        """Take the variables, and return False if one of them ended the sender."""
        ours, theirs = socket.socketpair()
        with contextlib.closing(Wire(ours)) as wire:
            try:
                with theirs:
                    self._start_sender(theirs.fileno())
                self._current = None
                self._take_from(wire)
            except ConnectionError:
                raise _Refused("copy-lost") from None
            except SenderLost as loss:
                if self._current is None:
                    raise _Refused("no-sender") from None
                self._skipped[self._current["name"]] = {
                    "why": "hang" if loss.is_silent else "crash"
                }
                self._silent_types.update([self._current["type"]] if loss.is_silent else [])
                return False
        return True

    def _take_from(self, wire: Wire) -> None:
        wire.link.settimeout(_START_SECONDS)
        offer = wire.receive()
        if tuple(offer["python"]) != sys.version_info[:2]:
            raise _Refused("other-python")
        surroundings.adopt(offer["surroundings"], self._at_start)
        loader = Loader(wire, [self._shell.user_global_ns, self._shell, sys.stdout, sys.stderr])
        # Code first, which objects may need. Then the small, so that a new start costs little.
        waiting = sorted(
            (each for each in offer["variables"] if each["name"] not in self._skipped),
            key=lambda each: (
                each["name"] in self._put_last,
                _ROLES.index(each["role"]),
                each["size"],
            ),
        )
        for variable in waiting:
            self._take(variable, wire, loader)
        # An object's own code may have needed a variable that came after it.
        for variable in waiting:
            if self._skipped.get(variable["name"], {}).get("subject") == "NameError":
                del self._skipped[variable["name"]]
                self._take(variable, wire, loader)

    def _take(self, variable: dict[str, Any], wire: Wire, loader: Loader) -> None:
        name, self._current = variable["name"], variable
        present = self._shell.user_ns.get(name, _ABSENT)
        is_set = present is not self._shell.user_ns_hidden.get(name, _ABSENT)
        if is_set and present is not _ABSENT and variable["role"] != "module":
            self._skipped[name] = {"why": "set-since"}
            return
        self._report(name=name)
        patience = _SILENT_SECONDS + variable["size"] / _SLOWEST_BYTES_A_SECOND
        is_suspect = variable["type"] in self._silent_types
        wire.link.settimeout(_SILENT_AGAIN_SECONDS if is_suspect else patience)
        wire.send(name=name)
        header = wire.receive()
        while "working" in header:
            header = wire.receive()
        if "failure" in header:
            self._skipped[name] = header["failure"]
            return
        try:
            value = loader.load(header)
        except (Exception, SystemExit) as error:
            self._skipped[name] = _explain(error)
            return loader.forget_last()
        if is_set and present is not _ABSENT and present is not value:
            self._skipped[name] = {"why": "set-since"}
            return
        if type(value) is types.ModuleType:
            surroundings.import_submodules(value.__name__, self._at_start["imports"])
        self._shell.user_ns[name] = self._restored[name] = value

    def _take_back(self) -> None:
        """Ask again for all but modules, so that they share their objects with the rest."""
        for name, value in list(self._restored.items()):
            if type(value) is not types.ModuleType:
                del self._restored[name]
                self._shell.user_ns.pop(name, None)


class _Refused(Exception):
    pass


def _explain(error: BaseException) -> dict[str, Any]:
    if isinstance(error, ImportError):
        return {"why": "import", "subject": error.name}
    if isinstance(error, MemoryError):
        return {"why": "memory"}
    return {"why": "rebuild", "subject": type(error).__name__}
