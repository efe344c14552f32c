"""Tells the monitor which environment variables the cells have set, so that it can mask secrets.

The monitor knows those that the kernel was launched with, but not those from a `.env` file.
"""

from __future__ import annotations

import os
from typing import Any

from .channel import EventChannel
from .protocol import EventName

_MOST_VARIABLES, _LONGEST_VALUE = 50, 2000


class EnvironmentChanges:
    def __init__(self, channel: EventChannel) -> None:
        self._channel = channel
        # This is the plain dictionary behind `os.environ`, which is compared in a microsecond.
        self._current: dict[Any, Any] = vars(os.environ)["_data"]
        self._reported = dict(self._current)

    def report(self) -> None:
        if self._current == self._reported:
            return
        earlier, self._reported = self._reported, dict(self._current)
        changed = [each for each in self._reported.items() if earlier.get(each[0]) != each[1]]
        variables = {
            os.fsdecode(name[:200]): os.fsdecode(value[:_LONGEST_VALUE])
            for name, value in changed[-_MOST_VARIABLES:]
        }
        self._channel.send(EventName.ENVIRONMENT, variables=variables)
