"""This module splits the process that a client launched into the kernel, a stand-in and a watcher.
What `enable` writes loads this file by its path and calls `from_config`, in every later release."""

from __future__ import annotations

import contextlib
import ctypes
import importlib.util
import json
import os
import signal
import socket
import sys
import tempfile
import threading
from typing import Any, Callable, Sequence

WATCHED_VARIABLE = "KERNELDOCTOR_WATCHED"  # Our own code launched it, and needs no watcher.
_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.dirname(os.path.dirname(_HERE))
_START_WATCHER = """\
import select, sys, time
# The kernel gets the processor first: the probe calls as its start ends.
if sys.argv[2:] and select.select([int(n) for n in sys.argv[2:]], [], [], 1.5)[0]: time.sleep(0.1)
if sys.argv[1] not in sys.path: sys.path.insert(0, sys.argv[1])
sys.modules["ssl"] = None  # asyncio would load it, at 2 MB.
import asyncio
del sys.modules["ssl"]
from jupyter_kerneldoctor.standalone.watcher_process import main
main()"""
# The first two cannot be caught, and the system sends the others for what a process itself does.
_NOT_PASSED_ON = ("SIGKILL", "SIGSTOP", "SIGCHLD", "SIGPIPE", "SIGXFSZ")
_PR_SET_PDEATHSIG = 1
_ROOM_FOR_DESCRIPTORS = 200
_LONGEST_FOLDER = 70  # A socket's whole address may have 104 bytes.


