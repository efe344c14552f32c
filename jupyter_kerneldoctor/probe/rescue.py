"""In a rescue, one kernel saves its variables, and a later kernel restores them. This module holds
what that needs on every system."""

from __future__ import annotations

import os
from types import FrameType
from typing import Any, Callable

from .changes import Changes
from .channel import EventChannel
from .kernel_save import Kernel
from .observed_function import observed
from .restores import Restores
from .spared_finalizers import SparedFinalizers

_MOST_PASSWORDS = 100


class Rescue:
    def __init__(
        self,
        shell: Any,
        channel: EventChannel,
        changes: Changes,
        innermost_frame: Callable[[], FrameType | None],
    ) -> None:
        self.kernel = Kernel(shell, changes, [], innermost_frame, os.getpid())
        self.restores, self.finalizers = Restores(shell, channel, changes), SparedFinalizers(shell)
        kind = type(shell.kernel)  # Its method takes the place of the standard one, in each cell.
        kind.getpass = observed(kind.getpass, after=self._on_password)

    def _on_password(self, typed: object, *_: object) -> None:
        earlier = self.kernel.typed
        if type(typed) is str and typed not in earlier:
            earlier[:] = [*earlier, typed][-_MOST_PASSWORDS:]
