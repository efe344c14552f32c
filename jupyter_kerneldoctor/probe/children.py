"""This module tells the server of each child that ends badly, as the kernel's own code learns of
it. Nothing here waits for a child or handles a signal. The libraries that do keep its status in an
attribute, and we hear that being set."""

from __future__ import annotations

import functools
import os
import re
import shlex
import signal
import subprocess
import sys
from time import monotonic
from typing import Any, Callable

from . import worker_dumps
from .cells import Cells
from .channel import EventChannel
from .failures import raise_if_users
from .import_hook import ImportHook
from .observed_function import ObservedFunction
from .protocol import EventName
from .stacks import frames_from, walk

_PACKAGES = ("multiprocessing", "multiprocess")
_FORKING_MODULES = (*(f"{package}.popen_fork" for package in _PACKAGES), "pexpect.pty_spawn")
_POOLS = {
    "Pool": r"PoolWorker|multiprocess(?:ing)?/pool\.py",
    "joblib": r"LokyProcess|/loky/",
    "ProcessPoolExecutor": r"concurrent/futures/process\.py",
    "DataLoader": r"torch/utils/data/",
    "Dask": r"Dask Worker",
}
_SHELLS = ("sh", "bash", "dash", "zsh")
# The shell's own words, for a command that was not the last of its line.
_NOTICES = {
    b"Segmentation fault": "SIGSEGV",
    b"Aborted": "SIGABRT",
    b"Bus error": "SIGBUS",
    b"Illegal instruction": "SIGILL",
    b"Floating point exception": "SIGFPE",
    b"Killed": "SIGKILL",
}
_NOTICE = rb": line \d+: +(\d+) (%s)" % b"|".join(_NOTICES)
# dash gives no pid, so its line cannot be told from one in a log that a command shows.
_BARE_NOTICE = rb"(?m)^(%s)(?: \(core dumped\))?\r?$" % b"|".join(_NOTICES)
_SHOWS_TEXT = r"\b(?:z?cat|head|tail|z?e?grep|less|more|sed|awk|sort|curl|ssh|logs|journalctl)\b"
_LONGEST_COMMAND, _LONGEST_WORDS = 1000, 16_000
_MOST_SIGNALS = 2000
_GROUP_SECONDS = 2
_FIRST_WINDOWS_FAULT = 0xC0000000
_START_IN_WORKER = "\ntry:\n    FreshWorker(path)\nexcept Exception:\n    pass\n"


