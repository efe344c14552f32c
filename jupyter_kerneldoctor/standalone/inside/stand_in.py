"""The stand-in is the process that the client takes for its kernel. It passes signals on, and ends
as the kernel did once the watcher has told the client why. It also works without a watcher."""

from __future__ import annotations

import fcntl
import json
import os
import resource
import select
import signal
import sys
import time

TYPE_CHECKING = False  # `typing` is slow to load.
if TYPE_CHECKING:
    from typing import Any, Callable, Iterable

_WATCHER_SECONDS = 6  # to start, and to tell the client of a death
_TREE_SECONDS = 0.1  # for a client to signal each process of a tree
_SAME_SIGNAL_SECONDS = 1
_ANSWER_SECONDS = 2
_LAST_WORDS_SECONDS = 1
_READ_BYTES = 65536
_F_SETSIG = 10
_FATAL_SIGNALS = (signal.SIGILL, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV)
_HELD = 1 << 22 | 1 << 20  # the top of a held thread's signal mask
_TERMINAL_STOPS = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)


class _StandIn:
    def __init__(self, plan: dict[str, Any]) -> None:
        self._plan, self._kernel = plan, plan["kernel"]
        self._link: int | None = plan["link"]
        self._watcher_due: float | None = time.monotonic() + _WATCHER_SECONDS
        self._relays: list[int] = []  # Each of these pipes closes as its relay ends.
        self._group = _KernelsGroup(self._kernel) if plan["is_apart"] else None
        self._start_witness()
        self._signals = _catch([*plan["signals"], signal.SIGCHLD])
        if "watcher" not in plan:  # The system refused a process for it.
            self._do_without_watcher()

    def wait(self) -> int:
        """Return the kernel's exit status, which is negative for a signal."""
        while True:
            self._pass_signals_on()
            pid, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED)
            if pid == self._kernel:
                self._pass_signals_on()  # The one that stopped or ended it may have just come.
            if pid and os.WIFSTOPPED(status):
                if pid == self._kernel and os.WSTOPSIG(status) in _TERMINAL_STOPS:
                    _stop_with(os.WSTOPSIG(status))  # A shell waits for this after Ctrl-Z.
            elif pid == self._kernel:
                return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
            elif pid == self._witness.pid:
                self._witness.forget()
                if os.WIFSIGNALED(status):
                    self._start_witness()
            elif not pid:
                self._take_turn()

    def let_watcher_speak(self, code: int) -> None:
        self._tell(f"exit {code}")
        deadline = time.monotonic() + _WATCHER_SECONDS
        while self._link is not None and _readable([self._link], deadline - time.monotonic()):
            if b"done" in self._hear_watcher():
                break
        deadline = time.monotonic() + _LAST_WORDS_SECONDS
        for relay in self._relays:
            _readable([relay], deadline - time.monotonic())
        if self._group and self._witness.pid is None:
            self._group.spare()

    def _take_turn(self) -> None:
        link = [] if self._link is None else [self._link]
        if self._link in _readable([self._signals, *link], 1):
            self._hear_watcher()
        elif self._is_watcher_in_the_way():
            _send(self._plan["watcher"], signal.SIGKILL)
            self._do_without_watcher()
        if self._link is None:
            _release_if_held(self._kernel)
        if self._has_lost_client():
            self._tell("orphaned 0")
            _send(self._kernel, signal.SIGKILL)

    def _is_watcher_in_the_way(self) -> bool:
        """Once a pipe is full, the kernel would wait for a watcher that hangs as it starts."""
        is_late = self._watcher_due is not None and time.monotonic() > self._watcher_due
        return is_late and max(map(_unread_bytes, self._plan["pipes"])) > _READ_BYTES // 2

    def _start_witness(self) -> None:
        self._witness = _Witness(self._plan["signals"], self._group)
        self._name_witness()

    def _name_witness(self) -> None:
        """Any line would wake a watcher that is waiting for the kernel to finish starting."""
        if self._watcher_due is None:
            self._tell(f"witness {self._witness.pid or 0}")

    def _pass_signals_on(self) -> None:
        """Forward each signal that was sent to this process alone. The kernel has had the
        others."""
        numbers = [each for each in _caught(self._signals) if each != signal.SIGCHLD]
        for number in numbers:
            self._tell(f"signal {number}")
        if signal.SIGCONT in numbers and self._link is not None:
            _send(self._plan["watcher"], signal.SIGCONT)
        is_waiting = self._group is None
        for number in numbers:
            was_shared = self._witness.has_had(number)
            if is_waiting and not was_shared:
                time.sleep(_TREE_SECONDS)
                is_waiting, was_shared = False, self._witness.has_had(number)
            if not was_shared:
                _send(self._kernel, number)

    def _has_lost_client(self) -> bool:
        """Apply ipykernel's rule for a lost parent, which it cannot do as we are its parent."""
        named = os.environ.get("JPY_PARENT_PID", "0")
        if named == str(self._plan["parent"]):
            is_lost = os.getppid() != self._plan["parent"]
        else:
            is_lost = named not in ("0", "1") and os.getppid() == 1
        return is_lost and _is_python(self._kernel)

    def _hear_watcher(self) -> bytes:
        assert self._link is not None
        words, self._watcher_due = _read(self._link), None
        if not words:
            self._do_without_watcher()
        elif b"ready" in words:
            self._name_witness()
        return words

    def _tell(self, line: str) -> None:
        """Send the watcher a line without waiting. If it has gone, the next read shows that."""
        if self._link is not None and select.select([], [self._link], [], 0)[1]:
            _try(os.write, self._link, f"{line}\n".encode())

    def _do_without_watcher(self) -> None:
        self._link = self._watcher_due = None
        if self._plan["address"]:
            _try(os.unlink, self._plan["address"])
            _try(os.rmdir, os.path.dirname(self._plan["address"]))
        for console, pipe in enumerate(self._plan["pipes"], 1):
            _try(self._start_relay, pipe, console)

    def _start_relay(self, pipe: int, console: int) -> None:
        """Relay a pipe in a fork that ends with the last writer, which may outlive the kernel."""
        ended, alive = os.pipe()

        def relay() -> None:
            os.setsid()
            signal.pthread_sigmask(signal.SIG_BLOCK, self._plan["signals"])
            for data in iter(lambda: _read(pipe), b""):
                while data and select.select([], [console], []):
                    written = _try(os.write, console, data)
                    data = data[written:] if written else b""

        _fork(relay, [pipe, console, alive])
        os.close(alive)
        self._relays.append(ended)


