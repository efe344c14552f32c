"""This module says when to keep still, because a cgroup is about to lose a process for memory.

Linux overlooks its victim from the moment that its last thread begins to exit, which is before its
memory is free. Whoever asks for memory just then, as reading any file does, brings a second kill.
"""

import math
import time

from .headroom import Headroom

_LAST_BYTES, _LAST_SECONDS = 12 << 20, 0.02
_STILL_SECONDS = 1


def is_at_brink(now: Headroom, rate: float) -> bool:
    return now.hard_room < _LAST_BYTES + rate * _LAST_SECONDS


class Stillness:
    """Any thread may call this."""

    def __init__(self) -> None:
        self._until = -math.inf

    def begin(self) -> None:
        self._until = time.monotonic() + _STILL_SECONDS

    @property
    def seconds_left(self) -> float:
        return max(self._until - time.monotonic(), 0)
