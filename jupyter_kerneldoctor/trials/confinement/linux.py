"""The Linux calls that both confining programs need, and that `os` does not have."""

import contextlib
import ctypes
import glob
import os
import signal
from pathlib import Path

_SET_PARENT_DEATH_SIGNAL, _DROP_CAPABILITY = 1, 24
# CHOWN, DAC_OVERRIDE, FOWNER and SYS_PTRACE: a trial of root's still reads what root could.
_KEPT_CAPABILITIES = (0, 1, 3, 19)
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_ACCELERATORS = ("nvidia*", "dri", "kfd", "dxg", "accel*")


def call(function: str, *arguments: object) -> int:
    """Call a function of libc, and raise OSError if it fails."""
    wide = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    if (result := int(getattr(ctypes.CDLL(None, use_errno=True), function)(*wide))) == -1:
        number = ctypes.get_errno()
        raise OSError(number, f"{function}: {os.strerror(number)}")
    return result


def harmless_devices() -> list[str]:
    """Return the devices that a trial may use. None of them holds the user's data."""
    return [path for name in (*_DEVICES, *_ACCELERATORS) for path in glob.glob(f"/dev/{name}")]


def end_with_parent(by_signal: signal.Signals) -> None:
    call("prctl", _SET_PARENT_DEATH_SIGNAL, int(by_signal), 0, 0, 0)


def drop_capabilities() -> None:
    """Keep the programs that this thread starts from mounting or changing the system."""
    last = int(Path("/proc/sys/kernel/cap_last_cap").read_text())
    for capability in set(range(last + 1)).difference(_KEPT_CAPABILITIES):
        with contextlib.suppress(PermissionError):  # An ordinary user has none to drop.
            call("prctl", _DROP_CAPABILITY, capability, 0, 0, 0)


def shell_status(wait_status: int) -> int:
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code