class _Witness:
    """The witness is a child in the stand-in's process group.

    A signal that was sent to the group, or to each process of the tree, reaches it too, and so must
    not be forwarded a second time.

    Where the kernel has a group of its own, the witness passes such signals on to that group. It
    stays for as long as the group does, since Jupyter kills a dead kernel's workers that way.
    """

    def __init__(self, signals: list[int], group: _KernelsGroup | None) -> None:
        self._signals, self._group = signals, group
        self._had: list[tuple[int, float]] = []
        self._questions, self._ask = os.pipe()
        self._answers, self._answer = os.pipe()
        kept = [self._questions, self._answer, *(group.tripwire if group else ())]
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
        self.pid: int | None = _try(_fork, self._live, kept)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.close(self._questions)
        os.close(self._answer)

    def has_had(self, number: int) -> bool:
        """Return whether the witness got this signal too. A witness that is stuck is replaced."""
        if self.pid is None or not _try(os.write, self._ask, bytes([number])):
            return False
        if _readable([self._answers], _ANSWER_SECONDS):
            return _read(self._answers) == b"y"
        _send(self.pid, signal.SIGKILL)
        return False

    def forget(self) -> None:
        self.pid = None
        os.close(self._ask)
        os.close(self._answers)

    def _live(self) -> None:
        caught = _catch(self._signals)
        while True:
            is_asked = self._questions in _readable([self._questions, caught], None)
            self._take(_caught(caught))
            if is_asked:
                question = _read(self._questions)
                if not question:
                    break
                same = [each for each in self._had if each[0] == question[0]]
                if same:
                    self._had.remove(same[0])
                _try(os.write, self._answer, b"y" if same else b"n")
        if self._group:
            pause = 0.01
            while self._group.has_members():
                _readable([caught], pause)
                pause = min(2 * pause, 2)
                self._take(_caught(caught))
            self._group.spare()

    def _take(self, numbers: bytes) -> None:
        now = time.monotonic()
        self._had = [each for each in self._had if now - each[1] < _SAME_SIGNAL_SECONDS]
        for number in numbers:
            self._had.append((number, now))
            if self._group:
                self._group.send(number)


