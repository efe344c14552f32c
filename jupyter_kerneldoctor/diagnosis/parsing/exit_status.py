"""Reads exit statuses: those of this machine's processes, and those that people or logs state.

An `Exit` with only a signal is the system's word. One whose code stands for its signal (139 and
SIGSEGV) is an inference, since a program can exit with that code too: see `is_inferred`.
"""

import re
import reprlib
import signal
import sys

from ...model import Exit

# Only signals that can end a process, so never SIGCHLD, SIGCONT, SIGURG, SIGWINCH or a stop.
# Not from the `signal` module: a log may come from another system than this one.
_COMMON = {
    1: "SIGHUP",
    2: "SIGINT",
    3: "SIGQUIT",
    4: "SIGILL",
    5: "SIGTRAP",
    6: "SIGABRT",
    8: "SIGFPE",
    9: "SIGKILL",
    11: "SIGSEGV",
    13: "SIGPIPE",
    14: "SIGALRM",
    15: "SIGTERM",
    24: "SIGXCPU",
    25: "SIGXFSZ",
    26: "SIGVTALRM",
    27: "SIGPROF",
}
_SIGNALS: dict[str, dict[int, str]] = {
    "linux": _COMMON
    | {7: "SIGBUS", 10: "SIGUSR1", 12: "SIGUSR2", 16: "SIGSTKFLT"}
    | {29: "SIGIO", 30: "SIGPWR", 31: "SIGSYS"},
    "macos": _COMMON | {7: "SIGEMT", 10: "SIGBUS", 12: "SIGSYS", 30: "SIGUSR1", 31: "SIGUSR2"},
    "windows": {},
}
_NAMES = {name: name for table in _SIGNALS.values() for name in table.values()}
_NAMES |= {"SIGBREAK": "SIGBREAK", "SIGIOT": "SIGABRT", "SIGABORT": "SIGABRT"}
# Debuggers and some launchers pass -6, -9 or -11 on as one byte.
_AS_ONE_BYTE = {250: 6, 247: 9, 245: 11}
_THIS_SYSTEM = {"darwin": "macos", "win32": "windows"}.get(sys.platform, "linux")


def exit_of(returncode: int | None, wrapped: bool = False) -> Exit:
    """Read a local process's return code. A wrapper script gives its child's signal as a code."""
    if returncode is None:
        return Exit()
    if returncode >= 0:
        return Exit(returncode, _signal_in(returncode, _THIS_SYSTEM) if wrapped else None)
    try:
        return Exit(signal=signal.Signals(-returncode).name)
    except ValueError:
        return Exit(signal=f"SIG{-returncode}")


def read_exit(value: str | int | None, os: str | None = None) -> Exit:
    """Read a signal's name, or a code of Python, a shell or Windows. Raise ValueError otherwise."""
    text = value.strip().replace("\u2212", "-").upper() if isinstance(value, str) else value
    if text is None or text == "":
        return Exit()
    if isinstance(text, str):
        if name := _NAMES.get(text) or _NAMES.get(f"SIG{text}"):
            return Exit(signal=name)
        if re.fullmatch(r"[-+]?[0-9]{1,10}", text):
            text = int(text)
        elif re.fullmatch(r"-?0X[0-9A-F]{1,8}|C[0-9A-F]{7}", text):
            text = int(text, 16)
    if type(text) is int and -(2**31) <= text < 2**32:
        return _from_number(text, os)
    shown = "That number" if type(value) is int and abs(value) > 2**64 else reprlib.repr(value)
    raise ValueError(
        f"{shown} is not an exit status. Give a signal such as SIGSEGV, "
        "or a code such as 137, -9 or 0xC0000005."
    )


def on_system(exit: Exit, os: str | None) -> Exit:
    """Read the code for a system: 138 is SIGUSR1 on Linux, SIGBUS on macOS, a code on Windows."""
    if exit.code is None or (exit.signal and not is_inferred(exit)):
        return exit
    return _from_number(exit.code, os)


def is_inferred(exit: Exit) -> bool:
    """Tell whether the signal was read out of the code, which a program could also exit with."""
    if exit.code is None or exit.signal is None:
        return False
    return any(_signal_in(exit.code, os) == exit.signal for os in _SIGNALS)


def _from_number(number: int, os: str | None) -> Exit:
    # -1 is an ordinary failure far more often than it is SIGHUP.
    if number < -1 and (name := _signals_of(os).get(-number)):
        return Exit(signal=name)
    return Exit(number % 2**32, _signal_in(number, os))


def _signal_in(code: int, os: str | None) -> str | None:
    return _signals_of(os).get(_AS_ONE_BYTE.get(code, code - 128))


def _signals_of(os: str | None) -> dict[int, str]:
    return _SIGNALS.get(os or "linux", _SIGNALS["linux"])
