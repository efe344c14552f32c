"""This module reads the native stacks of a living process. Each thread stops for a moment at
most."""

import importlib.util
import json
import os
import platform
import struct
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..model import NativeFrame
from .linux.core_file import MACHINES, copy_core
from .linux.programs import last_words, run_program
from .linux.waits import MOST_THREADS, ProcessWaits, Wait, call_numbers, read_wait
from .native_frames import plain_name
from .unwinding import if_in_a_file

_STOPPING_SECONDS, _NAMING_SECONDS = 20, 60
_MOST_FRAMES = 100
# The system takes these up again after a stop. Others, such as epoll, would fail or fall short.
_SAFE_TO_STOP = ("futex", "poll", "select", "sleep", "child", "file-lock")
# For each machine: how many registers it has, and the place of the instruction pointer.
_REGISTERS = {"x86_64": (27, 16), "aarch64": (34, 32)}


@dataclass(frozen=True)
class Stacks:
    """The stacks are keyed by thread id, and `note` says why there are none."""

    native: dict[int, tuple[NativeFrame, ...]] = field(default_factory=dict)
    note: str | None = None


def read_native_stacks(process: ProcessWaits, waits: Sequence[Wait]) -> Stacks:
    if not (waits and platform.machine() in MACHINES):
        return Stacks(note="Native stacks can be read only on Linux, on x86-64 and Arm.")
    if importlib.util.find_spec("pystack") is None:
        return Stacks(note="pystack is not installed beside the server.")
    try:
        return _read(process, waits[:MOST_THREADS])
    except subprocess.TimeoutExpired:
        return Stacks(note="Reading the native stacks took too long.")
    except OSError as error:
        return Stacks(note=f"The native stacks could not be read: {error}")


def _read(process: ProcessWaits, waits: Sequence[Wait]) -> Stacks:
    pid, mappings = process.pid, process.mappings
    request = {
        "threads": [each.thread for each in waits if each.state == "R" or _may_stop(each)],
        "safe_calls": call_numbers(_SAFE_TO_STOP),
        "pointer_at": MACHINES[platform.machine()][1],
        "ends": [each.end for each in mappings if each.is_writable],
    }
    stopper = run_program(
        "read_registers.py",
        ["--living", pid],
        _STOPPING_SECONDS,
        json.dumps(request).encode(),
        True,
    )
    latest = filter(None, (read_wait(pid, wait.thread) for wait in waits))
    registers = {wait.thread: _registers_in(wait) for wait in (*waits, *latest) if wait.call}
    copied = {}
    for thread, values, start, *data in map(str.split, stopper.stdout.decode().splitlines()):
        registers[int(thread)] = bytes.fromhex(values)
        copied[int(start)] = bytes.fromhex("".join(data))
    if not registers:
        return Stacks(note="This system does not allow ptrace, so there are no native stacks.")
    arguments = [os.readlink(f"/proc/{pid}/exe")]
    with copy_core(pid, registers, mappings, (), copied) as core:
        reader = run_program("read_stacks.py", arguments, _NAMING_SECONDS, core[:])
    try:
        found = json.loads(reader.stdout)
    except ValueError:
        return Stacks(
            note=f"pystack could not read the stacks: {last_words(reader) or 'it failed'}"
        )
    native = {
        int(thread): tuple(
            NativeFrame(plain_name(symbol), library or None)
            for _, symbol, library in (
                if_in_a_file(frame, mappings) for frame in frames[:_MOST_FRAMES]
            )
        )
        for thread, frames in found.items()
    }
    return Stacks(native)


def _may_stop(wait: Wait) -> bool:
    return wait.state == "S" and wait.call in _SAFE_TO_STOP


def _registers_in(wait: Wait) -> bytes:
    """Return the two registers that /proc shows, which are enough to unwind most code."""
    count, address_at = _REGISTERS[platform.machine()]
    values = [0] * count
    values[MACHINES[platform.machine()][1]], values[address_at] = wait.stack_pointer, wait.address
    return struct.pack(f"<{count}Q", *values)