class _KernelsGroup:
    """This is the kernel's own process group, which the client does not know of."""

    def __init__(self, kernel: int) -> None:
        self._id, self._member = kernel, str(kernel)
        # SIGKILL cannot be passed on. When it ends both the stand-in and the witness, this pipe
        # closes, and the system then kills the kernel's group.
        self.tripwire = os.pipe() if sys.platform == "linux" else ()
        for end in self.tripwire:
            _try(fcntl.fcntl, end, _F_SETSIG, signal.SIGKILL)
            _try(fcntl.fcntl, end, fcntl.F_SETOWN, -kernel)
            _try(fcntl.fcntl, end, fcntl.F_SETFL, os.O_ASYNC)

    def spare(self) -> None:
        for end in self.tripwire:
            _try(fcntl.fcntl, end, fcntl.F_SETFL, 0)

    def send(self, number: int) -> None:
        _send(-self._id, number)

    def has_members(self) -> bool:
        """Return whether the group has a living process. In a container, zombies may stay for
        ever."""
        try:
            os.killpg(self._id, 0)
        except OSError:
            return False
        if sys.platform == "linux" and not self._has(self._member):
            self._member = next(filter(self._has, os.listdir("/proc")), "")
        return bool(self._member)

    def _has(self, pid: str) -> bool:
        stat = _read_proc(f"{pid}/stat").rpartition(b")")[2].split() if pid.isdigit() else []
        return bool(stat) and stat[0] != b"Z" and int(stat[2]) == self._id


def _catch(numbers: list[int]) -> int:
    """Return a pipe that gets each signal's number."""
    caught, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in numbers:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)
    return caught


def _caught(pipe: int) -> bytes:
    return _read(pipe) if _readable([pipe], 0) else b""


def _stop_with(number: int) -> None:
    handler = signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    signal.signal(number, handler)


def _fork(work: Callable[[], None], kept: list[int]) -> int:
    """Run `work` in a fork that closes all but `kept`, so nobody waits for it to close a pipe."""
    pid = os.fork()
    if pid:
        return pid
    try:
        signal.set_wakeup_fd(-1)
        for number in {*map(int, _try(os.listdir, "/dev/fd") or range(256))} - {*kept}:
            _try(os.close, number)
        os.chdir("/")
        work()
    finally:
        os._exit(0)


def _release_if_held(pid: int) -> None:
    """End a crashed kernel that waits for the watcher, by sending its fatal signal again."""
    for thread in _try(os.listdir, f"/proc/{pid}/task") or ():
        status = _read_proc(f"{pid}/task/{thread}/status").partition(b"SigBlk:")[2].split()
        mark = int(status[0], 16) >> 40 if status else 0
        for number in _FATAL_SIGNALS:
            if mark == _HELD | 1 << number:
                _send(pid, number)


def _is_python(pid: int) -> bool:
    """Return whether a process runs Python. Other kernels do not end with their client."""
    program = _try(os.readlink, f"/proc/{pid}/exe") or "python"
    return os.path.basename(program).startswith(("python", "pypy"))


def _unread_bytes(pipe: int) -> int:
    import termios

    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)


def _readable(descriptors: Iterable[int], seconds: float | None) -> list[int]:
    return select.select(descriptors, [], [], seconds and max(seconds, 0))[0]


def _read(descriptor: int) -> bytes:
    return _try(os.read, descriptor, _READ_BYTES) or b""


def _read_proc(path: str) -> bytes:
    try:
        with open(f"/proc/{path}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def _send(pid: int, number: int) -> None:
    _try(os.kill, pid, number)


def _try(function: Callable[..., Any], *arguments: object) -> Any:
    """Return the result, or None on an OSError, which would otherwise end the kernel with us."""
    try:
        return function(*arguments)
    except OSError:
        return None


def stand_in(plan: dict[str, Any]) -> None:
    process = _StandIn(plan)
    code = process.wait()
    process.let_watcher_speak(code)
    if code < 0:
        # With a limit of one byte, even a system that pipes core dumps makes none.
        hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
        resource.setrlimit(resource.RLIMIT_CORE, (1 if hard else 0, hard))
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
        os.kill(os.getpid(), -code)
    os._exit(code if code >= 0 else 128 - code)  # Pid 1 outlives its own signal.


if __name__ == "__main__":
    stand_in(json.loads(os.environ["KERNELDOCTOR_PLAN"]))
