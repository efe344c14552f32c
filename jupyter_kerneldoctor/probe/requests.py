"""The probe's own thread answers the server's requests here."""

from __future__ import annotations

import functools
import os
from typing import Callable

from . import protocol
from .cells import Cells
from .channel import EventChannel
from .notices import show_notice
from .portable_rescue import PortableRescue
from .rescue import Rescue


class Requests:
    """Each system adds its own requests to the two tables."""

    def __init__(
        self, channel: EventChannel, cells: Cells, rescue: Rescue, portable: PortableRescue
    ) -> None:
        self._contained = channel.contained
        self.plain: dict[bytes, Callable[[], None]] = {
            protocol.ASK_AFTER_CRASH: cells.report_last_line,
            protocol.ASK_FOR_STACK: cells.report_stack,
            protocol.ASK_FOR_THREADS: cells.report_threads,
        }
        # Each of these gets at least this many descriptors, and closes them.
        self.with_descriptors: dict[bytes, tuple[int, Callable[..., None]]] = {
            protocol.ASK_TO_RESTORE: (1, rescue.restores.links_for_server.put),
            protocol.ANSWER_MAGIC: (1, rescue.restores.links_for_magic.put),
            protocol.ASK_TO_SPARE_FINALIZERS: (1, rescue.finalizers.spare_those_in),
            protocol.ASK_TO_SHOW: (1, functools.partial(show_notice, rescue.kernel.shell.kernel)),
            protocol.ASK_IF_DYING: (1, portable.say_if_dying),
            protocol.ASK_FOR_SAVE: (1, portable.save),
        }

    def answer(self, asked: bytes, descriptors: list[int]) -> None:
        """Answer each kind of request in `asked` once. The descriptors belong to the last one."""
        if protocol.ASK_AFTER_CRASH in asked:
            asked = asked.replace(protocol.ASK_FOR_STACK, b"")
        for request, answer in self.plain.items():
            if request in asked:
                self._contained(answer)()
        needed, take = self.with_descriptors.get(asked[-1:], (0, None))
        if take and len(descriptors) >= needed:
            self._contained(take)(*descriptors)
        else:  # A kernel with no descriptor to spare gets fewer.
            for descriptor in descriptors:
                os.close(descriptor)
