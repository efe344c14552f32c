"""Where the monitor cannot look into the kernel through /proc, the probe itself says whether the
kernel is dying, stops its threads, and chooses between a fork and a save from inside."""

from __future__ import annotations

import contextlib
import gc
import json
from socket import socket
from typing import Any, Callable

from .guard import Guard
from .inside_save import InsideSave
from .kernel_save import Kernel
from .pausing import Pause
from .stacks import current_frames, frames_from


class PortableRescue:
    def __init__(
        self, kernel: Kernel, hold: Any, pause: Pause, fork: Callable[[int, bool], bool]
    ) -> None:
        """`hold` is a `PosixHold` or a `WindowsHold`. `fork` returns False if it made none."""
        self._kernel, self._hold, self._pause, self._fork = kernel, hold, pause, fork
        self._is_dying = False

    def say_if_dying(self, descriptor: int, *watchdog: int) -> None:
        """The monitor sends the signal that it suspects, or 0, and gets one line of JSON."""
        with contextlib.suppress(OSError), socket(fileno=descriptor) as link:
            link.setblocking(True)
            ending = self._hold.ending(int.from_bytes(link.recv(1), "big"), *watchdog)
            if ending:
                self._is_dying = True
                gc.disable()  # It would run the user's finalizers.
                ending["frames"] = frames_from(current_frames().get(ending["thread"]))
                # An exit goes on afterwards, so its thread must not be among those that stop.
                if ending["thread"] or not ending["is_exiting"]:
                    output_thread = self._kernel.shell.kernel.iopub_thread.thread.ident
                    self._pause.for_good({ending["thread"], output_thread})
            link.sendall(json.dumps({"ending": ending}).encode() + b"\n")

    def save(self, descriptor: int) -> None:
        with socket(fileno=descriptor) as link:
            if self._fork(descriptor, self._is_dying):
                return
            link.setblocking(True)
            with self._hold.during_save_inside(self._is_dying):
                InsideSave(self._kernel, link, Guard(self._hold)).run()
