"""This module makes the variables that load the probe, and turns its messages into events."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ... import probe
from ...containment import contained, report_failure
from ...diagnosis.parsing.credentials import credentials_in_environment
from ...diagnosis.parsing.dumps import FATAL, last_dump
from ...diagnosis.parsing.exit_status import exit_of
from ...model import Argument, PythonFrame, PythonThread, Runtime, Variable
from ...probe.protocol import ADDRESS_VARIABLE, NO_HOLD_VARIABLE, USER_STARTUP_VARIABLE, EventName
from ...serial import Json, from_json
from ..state import events
from ..state.cell_log import Request, Run
from ..state.events import Event, Sees

_LONGEST_DUMP = 128 * 1024
# A crash's dump has its stack's heading straight after its first line. Any other starts a new one.
_DUMP_START = re.compile(rf"{FATAL}.*\n*(?:Stack \()?|Stack \(most recent")


def probe_variables(env: Mapping[str, str], address: str, hold: bool) -> dict[str, str]:
    added = {
        "PYTHONSTARTUP": str(Path(probe.__file__).with_name("startup.py")),
        ADDRESS_VARIABLE: address,
    }
    if "PYTHONSTARTUP" in env:
        added[USER_STARTUP_VARIABLE] = env["PYTHONSTARTUP"]
    if not hold:
        added[NO_HOLD_VARIABLE] = "1"
    return {**env, **added}


class ProbeMessages:
    def __init__(self) -> None:
        self._cells_seen = 0
        self._last_dump = ""
        self.hello: Json | None = None  # where it comes as a line

    def events_in(self, line: bytes) -> list[Event]:
        try:
            message = json.loads(line)
        except ValueError:
            return []  # Its beginning has been overwritten.
        with contained("reading the probe's events"):
            if message["event"] == EventName.HELLO:
                self.hello = message
                return [events.KernelProcessFound(message["pid"]), attached(message)]
            return [event] if (event := self._event(message)) else []
        return []

    def from_dump(self, data: bytes) -> Iterator[Event]:
        """A dump comes in many small writes, so each event repeats what came before of it."""
        text, known = self._last_dump + data.decode("ascii", "replace"), len(self._last_dump)
        starts = [match.start() for match in _DUMP_START.finditer(text)] or [0]
        self._last_dump = text[starts[-1] :][:_LONGEST_DUMP]
        for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
            dump = last_dump(text[start:end])
            if end > known and text.startswith(FATAL, start):
                yield events.CrashDumped(dump)
            elif end > known and dump.frames:
                yield events.StackSeen(dump.frames)

    def _event(self, message: Json) -> Event | None:
        match message["event"]:
            case EventName.CELL_STARTED:
                return self._cell_started(message)
            case EventName.CELL_FINISHED:
                return events.CellFinished(
                    message["thread"],
                    message["time"],
                    message["error"],
                    message["memory"],
                    message["interrupted"],
                    message["exit_called"],
                    _frames(message),
                )
            case EventName.NESTED_CELL:
                return events.CodeCompiled(message["thread"], message["file"], message["source"])
            case EventName.CALLBACK:
                return events.CallbackRunning(message["running"])
            case EventName.VARIABLES:
                return events.VariablesSized(tuple(Variable(**v) for v in message["variables"]))
            case EventName.ENVIRONMENT:
                return events.SecretsSet(tuple(credentials_in_environment(message["variables"])))
            case EventName.STACK:
                return events.StackSeen(_frames(message))
            case EventName.THREADS:
                threads = (each | {"frames": _frames(each)} for each in message["threads"])
                return events.ThreadsSeen(tuple(PythonThread(**each) for each in threads))
            case EventName.WORKER_ENDED:
                return _worker_ended(message)
            case EventName.WORKER_SIGNALLED:
                return events.WorkerSignalled(message["pid"], exit_of(-message["signal"]).signal)
            case EventName.ARGUMENTS:
                arguments = tuple(from_json(Argument, each) for each in message["arguments"])
                return events.ArgumentsSeen(message["file"], message["line"], arguments)
            case EventName.RESTORE_ASKED:
                return events.RestoreAsked(tuple(message["names"]), message["all"], message["save"])
            case EventName.READY:
                return events.Ready()
            case EventName.EXITING if message["requested"]:
                return events.Exiting()
            case EventName.FAILURE:
                report_failure("running the probe in a kernel", message["text"])
        return None

    def _cell_started(self, message: Json) -> Event:
        run = Run(
            message["time"],
            message["source"],
            message["count"],
            message["id"],
            message["cut"],
            message["thread"],
            message["newest_thread"],
            memory_before=message["memory"],
            request=Request(*message["request"]),
        )
        missed, self._cells_seen = message["number"] - self._cells_seen - 1, message["number"]
        return events.CellStarted(run.with_file(message["file"], run.source), missed)


def _frames(message: Json) -> tuple[PythonFrame, ...]:
    return tuple(PythonFrame(*frame) for frame in message["frames"])


def _worker_ended(message: Json) -> Event:
    by_shell = message.get("by_shell", False) and message["code"] > 0
    return events.WorkerEnded(
        message["pid"],
        exit_of(message["code"], by_shell),
        "shell" if by_shell else "status",
        message["command"],
        message.get("name", ""),
        message.get("pool"),
        message.get("words", ""),
        _frames(message),
        message["for_ever"],
    )


def attached(hello: Json) -> Event:
    runtime = Runtime(
        interpreter=hello["interpreter"] or None,
        version=hello["version"],
        prefix=hello["prefix"],
        import_path=tuple(hello["import_path"]),
    )
    return events.ProbeAttached(
        Sees.EVERY_CELL,
        hello.get("holding", False),
        runtime,
        hello.get("worker_dumps"),
        hello["connection_file"],
        hello.get("uses_proc", False),
        hello.get("can_park", False),
    )
