"""This module gives a save to a kernel, and follows the restore. No value passes through here. Its
calls block, so they run in a thread pool."""

import contextlib
import json
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass

from ...incidents import rescue_reasons
from ...incidents.store.saves import RescueError, Save
from ...serial import Json, parse_body
from .save_link import AskProbe, send_with_files
from .saver import cloudpickle_folder

_QUEUE_SECONDS = 30
_LONGEST_PAUSE_SECONDS = 0.1
_LONGEST_REPORT = 256 << 20


@dataclass(frozen=True)
class Wanted:
    """Names that were set since are replaced only if they are among `names`, or with `all`."""

    names: tuple[str, ...] = ()
    all: bool = False


def read_wanted(body: bytes) -> tuple[Wanted, str | None]:
    """Return what a request wants, and into which kernel. Raise ValueError for a bad one."""
    fields = parse_body(body, "names", "all", "kernel_id") if body.strip() else {}
    names, take_all, kernel_id = (fields.get(each) for each in ("names", "all", "kernel_id"))
    is_list = isinstance(names, list) and names and all(isinstance(each, str) for each in names)
    if not (names is None or is_list):
        raise ValueError("names must be a list of one or more names.")
    if not (isinstance(take_all, bool | None) and isinstance(kernel_id, str | None)):
        raise ValueError("all must be true or false, and kernel_id a string.")
    return Wanted(tuple(names or ()), bool(take_all)), kernel_id


@dataclass
class Progress:
    save: Save
    begun: int = 0
    name: str | None = None  # the latest that was begun
    written: int | None = None  # while the restore waits for the save


class KernelGone(Exception):
    """The kernel has hung up, because it was interrupted or has died."""


class RestoreLink:
    """Both sides send lines of JSON. We speak only when the kernel waits for an answer."""

    def __init__(self, link: socket.socket, pid: int) -> None:
        self._link, self._lines, self._pid = link, link.makefile("rb"), pid

    def await_turn(self) -> None:
        """Wait until the kernel has run the cells that were ahead of the restore."""
        self._link.settimeout(_QUEUE_SECONDS)
        try:
            self._receive()
        except TimeoutError:
            raise RescueError(rescue_reasons.BUSY) from None
        self._link.settimeout(None)

    def restore(self, wanted: Wanted, progress: Progress, damage: str | None) -> Json:
        """Return the kernel's report. The kernel then waits for `close_with`."""
        save = progress.save
        self._await_save(progress)
        _check_names(wanted, save)
        request = {"save": save.about.id, "names": wanted.names, "all": wanted.all}
        request |= {
            "fatal": save.about.fatal,
            "damage": damage,
            "runaway": save.about.runaway,
            "runaway_size": save.about.runaway_size,
            "cloudpickle": cloudpickle_folder(),
        }
        with save.opened() as descriptors:
            self._send(request, descriptors)
        begun = set()
        while "restored" not in (report := self._receive()):
            begun.add(report["name"])
            progress.begun, progress.name = min(len(begun), save.about.count), report["name"]
        return report

    def close_with(self, last_word: Json) -> None:
        with contextlib.suppress(KernelGone):
            self._send(last_word, [])

    def _await_save(self, progress: Progress) -> None:
        save, pause = progress.save, 0.005
        while save.is_being_written():
            progress.written = save.bytes_written()
            time.sleep(pause := min(2 * pause, _LONGEST_PAUSE_SECONDS))
            self._send({"progress": rescue_reasons.saving(progress.written, save.about.size)}, [])
            self._receive()
        progress.written = None

    def _send(self, message: Json, descriptors: list[int]) -> None:
        try:
            send_with_files(self._link, self._pid, message, descriptors)
        except OSError:
            raise KernelGone from None

    def _receive(self) -> Json:
        with contextlib.suppress(ConnectionError):
            if (line := self._lines.readline(_LONGEST_REPORT)).endswith(b"\n"):
                return dict(json.loads(line))
        raise KernelGone


@contextlib.contextmanager
def linked(ask: AskProbe, pid: int, request: bytes) -> Iterator[RestoreLink]:
    """Yield a link to the kernel, which is told of a RescueError that ends the block."""
    ours, theirs = socket.socketpair()
    link = RestoreLink(ours, pid)
    with ours, link._lines:
        with theirs:
            ask(request, [theirs])
        try:
            yield link
        except RescueError as reason:
            link.close_with({"error": str(reason)})
            raise


def _check_names(wanted: Wanted, save: Save) -> None:
    index = save.index()
    if not index.saved_variables():
        raise RescueError(save.rescue().reason)
    known = {*(each["name"] for each in index.header["variables"]), *index.header["locals"]}
    if unknown := [name for name in wanted.names if name not in known]:
        raise RescueError(rescue_reasons.unknown_names(unknown))
