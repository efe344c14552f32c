"""This module has a kernel save its variables where /proc does not show its threads, as on Windows
and macOS (see probe.portable_rescue). Its calls block."""

import contextlib
import json
import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ...incidents import rescue_reasons
from ...incidents.store.saves import RescueError
from ...model import PythonFrame
from ...probe import protocol
from ...system.descriptors import poll
from .save_link import SaveLink
from .target import Target, ask_for_link

_POLITE_SECONDS, _FIRST_PARK_SECONDS, _NEXT_PARK_SECONDS = 1, 0.5, 0.02
_ANSWER_SECONDS, _READY_SECONDS = 4, 20
_LONGEST_ANSWER = 1 << 20


@dataclass(frozen=True)
class Ending:
    frames: tuple[PythonFrame, ...]
    is_exiting: bool
    is_wild: bool


@dataclass(frozen=True)
class Answer:
    """The probe says this when it is asked whether its kernel is dying."""

    ending: Ending | None = None
    has_gone: bool = False


Await = Callable[[float], Answer | None]


@dataclass(frozen=True)
class PortableTarget(Target):
    can_park: bool

    @contextlib.contextmanager
    def asking_if_dying(self, suspected: int, watchdog: Sequence[int] = ()) -> Iterator[Await]:
        """Yield a function that waits some seconds for the answer."""
        ours, theirs = socket.socketpair()

        def await_answer(seconds: float) -> Answer | None:
            with contextlib.suppress(OSError, ValueError):
                if poll(ours.fileno(), seconds):
                    with ours.makefile("rb") as lines:
                        return _parse_answer(lines.readline(_LONGEST_ANSWER))
                return None
            return Answer(has_gone=True)

        with ours:
            ours.settimeout(_ANSWER_SECONDS)
            ours.send(bytes([suspected]))
            with theirs:
                self.ask(protocol.ASK_IF_DYING, [theirs, *watchdog])
            yield await_answer

    def insist(self, await_answer: Await) -> Answer | None:
        """Make the GIL's holder release it. A signal goes to the main thread first, and while that
        waits in the handler, each further one goes to another thread."""
        deadline, pause = time.monotonic() + _ANSWER_SECONDS, _FIRST_PARK_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                if self.can_park:
                    os.kill(self.pid, protocol.POSIX_PARK_SIGNAL)
            if answer := await_answer(pause):
                return answer
            pause = _NEXT_PARK_SECONDS
        return None

    def of_living(self, cell_threads: tuple[int, ...]) -> tuple[SaveLink, bool]:
        """Return the link to the writer, and whether the kernel was stuck."""
        if not self.is_wanted:
            raise RescueError(rescue_reasons.TURNED_OFF)
        with self.asking_if_dying(0) as await_answer:
            is_stuck = not await_answer(_POLITE_SECONDS)
            if is_stuck and not self.insist(await_answer):
                raise RescueError(rescue_reasons.NO_ANSWER)
        try:
            link = self.begin_save()
        except RescueError:
            self.ask(protocol.ASK_TO_END_FORKS, ())
            raise
        return link, is_stuck and not link.is_inside

    def begin_save(self) -> SaveLink:
        if not self.is_wanted:
            raise RescueError(rescue_reasons.TURNED_OFF)
        link = ask_for_link(SaveLink, self.pid, self.ask, protocol.ASK_FOR_SAVE)
        if not link.is_ready(_READY_SECONDS):
            link.close()
            raise RescueError(rescue_reasons.FORK_HANGS)
        return link


def _parse_answer(line: bytes) -> Answer:
    """On Windows, only the handler's record says what kind of ending it is."""
    if not (ending := json.loads(line)["ending"]):
        return Answer()
    frames = tuple(PythonFrame(*each) for each in ending["frames"])
    return Answer(Ending(frames, ending.get("is_exiting", False), ending.get("is_wild", False)))
