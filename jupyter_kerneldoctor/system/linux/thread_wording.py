"""This module says what one thread is doing, in words that follow "is"."""

import contextlib
import re
from collections.abc import Sequence
from typing import NamedTuple

import psutil

from ...diagnosis.libraries import library_in_path
from ...model import NativeFrame, PythonFrame, ThreadState
from ..native_frames import innermost_call, library_frames
from .waits import ProcessWaits, Wait

# What the standard library's waits are for, by file and function.
_WAITS = {
    ("queue.py", "get"): "waiting on an empty queue",
    ("queue.py", "put"): "waiting on a full queue",
    ("threading.py", "join"): "waiting for another thread",
    ("_base.py", "result"): "waiting for a task's result",
    ("pool.py", "wait"): "waiting for a task's result",
    ("threading.py", "wait"): "waiting for another thread",
}
_IN_SWAP = re.compile(r"swap|folio_(?:wait|lock)|lock_page|wait_on_page")


class Doing(NamedTuple):
    state: ThreadState
    words: str


def doing(
    process: ProcessWaits,
    wait: Wait | None,
    python: Sequence[PythonFrame],
    native: Sequence[NativeFrame],
    is_swapping: bool = False,
) -> Doing:
    functions = {frame.function for frame in python[:12]}
    if "do_wait_suspend" in functions or {"_input_request", "cmdloop"} <= functions:
        return Doing("debugger", "paused in the debugger")
    if "_input_request" in functions:
        return Doing("input", "waiting for your input")
    if wait is None:
        return _named_wait(python) or Doing("unknown", f"running{_inside(python, ())}")
    if wait.state in "Tt":
        return Doing("stopped", "stopped by a signal or a debugger")
    if is_swapping and (wait.state == "R" or (wait.state == "D" and _IN_SWAP.search(wait.where))):
        return Doing("swap", "swapping")
    if wait.state == "D":
        return Doing("disk", "waiting for a disk or a network drive")
    if wait.state == "R":
        return Doing("computing", f"computing{_inside(python, native)}")
    if process.awaits_gil(wait):
        return Doing("gil", "waiting for the GIL")
    if wait.call == "futex" or (wait.call is None and "futex" in wait.where):
        where = _inside(python, native) if is_compiled(native) else ""
        return _named_wait(python) or Doing("lock", f"waiting on a lock{where}")
    is_plain_select = wait.call == "select" and not wait.arguments[0]
    if wait.call == "sleep" or is_plain_select or "nanosleep" in wait.where:
        return Doing("sleep", "sleeping")
    if wait.call == "child" or wait.where == "do_wait":
        return Doing("child", "waiting for a process to end")
    if wait.call is None:
        return Doing("unknown", "waiting")
    return _on_files(process, wait) or Doing("events", "waiting for events")


def library_in(python: Sequence[PythonFrame], native: Sequence[NativeFrame]) -> str | None:
    """Return the package whose compiled code is running, or else whose Python code is."""
    compiled = [frame.library or "" for frame in library_frames(native)]
    paths = (*compiled, *(frame.file for frame in python[:1]))
    package = next(filter(None, map(library_in_path, paths)), None)
    return package or next((path.rpartition("/")[2] for path in compiled), None)


def is_compiled(native: Sequence[NativeFrame]) -> bool:
    """Return whether compiled code is running: a library's, a JIT's, or one called by ctypes."""
    by_ctypes = any(frame.function == "ffi_call" for frame in innermost_call(native))
    return by_ctypes or bool(library_frames(native)) or any(not f.library for f in native[:1])


def _inside(python: Sequence[PythonFrame], native: Sequence[NativeFrame]) -> str:
    if library := library_in(python, native):
        return f" in {library}"
    return " in compiled code" if is_compiled(native) else " in Python" if python else ""


def _named_wait(python: Sequence[PythonFrame]) -> Doing | None:
    places = [(frame.file.rpartition("/")[2], frame.function) for frame in python[:3]]
    return next(
        (Doing("thread", words) for place, words in _WAITS.items() if place in places), None
    )


def _on_files(process: ProcessWaits, wait: Wait) -> Doing | None:
    descriptors = process.descriptors_in(wait)
    files = [process.file_at(each) for each in descriptors]
    if wait.call == "file-lock":
        return Doing("file", f"waiting for a lock on {files[0]}")
    if files and all(file.startswith("pipe:") for file in files):
        if wait.call == "write":
            return Doing("full-pipe", "writing to a full pipe")
        return Doing("pipe", "reading a pipe")
    if wait.call == "read" and files[0].startswith(("/dev/pts/", "/dev/tty")):
        return Doing("file", "waiting for keyboard input, which a notebook cannot give")
    sockets = [n for n, file in zip(descriptors, files, strict=True) if file.startswith("socket:")]
    if sockets:
        return _on_socket(process.pid, sockets, wait)
    is_file = len(files) == 1 and files[0].startswith("/")
    return Doing("file", f"waiting for {files[0]}") if is_file else None


def _on_socket(pid: int, descriptors: list[int], wait: Wait) -> Doing | None:
    """Describe the socket by its address, because looking up a name would use the network."""
    with contextlib.suppress(psutil.Error):
        for each in psutil.Process(pid).net_connections("inet"):
            if each.fd in descriptors and not each.raddr:
                return Doing("events", f"listening on port {each.laddr.port}")
            if each.fd in descriptors:
                verb = "writing to a socket" if wait.call == "write" else "reading a socket"
                verb = "connecting" if each.status == psutil.CONN_SYN_SENT else verb
                return Doing("socket", f"{verb} to {each.raddr.ip}, port {each.raddr.port}")
    return Doing("pipe", "waiting on a local socket") if wait.call != "poll" else None
