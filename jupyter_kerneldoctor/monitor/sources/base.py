"""Every source answers these calls. They come on the monitor's loop, unless one says otherwise."""

from ...containment import contained
from ...probe.protocol import ForkSlots
from ..rescue.save_link import Passed
from ..state.events import Event
from ..state.output import CapturedOutput


class Source:
    def start(self) -> None:
        """Begin to emit events."""

    def on_event(self, event: Event) -> None:
        """React to an event from any source of this kernel."""

    def emit_gathered(self) -> None:
        """Emit now the events that would otherwise be read a moment later."""

    def catch_up(self) -> None:
        """Emit what a dead or frozen kernel had left to say. This runs in a pool, and may block."""

    def output(self) -> CapturedOutput:
        return CapturedOutput()

    def request_last_line(self) -> None:
        """Ask a crashed kernel which variables its last line was using."""

    def ask_probe(self, request: bytes, passed: Passed) -> bool:
        """Send a request, and return False if there is no probe. Any thread may call this."""
        return False

    def permit_fork(self, is_permitted: bool) -> bool:
        """Permit one quiet fork. Any thread may call this and the next two."""
        return False

    def fork_slots(self) -> ForkSlots:
        return ForkSlots()

    def ask_fork(self, request: bytes, passed: Passed) -> bool:
        return False

    def request_stack(self, insist: bool) -> None:
        """Ask for the cell's stack, as a `StackSeen`. `insist` allows a signal for it."""

    def request_threads(self) -> None:
        """Ask for the stacks of all threads. The answer, if any, is a `ThreadsSeen`."""

    def explain_interrupt(self, cell_start: float, words: str) -> None:
        """Have the cell show `words` if it ends with the interrupt that follows."""

    def request_kernel_info(self) -> None:
        """Send a `kernel_info_request`, so that a kernel with no client shows it is `Ready`."""

    def close(self) -> None:
        pass


class SourceGroup(Source):
    """The group passes each request on to all the sources of one kernel process."""

    def __init__(self) -> None:
        self._sources: tuple[Source, ...] = ()

    def add(self, source: Source) -> None:
        self._sources += (source,)
        source.start()

    def on_event(self, event: Event) -> None:
        for source in self._sources:
            source.on_event(event)

    def emit_gathered(self) -> None:
        for source in self._sources:
            with contained("reading a kernel's events"):
                source.emit_gathered()

    def catch_up(self) -> None:
        for source in self._sources:
            with contained("reading a kernel's last words"):
                source.catch_up()

    def output(self) -> CapturedOutput:
        return sum((source.output() for source in self._sources), CapturedOutput())

    def ask_probe(self, request: bytes, passed: Passed) -> bool:
        return any(source.ask_probe(request, passed) for source in self._sources)

    def permit_fork(self, is_permitted: bool) -> bool:
        return any(source.permit_fork(is_permitted) for source in self._sources)

    def fork_slots(self) -> ForkSlots:
        return next(filter(any, (source.fork_slots() for source in self._sources)), ForkSlots())

    def ask_fork(self, request: bytes, passed: Passed) -> bool:
        return any(source.ask_fork(request, passed) for source in self._sources)

    def request_stack(self, insist: bool) -> None:
        for source in self._sources:
            source.request_stack(insist)

    def request_threads(self) -> None:
        for source in self._sources:
            source.request_threads()

    def explain_interrupt(self, cell_start: float, words: str) -> None:
        for source in self._sources:
            source.explain_interrupt(cell_start, words)

    def request_kernel_info(self) -> None:
        for source in self._sources:
            source.request_kernel_info()

    def request_last_line(self) -> None:
        for source in self._sources:
            source.request_last_line()

    def close(self) -> None:
        sources, self._sources = self._sources, ()
        for source in sources:
            with contained("closing a kernel's watch"):
                source.close()
