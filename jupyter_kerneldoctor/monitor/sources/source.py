"""What the owner may ask of any source."""

from collections.abc import Sequence

from ..events import Event
from .output import CapturedOutput


class Source:
    def start(self) -> None:
        """On the owner's thread, as is all but `catch_up`."""

    def hear(self, event: Event) -> None:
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

    def greet(self) -> None:
        """So that a kernel which no client has spoken to shows that it is `Ready`."""

    def close(self) -> None:
        pass
