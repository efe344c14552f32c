"""The probe's own thread answers the server's requests here."""

from __future__ import annotations

import os
from typing import Any

from . import protocol
from .cells import Cells
from .channel import Channel
from .notices import show_notice
from .parking import Parking
from .rescue import Rescue


class Requests:
    def __init__(
        self, kernel: Any, channel: Channel, cells: Cells, parking: Parking, rescue: Rescue
    ) -> None:
        self._contained, self._cells, self._parking = channel.contained, cells, parking
        self._kernel, self._rescue = kernel, rescue

    def prepare_thread(self, may_take_signal: bool) -> None:
        self._contained(self._rescue.prepare_thread)(may_take_signal)

    def answer(self, asked: bytes, descriptors: list[int]) -> None:
        """Answer each kind of request in `asked` once. The descriptors belong to the last one."""
        if protocol.ASK_FOR_QUIET_FORK in asked:
            self._contained(self._rescue.quiet_fork.fork)()
        if protocol.ASK_TO_REAP in asked:
            self._contained(self._rescue.quiet_fork.reap)()
        if protocol.ASK_AFTER_CRASH in asked:
            self._contained(self._cells.report_last_line)()
        elif protocol.ASK_FOR_STACK in asked:
            self._contained(self._cells.report_stack)()
        if protocol.ASK_FOR_THREADS in asked:
            self._contained(self._cells.report_threads)()
        if protocol.ASK_TO_UNPARK in asked:
            self._parking.unpark()
        if protocol.ASK_TO_END_FORKS in asked:
            self._rescue.end_forks()
        last, restores = asked[-1:], self._rescue.restores
        if last == protocol.ASK_TO_RESTORE and descriptors:
            restores.links_for_server.put(descriptors[0])
        elif last == protocol.ANSWER_MAGIC and descriptors:
            restores.links_for_magic.put(descriptors[0])
        elif last == protocol.ASK_TO_SPARE_FINALIZERS and descriptors:
            self._rescue.finalizers.spare_those_in(descriptors[0])
        elif last == protocol.ASK_TO_SHOW and descriptors:
            self._contained(show_notice)(self._kernel, descriptors[0])
        elif len(descriptors) == 2:
            self._contained(self._rescue.fork)(*descriptors, last == protocol.ASK_FOR_LAST_FORK)
        else:  # A kernel with no descriptor to spare gets fewer.
            for descriptor in descriptors:
                os.close(descriptor)
