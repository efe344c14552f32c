"""This module reads a living kernel's Python stacks from inside it."""

from __future__ import annotations

import gc
import operator
import os
import re
import signal
import sys
import threading
from types import FrameType
from typing import Any, Callable, Collection, Iterator

DEEPEST_STACK = 100
_MOST_THREADS = 256
_FRAMES_IN_ALL = 1000  # so that one answer takes well under half of the ring
_PROBE = os.path.dirname(__file__) + os.sep
_IN_A_LIBRARY = r"-packages[/\\]|/lib(?:64)?/python\d|\\[Ll]ib\\"


def is_users_file(file: str) -> bool:
    return not (file.startswith(_PROBE) or re.search(_IN_A_LIBRARY, file))


def thread_id() -> int:
    """Return this thread's native id. Python 3.7 has no subshells, so its cells run on the main
    thread."""
    main_threads = threading.get_ident if sys.platform == "win32" else os.getpid
    return int(getattr(threading, "get_native_id", main_threads)())


def current_frames() -> dict[int, FrameType]:
    return _ask_every_thread(sys._current_frames)


def _ask_every_thread(question: Callable[[], dict[int, Any]]) -> dict[int, Any]:
    """Call `question` with the garbage collector off. Before Python 3.12 this may collect garbage,
    under a lock that a finalizer then waits for."""
    if sys.version_info < (3, 12) and gc.isenabled():
        # In one step, so that no other thread finds the collector off.
        answers = list(map(operator.methodcaller("__call__"), (gc.disable, question, gc.enable)))
        found: dict[int, Any] = answers[1]
    else:
        found = question()
    # With this thread's own frame it would be in a cycle, and keep the cell's locals alive.
    found.pop(threading.get_ident(), None)
    return found


def walk(frame: FrameType | None, depth: int) -> Iterator[FrameType]:
    while frame is not None and depth:
        yield frame
        frame, depth = frame.f_back, depth - 1


def frames_from(frame: FrameType | None, depth: int = DEEPEST_STACK) -> list[tuple[str, int, str]]:
    return [
        (each.f_code.co_filename[:500], each.f_lineno, each.f_code.co_name[:500])
        for each in walk(frame, depth)
    ]


def all_threads(cell_threads: Collection[int]) -> list[dict[str, Any]]:
    """Describe the threads without `threading.enumerate`, whose lock a stuck thread may hold."""
    known, frames = dict(vars(threading)["_active"]), current_frames()
    errors = _ask_every_thread(getattr(sys, "_current_exceptions", dict))
    main = threading.main_thread().ident
    chosen = sorted(frames, key=lambda each: (each not in cell_threads, each != main))
    del chosen[_MOST_THREADS:]
    share = min(max(_FRAMES_IN_ALL // len(chosen), 4), DEEPEST_STACK)
    return [
        {
            "id": getattr(known.get(each), "_native_id", None),
            "ident": each,
            "name": getattr(known.get(each), "_name", "")[:100],
            "is_main": each == main,
            "frames": frames_from(frames[each], DEEPEST_STACK if each == chosen[0] else share),
            "is_stopping": _is_interrupt(errors.get(each)),
            "has_alarm": each == main and _is_alarm_due(),
        }
        for each in chosen
    ]


def _is_alarm_due() -> bool:
    """A timer that repeats, as a profiler's does, has rung already and has ended nothing."""
    if sys.platform == "win32":
        return False
    left, interval = signal.getitimer(signal.ITIMER_REAL)
    return left > 0 and not interval


def _is_interrupt(handled: Any) -> bool:
    """Return whether this exception, a tuple before Python 3.12, is a KeyboardInterrupt."""
    error = handled[1] if type(handled) is tuple else handled
    return issubclass(type(error), KeyboardInterrupt)
