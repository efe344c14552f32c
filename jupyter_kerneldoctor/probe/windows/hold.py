"""This module is the probe's side of the wait in a crash handler (see crashes.py)."""

from __future__ import annotations

import sys
from typing import Any, ContextManager

assert sys.platform == "win32"

from ..pausing import Pause
from ..protocol import HOLD_TICKS, HoldSlot
from .link import Link


class WindowsHold:
    def __init__(self, link: Link, pause: Pause) -> None:
        self._link, self._pause = link, pause

    def ending(self, suspected: int) -> dict[str, Any] | None:
        """The monitor has read the rest from the handler's record."""
        thread = self._link.slot(HoldSlot.DYING_THREAD)
        self.keep_waiting()
        return {"thread": thread} if thread else None

    def keep_waiting(self) -> None:
        self._link.set_slot(HoldSlot.TICKS_LEFT, HOLD_TICKS)

    def absorb_crashes_of(self, thread: int) -> None:
        self._link.set_slot(HoldSlot.LOST_THREAD, 0)  # Ids are used again.
        self._link.set_slot(HoldSlot.SAVING_THREAD, thread)

    def has_crashed(self, thread: int) -> bool:
        return self._link.slot(HoldSlot.LOST_THREAD) == thread

    def during_save_inside(self, is_dying: bool) -> ContextManager[None]:
        return self._pause.of_main_thread()
