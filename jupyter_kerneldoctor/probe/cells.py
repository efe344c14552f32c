"""This module tells the server about each cell before it runs, since an iopub message can die
unsent."""

from __future__ import annotations

import _thread
import gc
import re
import sys
from itertools import islice
from time import time
from traceback import walk_tb
from types import FrameType
from typing import Any, Callable

from .arguments import describe_line
from .channel import EventChannel
from .environment import EnvironmentChanges
from .protocol import NOTE, NOTE_AT, EventName
from .stacks import (
    DEEPEST_STACK,
    all_threads,
    current_frames,
    frames_from,
    is_users_file,
    thread_id,
)
from .variable_sizes import largest_variables, type_name

LONGEST_SOURCE = 64_000
_LONGEST_ERROR = 4_000
_IS_A_FUNCTION = 1  # CO_OPTIMIZED
_RESIZE_AFTER_BYTES = 8 << 20
_BACK_TO_BACK_SECONDS = 0.02
_DESCRIBE_AGAIN_SECONDS = 2
_NOT_A_FILE = r"^<(?!timed )|[/\\]ipykernel_\d+[/\\]"


class Cells:
    def __init__(
        self, shell: Any, channel: EventChannel, process: Any, cross_edge: Callable[[], None]
    ) -> None:
        """`process` is like an `OwnProcess`. `cross_edge` runs as a cell starts and ends."""
        self._shell, self._channel, self._cross_edge = shell, channel, cross_edge
        self.process = process
        self.environment = EnvironmentChanges(channel)
        # For each thread, since subshells run cells side by side: the request and its cell.
        self._running: dict[int, tuple[str, Any]] = {}
        self._files: list[str | None] = []  # of the latest cell, and of those inside it
        self._described: dict[tuple[str, int], tuple[float, list[dict[str, Any]]]] = {}
        self._raised_at: list[tuple[str, int, str]] = []
        self._started, self._started_at = 0, 0.0
        self._next_count = shell.execution_count
        self._counts_ahead = (
            False  # IPython 9 counts a cell before it runs, and earlier ones after.
        )
        self._sized_at = self.process.memory()
        self._sized: dict[str, int] = {}
        self._last_end = (0.0, 0)  # when, and with how much memory

    def before(self, info: Any) -> None:
        request = self._shell.parent_header
        if not (request and self._channel.open):
            return  # Start-up code, or a forked child.
        thread, request_id = _thread.get_ident(), request["header"]["msg_id"]
        source = info.raw_cell[:LONGEST_SOURCE]
        if self._running.get(thread, ("",))[0] == request_id:
            # A magic such as %%capture runs its body as a cell within the cell.
            file = self._file(info, self._shell.execution_count)
            self._files = [*self._files[:20], file]
            self._channel.send(EventName.NESTED_CELL, thread=thread_id(), source=source, file=file)
            return
        if info.store_history and not self._running:
            self._counts_ahead = self._shell.execution_count > self._next_count
        count = self._shell.execution_count - (self._counts_ahead and info.store_history)
        self._cross_edge()
        now, (ended, memory) = self.process.now(), self._last_end
        if not 0 <= now - ended < _BACK_TO_BACK_SECONDS:
            memory = self.process.memory()
        cell_id = request.get("metadata", {}).get("cellId")
        self._running[thread], self._started_at = (request_id, info), now
        self._started += 1
        self._files, self._described = [self._file(info, count)], {}
        self._channel.send(
            EventName.CELL_STARTED,
            number=self._started,
            thread=thread_id(),
            newest_thread=self.process.newest_thread(),
            time=now,
            id=cell_id[:200] if isinstance(cell_id, str) else None,
            count=count if info.store_history else None,
            source=source,
            cut=len(source) < len(info.raw_cell),
            file=self._files[0],
            request=[str(request_id)[:200], str(request["header"].get("session", ""))[:200]],
            memory=memory,
        )

    def after(self, result: Any) -> None:
        """Report the end of a cell. This may be called again if an interrupt cut it short."""
        self._next_count = self._shell.execution_count
        thread = _thread.get_ident()
        _, info = self._running.get(thread, (None, None))
        if info is None or not self._channel.open:
            return
        error = None
        if result is not None:
            error = (
                result.error_before_exec if result.error_in_exec is None else result.error_in_exec
            )
        if error is not None:
            self._raised_at = self._raised_at or self._statements_that_raised(error)
        # By its source, since a cell that is interrupted before it runs gets a fresh `info`.
        if result is not None and result.info.raw_cell != info.raw_cell:
            return  # The body of a magic such as %%capture, which may swallow its exception.
        is_interrupted = issubclass(type(error), KeyboardInterrupt)
        if is_interrupted:
            self._explain_interrupt()
        self.environment.report()
        self._cross_edge()
        now, memory = self._last_end = self.process.now(), self.process.memory()
        self._channel.send(
            EventName.CELL_FINISHED,
            thread=thread_id(),
            time=now,
            memory=memory,
            error=_describe(error),
            interrupted=is_interrupted,
            exit_called=self._exit_was_called(),
            frames=self._raised_at,
        )
        self._raised_at = []
        del self._running[thread]
        self._report_variables(memory)

    def _statements_that_raised(self, error: BaseException) -> list[tuple[str, int, str]]:
        """Return where the exception passed through top-level code, innermost first."""
        traceback = BaseException.__dict__["__traceback__"].__get__(error)
        namespace = self._shell.user_global_ns
        found = [
            (frame.f_code.co_filename[:500], line, "<module>")
            for frame, line in islice(walk_tb(traceback), DEEPEST_STACK)
            if frame.f_globals is namespace and not frame.f_code.co_flags & _IS_A_FUNCTION
        ]
        return found[::-1]

    def _explain_interrupt(self) -> None:
        cell_start, words = NOTE.unpack_from(self._channel.memory, NOTE_AT)
        if cell_start == self._started_at:
            print(words.rstrip(b"\0").decode(errors="replace"), file=sys.stderr)

    def report_stack(self) -> None:
        """Send the cell's stack. The probe's thread does this when memory grows towards a kill."""
        if self._running:
            self._channel.send(EventName.STACK, frames=frames_from(self.innermost_frame()))
        self._report_arguments(has_crashed=False)

    def report_threads(self) -> None:
        self._channel.send(EventName.THREADS, threads=all_threads(list(self._running)))

    def innermost_frame(self) -> FrameType | None:
        """Return the innermost frame of the running cell's thread."""
        threads = list(self._running)
        return current_frames().get(threads[-1]) if threads else None

    def report_last_line(self) -> None:
        """Send what the last line was using, after a crash has stopped every other thread."""
        gc.disable()  # It would run the user's finalizers.
        self._report_arguments(has_crashed=True)

    def _report_arguments(self, has_crashed: bool) -> None:
        """Describe the innermost line that is in the running cell or in a file of the user's."""
        frame = self.innermost_frame()
        while frame is not None and not self._is_users(frame.f_code.co_filename):
            frame = frame.f_back
        if frame is None:
            return self._channel.send(EventName.ARGUMENTS, file="", line=None, arguments=[])
        file, line = frame.f_code.co_filename[:500], frame.f_lineno
        described_at, arguments = self._described.get((file, line), (0, []))
        if has_crashed or time() - described_at > _DESCRIBE_AGAIN_SECONDS:
            arguments = describe_line(frame, has_crashed)
            self._described[file, line] = time(), arguments
        self._channel.send(EventName.ARGUMENTS, file=file, line=line, arguments=arguments)

    def _is_users(self, file: str) -> bool:
        is_unnamed_cell = file.startswith("<ipython-input-") and None in self._files
        is_own_module = is_users_file(file) and not re.search(_NOT_A_FILE, file)
        return file in self._files or is_unnamed_cell or is_own_module

    def _file(self, info: Any, count: int) -> str | None:
        name_code = getattr(self._shell.compile, "get_code_name", None)
        return name_code(info.raw_cell, info.raw_cell, count) if name_code else None

    def _exit_was_called(self) -> bool:
        """Return whether this cell called exit(). `exit_now` alone is also set for later cells."""
        payloads = self._shell.payload_manager.read_payload() if self._shell.exit_now else ()
        return any(payload.get("source") == "ask_exit" for payload in payloads)

    def _report_variables(self, memory: int) -> None:
        """Send the largest variables only if they can have changed, so most cells pay nothing."""
        namespace = self._shell.user_ns
        if abs(memory - self._sized_at) < _RESIZE_AFTER_BYTES and all(
            id(namespace.get(name)) == identity for name, identity in self._sized.items()
        ):
            return
        variables = largest_variables(namespace, self._shell.user_ns_hidden)
        self._sized_at = memory
        self._sized = {each["name"]: id(namespace.get(each["name"])) for each in variables}
        self._channel.send(EventName.VARIABLES, variables=variables)


def _describe(error: BaseException | None) -> str:
    """Describe the exception and its causes from their arguments, as `str` could run anything."""
    lines: list[str] = []
    while error is not None and len(lines) < 4:
        arguments = BaseException.__dict__["args"].__get__(error)
        words = " ".join(part[:_LONGEST_ERROR] for part in arguments[:8] if type(part) is str)
        lines.insert(0, f"{type_name(error)}: {words[:_LONGEST_ERROR]}")
        error = BaseException.__dict__["__context__"].__get__(error)
    return "\n".join(lines)
