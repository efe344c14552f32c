"""This program prints, as JSON, native stacks from the core file on its stdin.

It prints those of a crashed thread and a cell's thread or, if neither is given, those of all
threads.

pystack runs here and not in the server, so that it can be cut off, and can crash alone.
"""

import ctypes
import json
import os
import sys
from pathlib import Path
from typing import Any

MOST_FRAMES = 200


def _native_stacks(executable: str) -> dict[int, list[Any]]:
    from pystack.engine import NativeReportingMode, StackMethod, get_process_threads_for_core

    # Stacks hold values, so they never go to disk. conda's `os` may lack this call.
    create = getattr(os, "memfd_create", None) or ctypes.CDLL(None).memfd_create
    core = Path(f"/proc/self/fd/{create(b'core', 0)}")
    core.write_bytes(sys.stdin.buffer.read())
    threads = get_process_threads_for_core(
        core, Path(executable), native_mode=NativeReportingMode.ALL, method=StackMethod.ELF_DATA
    )
    return {thread.tid: thread.native_frames for thread in threads}


def main(executable: str, crashed: int, cell: int) -> None:
    stacks = _native_stacks(executable)
    crashed = crashed or next((tid for tid, frames in stacks.items() if _is_held(frames)), 0)
    result = {
        "depth": len(stacks.get(crashed, ())),
        "crashed": _innermost(stacks.get(crashed, [])),
        "cell": _innermost(stacks.get(cell, []) if cell != crashed else []),
    }
    json.dump(result, sys.stdout)


def _is_held(frames: list[Any]) -> bool:
    innermost = {frame.symbol.partition("@")[0] for frame in frames[-12:]}
    return bool(innermost & {"sleep", "__sleep"} and innermost & {"raise", "gsignal"})


def _innermost(frames: list[Any]) -> list[tuple[int, str, str]]:
    return [(each.address, each.symbol[:500], each.library) for each in frames[::-1][:MOST_FRAMES]]


if __name__ == "__main__":
    if sys.argv[2:]:
        main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
    else:
        json.dump(
            {id: _innermost(all) for id, all in _native_stacks(sys.argv[1]).items()}, sys.stdout
        )