class Children:
    def __init__(self, channel: EventChannel, cells: Cells, dumps_path: str | None) -> None:
        self._channel, self._cells, self._dumps_path = channel, cells, dumps_path
        self._sent: dict[tuple[int, int], None] = {}  # pids and signals, oldest first
        self._sent_to_groups: dict[int, float] = {}
        self._may_have_new_module = True

    def install(self, imports: ImportHook) -> None:
        contained = self._channel.contained
        self._on_assignment(subprocess.Popen, "returncode", self._on_subprocess)
        for package in _PACKAGES:
            add_setup = contained(functools.partial(self._add_worker_setup, package))
            imports.before[f"{package}.reduction"] = add_setup
            add_setup()
        if sys.platform == "win32":
            return
        imports.before.update(dict.fromkeys(_FORKING_MODULES, self._expect_forking_module))
        os.register_at_fork(before=self._before_fork)
        vars(os).update(
            kill=ObservedFunction("os", os.kill, before=contained(self._on_kill)),
            killpg=ObservedFunction("os", os.killpg, before=contained(self._on_group_kill)),
            system=ObservedFunction("os", os.system, after=contained(self._on_system)),
        )

    def _on_assignment(self, owner: Any, name: str, listener: Callable[[Any, Any], None]) -> None:
        if owner is not None and not hasattr(owner, name):
            setattr(owner, name, _ReportedAttribute(name, self._channel.contained(listener)))

    def _expect_forking_module(self) -> None:
        self._may_have_new_module = True

    def _before_fork(self) -> None:
        """Do little here, since each page that is written after a fork costs a page fault."""
        if self._may_have_new_module:
            self._channel.contained(self._follow_forking_modules)()

    def _follow_forking_modules(self) -> None:
        for package in _PACKAGES:
            self._on_assignment(
                _loaded(f"{package}.popen_fork", "Popen"), "returncode", self._on_worker
            )
        self._on_assignment(_loaded("pexpect.pty_spawn", "spawn"), "signalstatus", self._on_shell)
        loaded = (sys.modules.get(name) for name in _FORKING_MODULES)
        # Another thread may be importing one.
        self._may_have_new_module = any(
            getattr(getattr(each, "__spec__", None), "_initializing", False) for each in loaded
        )

    def _add_worker_setup(self, package: str) -> None:
        """Add our entry to the configuration that each new `multiprocessing.Process` copies."""
        current = _loaded(f"{package}.process", "_current_process")
        if current is not None:
            current._config[worker_dumps.NAME] = _WorkerSetup(lambda: self._on_spawn(package))

    def _on_spawn(self, package: str) -> tuple[Any, ...]:
        try:
            popen = sys.modules[f"{package}.context"].get_spawning_popen()
            self._on_assignment(popen and type(popen), "returncode", self._on_worker)
            if popen and self._dumps_path:
                return exec, (_workers_source(), {"path": self._dumps_path, "__name__": __name__})
        except Exception as error:
            raise_if_users(error)
        return type(None), ()

    def _on_kill(self, pid: object = None, number: object = None, *_: object) -> None:
        if not (isinstance(pid, int) and isinstance(number, int) and number):
            return
        if pid <= 0:
            self._sent_to_groups[number] = monotonic()
        elif _has_ended(pid):
            return  # A broken pool ends all its workers, even the one that broke it.
        self._sent[abs(pid), number] = None
        if len(self._sent) > _MOST_SIGNALS:
            self._sent = dict.fromkeys(list(self._sent)[_MOST_SIGNALS // 2 :])
        if number not in (signal.SIGTERM, signal.SIGINT) or pid == os.getpid():
            self._channel.send(EventName.WORKER_SIGNALLED, pid=abs(pid), signal=int(number))

    def _on_group_kill(self, group: object = None, number: object = None, *_: object) -> None:
        self._on_kill(-group if isinstance(group, int) else group, number)

    def _on_system(self, status: int, command: object = "") -> None:
        if status > 0:
            code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
            self._report(None, code, command=_command_line(command), by_shell=True)

    def _on_subprocess(self, popen: Any, code: Any) -> None:
        if type(code) is int and (code < 0 or code > 128):
            captured = getattr(popen, "_fileobj2output", {}).get(getattr(popen, "stderr", None), ())
            self._report(
                getattr(popen, "pid", None),
                code,
                command=_command_line(getattr(popen, "args", "")),
                by_shell=_is_shell(getattr(popen, "args", "")),
                words=_tail(b"".join(captured[-100:])),
            )

    def _on_shell(self, child: Any, number: int | None) -> None:
        """Report how a shell command ended. IPython asks for the status once more when it has all
        the output of a `!` command."""
        if getattr(child, "after", None) is not _loaded("pexpect", "EOF") or not child.pid:
            return
        pid, code = child.pid, -number if number else child.exitstatus or 0
        output = child.before[-_LONGEST_WORDS:] if isinstance(child.before, bytes) else b""
        words = [os.fsdecode(each) for each in child.args]
        for notice in re.finditer(_NOTICE, output):
            if pid < int(notice[1]) <= self._cells.process.newest_thread():  # not an old log's
                pid, code = int(notice[1]), 128 + getattr(signal, _NOTICES[notice[2]])
        command = words[-1] if words[1:2] == ["-c"] else _command_line(words)
        bare = re.findall(_BARE_NOTICE, output) if code >= 0 and pid == child.pid else ()
        is_shown = re.search(_SHOWS_TEXT, command) or any(each.decode() in command for each in bare)
        if bare and not is_shown and _is_dash(words[0]):
            code = 128 + getattr(signal, _NOTICES[bare[-1]])
        self._report(pid, code, command=command, by_shell=_is_shell(words), words=_tail(output))

    def _on_worker(self, popen: Any, code: Any) -> None:
        if not (type(code) is int and code) or self._was_sent(popen.pid, -code):
            return
        known = (
            each for p in _PACKAGES for each in list(_loaded(f"{p}.process", "_children") or ())
        )
        name = next((each.name for each in known if each._popen is popen), "")
        callers = " ".join(frame.f_code.co_filename for frame in walk(sys._getframe(), 10))
        places = ((pool, text) for text in (name, callers) for pool in _POOLS)
        pool = next(
            (pool for pool, text in places if re.search(_POOLS[pool], text.replace(os.sep, "/"))),
            None,
        )
        self._report(popen.pid, code, name=name[:200], pool=pool)

    def _was_sent(self, pid: int | None, number: int) -> bool:
        if sys.platform == "win32":  # multiprocessing's word for its own `terminate`
            return number == signal.SIGTERM
        to_group = self._sent_to_groups.get(number)
        lately = to_group is not None and monotonic() - to_group < _GROUP_SECONDS
        return lately or (pid, number) in self._sent

    def _report(self, pid: int | None, code: int, **facts: Any) -> None:
        number = code - 128 if code > 128 and facts.get("by_shell") else -code
        is_grave = number > 0 or code >= _FIRST_WINDOWS_FAULT or facts.get("pool")
        if is_grave and not self._was_sent(pid, number):
            self._cells.environment.report()  # Its last words may repeat one.
            frame = self._cells.innermost_frame()
            facts["command"] = facts.get("command", "")[:_LONGEST_COMMAND]
            facts["for_ever"] = facts.get("pool") == "Pool" and _waits_for_pool(frame)
            self._channel.send(
                EventName.WORKER_ENDED, pid=pid, code=code, frames=frames_from(frame), **facts
            )


class _ReportedAttribute:
    """This descriptor reports each assignment. It has no `__get__`, so reads work as before."""

    def __init__(self, name: str, listener: Callable[..., None]) -> None:
        self._name, self._listener = name, listener

    def __set__(self, instance: object, value: object) -> None:
        instance.__dict__[self._name] = value
        self._listener(instance, value)

    def __delete__(self, instance: object) -> None:
        instance.__dict__.pop(self._name, None)


class _WorkerSetup:
    def __init__(self, reduce: Callable[[], tuple[Any, ...]]) -> None:
        self._reduce = reduce

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce()


@functools.lru_cache(None)
def _workers_source() -> str:
    with open(worker_dumps.__file__, encoding="utf-8") as file:
        return file.read() + _START_IN_WORKER


def _loaded(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), name, None)


def _has_ended(pid: int) -> bool:
    try:
        return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    except (OSError, OverflowError, AttributeError) as error:  # macOS has no `waitid` before 3.13.
        raise_if_users(error)
        return False


def _words(command: object) -> list[str]:
    words = command if isinstance(command, (list, tuple)) else [command]
    return [
        os.fsdecode(each) for each in words[:100] if isinstance(each, (str, bytes, os.PathLike))
    ]


def _command_line(command: object) -> str:
    words = _words(command)
    return words[0] if len(words) == 1 else " ".join(map(shlex.quote, words))


def _is_shell(command: object) -> bool:
    words = _words(command) or [""]
    is_line = isinstance(command, (str, bytes)) and " " in words[0]
    return is_line or words[0].endswith(".sh") or os.path.basename(words[0]) in _SHELLS


def _is_dash(shell: str) -> bool:
    return os.path.basename(os.path.realpath(shell)) in ("dash", "busybox")


def _tail(output: bytes) -> str:
    return output[-_LONGEST_WORDS:].decode(errors="replace")


def _waits_for_pool(innermost: Any) -> bool:
    for frame in walk(innermost, 4):
        if re.search(_POOLS["Pool"], frame.f_code.co_filename.replace(os.sep, "/")):
            is_wait = frame.f_code.co_name in ("wait", "next", "join")
            return is_wait and frame.f_locals.get("timeout") is None
    return False
