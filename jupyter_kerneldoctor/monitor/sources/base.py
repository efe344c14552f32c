"""What the loop may ask of any source."""

from collections.abc import Sequence

from ...containment import contained
from ..state.events import Event
from ..state.output import CapturedOutput


class Source:
    def start(self) -> None:
        """On the loop's thread, as is all but `catch_up`."""

    def on_event(self, event: Event) -> None:
        """What any source of this kernel has said."""

    def emit_gathered(self) -> None:
        """What the kernel has said that would otherwise be read a moment from now."""

    def catch_up(self) -> None:
        """The kernel is dead or frozen: emits what it had still to say. Runs on a worker, and may
        block for a moment."""

    def output(self) -> CapturedOutput:
        return CapturedOutput()

    def request_last_line(self) -> None:
        """What the line of a crashed kernel was using."""

    def ask_probe(self, request: bytes, descriptors: Sequence[int]) -> bool:
        """From any thread."""
        return False

    def request_stack(self, insist: bool) -> None:
        """Of the running cell. The answer, if any, is a `StackSeen`. To `insist` is to use a signal
        if there is none."""

    def request_threads(self) -> None:
        """The answer, if any, is a `ThreadsSeen`."""

    def explain_interrupt(self, cell_start: float, words: str) -> None:
        """In the cell, if it ends with the interrupt that follows."""

    def request_kernel_info(self) -> None:
        """So that a kernel which no client has spoken to shows that it is `Ready`."""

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

    def ask_probe(self, request: bytes, descriptors: Sequence[int]) -> bool:
        return any(source.ask_probe(request, descriptors) for source in self._sources)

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