def from_config(python: str) -> None:
    """Split the kernel as IPython reads its configuration, before it has a socket or a thread."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name != "embed_kernel":
        frame = frame.f_back
    is_guest = frame or threading.active_count() > 1 or getattr(sys, "frozen", False)
    # ipykernel takes a parent with pid 1 for the loss of its own.
    would_end = os.getpid() == 1 and "JPY_PARENT_PID" in os.environ
    is_watched = os.environ.pop(WATCHED_VARIABLE, None) or "KERNELDOCTOR_PROBE" in os.environ
    if is_guest or would_end or is_watched or not os.access(python, os.X_OK):
        return
    if sys.platform == "win32":
        _load("windows.py", "stand_in")(python, os.path.dirname(_PACKAGE))
    else:
        split(python, [sys.executable, *sys.argv], with_probe=True)


def split(python: str, argv: Sequence[str], with_probe: bool) -> None:
    """Return only in the kernel. If it raises, this process is as it was."""
    stand_in = _load("stand_in.py", "stand_in")
    is_hold_off = _load("hold_setting.py", "is_hold_off")
    has_no_hold = with_probe and is_hold_off(python, os.path.dirname(_PACKAGE))
    standard = range(1, 32)
    real_time = range(getattr(signal, "SIGRTMIN", 0), getattr(signal, "SIGRTMAX", -1) + 1)
    signals = sorted({*standard, *real_time} - {getattr(signal, name) for name in _NOT_PASSED_ON})
    # jupyter_client signals the kernel's group. Other clients may signal each process in a tree.
    is_jupyters = os.environ.get("JPY_PARENT_PID") == str(os.getppid())
    is_apart = is_jupyters and os.getsid(0) == os.getpid()
    plan: dict[str, Any] = {"argv": argv, "signals": signals, "is_apart": is_apart}
    plan.update(parent=os.getppid(), stand_in=os.getpid(), pipes=[], listener=None, address=None)
    with contextlib.ExitStack() as only_for_the_others:
        inlets, close = [], only_for_the_others.callback
        for number in (0, 1, 2):
            os.fstat(number)  # A closed one would be handed out below.
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
            outlet, inlet = os.pipe()
            close(os.close, outlet)
            close(os.close, inlet)
            plan["pipes"].append(outlet)
            inlets.append(inlet)
        if with_probe:
            listener, plan["address"] = _listen()
            plan["listener"] = only_for_the_others.enter_context(listener).fileno()
        link, watchers_link = map(only_for_the_others.enter_context, socket.socketpair())
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
        close(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        plan["kernel"] = os.fork()
        if plan["kernel"] == 0:
            return _become_kernel(plan, inlets, has_no_hold)
        try:
            with contextlib.suppress(OSError):
                plan["watcher"] = _start_watcher(python, dict(plan, link=watchers_link.fileno()))
            for descriptor in filter(None, [*inlets, plan["listener"], watchers_link.fileno()]):
                os.close(descriptor)
            _become_stand_in(stand_in, dict(plan, link=link.fileno()))
        finally:
            os._exit(1)  # Never into the caller's code, which the kernel is running.


def _load(file_name: str, function: str) -> Callable[..., Any]:
    """Load a function from a file. This comes first, so a damaged file leaves the kernel alone."""
    spec = importlib.util.spec_from_file_location(function, os.path.join(_HERE, file_name))
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    loaded: Callable[..., Any] = getattr(module, function)
    return loaded


def _listen() -> tuple[socket.socket, str]:
    """Listen for the probe here, so that the kernel does not wait for the watcher to start."""
    parent = os.environ.get("TMPDIR", "")  # `tempfile` would settle on it for the user's code too.
    if not (len(os.fsencode(parent)) < _LONGEST_FOLDER and os.access(parent, os.W_OK)):
        parent = "/tmp"
    address = os.path.join(tempfile.mkdtemp(prefix="kerneldoctor-", dir=parent), "probe")
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address)
    listener.listen(1)
    return listener, address


def _become_kernel(plan: dict[str, Any], inlets: list[int], has_no_hold: bool) -> None:
    import fcntl  # Windows has none.

    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != plan["stand_in"]:
        os._exit(1)
    if plan["is_apart"]:
        os.setsid()  # ipykernel interrupts its children only if it leads their group.
    for number, inlet in enumerate(inlets, 1):
        os.dup2(inlet, number)
    # The probe's descriptors fill the table, and enlarging it takes 10 ms once there are threads.
    with contextlib.suppress(OSError):
        os.close(fcntl.fcntl(0, fcntl.F_DUPFD, _ROOM_FOR_DESCRIPTORS))
    if plan["address"]:
        if "PYTHONSTARTUP" in os.environ:
            os.environ["KERNELDOCTOR_USER_STARTUP"] = os.environ["PYTHONSTARTUP"]
        os.environ["PYTHONSTARTUP"] = os.path.join(_PACKAGE, "probe", "startup.py")
        os.environ["KERNELDOCTOR_PROBE"] = plan["address"]
        if has_no_hold:
            os.environ["KERNELDOCTOR_PROBE_NO_HOLD"] = "1"


def _start_watcher(python: str, plan: dict[str, Any]) -> int:
    pid = os.fork()
    if pid:
        return pid
    try:
        os.setsid()  # It has work to do after the client has killed the group.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        _pass_on(plan, *plan["pipes"], plan["listener"], plan["link"])
        awaited = map(str, (plan["listener"], plan["link"]) if plan["listener"] else ())
        os.execv(python, [python, "-I", "-c", _START_WATCHER, os.path.dirname(_PACKAGE), *awaited])
    finally:
        os._exit(1)


def _become_stand_in(stand_in: Callable[..., None], plan: dict[str, Any]) -> None:
    """Run the stand-in in a fresh Python, which holds a fifth of this one's memory."""
    with contextlib.suppress(OSError):
        _pass_on(plan, *plan["pipes"], plan["link"])
        os.execv(sys.executable, [sys.executable, "-S", os.path.join(_HERE, "stand_in.py")])
    stand_in(plan)


def _pass_on(plan: dict[str, Any], *descriptors: int | None) -> None:
    os.environ["KERNELDOCTOR_PLAN"] = json.dumps(plan)
    for descriptor in filter(None, descriptors):
        os.set_inheritable(descriptor, True)
