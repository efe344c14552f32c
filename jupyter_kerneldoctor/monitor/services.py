"""What all the kernels of one core share. docs/architecture.md has the table of threads."""

import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..config import KernelDoctor
from ..incidents.draft import IncidentDraft
from ..incidents.manager import IncidentManager
from ..system.memory.meter import Meter
from .owner import Owner
from .rescue.keeper import CopyKeeper
from .sources.console import Console
from .sources.sampler import SamplingRounds
from .thread_pool import Workers

if TYPE_CHECKING:
    import zmq


class Services:
    def __init__(
        self, settings: KernelDoctor, warn: Callable[[str], None], consoles: dict[int, Console]
    ) -> None:
        self.settings, self.consoles = settings, consoles
        self.owner = Owner()
        self.incidents = IncidentManager(settings, warn)
        self.meter = Meter()
        self.find_notebook: Callable[[IncidentDraft], str | None] = lambda draft: draft.notebook
        self.notebook_at: Callable[[str], str | None] = lambda path: None
        # Apart, so that a hung disk or a slow stack delays only work of its own kind.
        self.sampling = Workers("sampling memory")
        self.rounds = SamplingRounds(self.owner, self.sampling)
        self.draining = Workers("reading a kernel's last words", 4)
        self.deaths = Workers("explaining a death", 4)
        self.naming = Workers("completing a verdict", 2)
        self.warnings = Workers("filing what a kernel has survived")
        self.looking = Workers("looking at a living kernel", 4)
        self.rescuing = Workers("copying a kernel, or restoring its variables", 8)
        self.copies = CopyKeeper(settings, self.owner, self.incidents, self.warnings)
        self.recording = Workers("keeping flight records")

    @functools.cached_property
    def zmq_context(self) -> "zmq.Context[Any]":
        """Our own: a kernel manager destroys its context under the sockets in it."""
        import zmq

        context: zmq.Context[Any] = zmq.Context()
        # Subscribe before the first client does, or the first cell is missed.
        context.setsockopt(zmq.RECONNECT_IVL, 20)
        context.setsockopt(zmq.LINGER, 0)
        return context

    def close(self, deadline: float) -> None:
        """`deadline` is on the monotonic clock."""
        for workers in [each for each in vars(self).values() if isinstance(each, Workers)]:
            workers.close(deadline)
        for console in self.consoles.values():
            console.flush()
        with contextlib.suppress(KeyError):
            vars(self)["zmq_context"].destroy()
