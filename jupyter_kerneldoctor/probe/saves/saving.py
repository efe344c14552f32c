"""This module saves one variable. Any object may crash or hang whatever does so."""

from __future__ import annotations

from typing import Any, Callable

from .errors import Unsavable, why_not_saved
from .gaps import Failure, GapFinder
from .output import Discarded, Output
from .sharing import Shared, VariablePickler

_SMALLEST_APART = 1 << 16
_NO_GAP_HELPS = ("password", "no-room", "disk", "memory")
Alarm = Callable[[int], object]


class _Sink:
    """The pickler writes to this. With no output, it only counts."""

    def __init__(
        self, output: Output | None, shared: Shared, most_bytes: int, seconds: int, alarm: Alarm
    ):
        self._output, self._passwords, self._alarm = output, shared.passwords, alarm
        self._left, self._seconds = most_bytes, seconds
        self._layout = shared.reducers.layout
        self.buffers: list[memoryview] = []
        self.layouts: list[list[Any]] = []

    def write(self, data: Any) -> None:
        view = data.raw() if hasattr(data, "raw") else memoryview(data)
        self._left -= len(view)
        if self._left < 0:
            raise Unsavable("endless")
        self.pass_on(view)

    def take_buffer(self, buffer: Any) -> bool:
        """Return True to leave the buffer inside the pickle, or else write it afterwards."""
        raw = buffer.raw()
        if len(raw) >= _SMALLEST_APART:
            self.buffers.append(raw)
            self.layouts.append(self._layout[:])
        self._layout.clear()
        return len(raw) < _SMALLEST_APART

    def pass_on(self, view: memoryview) -> None:
        self._alarm(0)  # A slow disk is no hang.
        if self._output:
            if self._passwords and self._passwords.are_in(view):
                raise Unsavable("password")
            self._output.add_bytes(view)
        self._alarm(self._seconds)


class VariableSaver:
    def __init__(self, output: Output, shared: Shared, alarm: Alarm, kernels_bytes: int) -> None:
        self._output, self._shared, self._alarm = output, shared, alarm
        # An object can pickle without end. No true one is much larger than the kernel was.
        self._most_bytes = 4 * kernels_bytes
        self._always_untouchable: dict[int, str] = {}

    def save(
        self, name: str, value: Any, untouchable: dict[int, str], seconds: int
    ) -> Failure | None:
        """`untouchable` objects have crashed or hung before. The work is given up if `seconds`
        pass with no progress."""
        self._seconds = seconds
        self._untouchable = {**self._always_untouchable, **untouchable}
        self._alarm(seconds)
        failure = self._write(name, value, {})
        if failure and failure["why"] not in _NO_GAP_HELPS:
            finder = GapFinder(self._try, self._untouchable)
            if failure["why"] != "deep" and finder.mend(value):
                failure = self._write(name, value, finder.gaps)
            if failure and id(value) in self._shared.owners:
                failure = self._write(name, value, {id(value): {**failure, "path": ""}})
            # Only these are known to be no temporary objects, whose ids will be used again.
            for key in untouchable.keys() & {id(value), *finder.gaps}:
                self._always_untouchable[key] = untouchable[key]
        self._alarm(0)
        return failure

    def _write(self, name: str, value: Any, gaps: dict[int, Failure]) -> Failure | None:
        output, shared = self._output, self._shared
        start, sink = output.position, self._sink(output)
        pickler = VariablePickler(sink, shared, {**self._untouchable, **gaps})
        objects = pickler.objects
        try:
            output.begin_value(name)
            pickler.dump_variable(value)
            record = {"name": name, "pickle": output.value_size}
            for buffer in sink.buffers:
                sink.pass_on(buffer)
            record.update(at=output.value_at, buffers=[len(each) for each in sink.buffers])
            record.update(place=shared.next_place, objects=len(objects), needs=[*pickler.needs])
            record["gaps"] = [*pickler.gaps.values()]
            output.add_line({**record, **self._facts(value, pickler, sink)})
        except BaseException as error:
            output.go_back_to(start)
            shared.forget(objects)
            return self._explain(error, pickler, value)
        pickler.clear_memo()
        sink.buffers.clear()
        shared.add(objects)
        return None

    def _sink(self, output: Output | None) -> _Sink:
        return _Sink(output, self._shared, self._most_bytes, self._seconds, self._alarm)

    def _facts(self, value: object, pickler: VariablePickler, sink: _Sink) -> dict[str, Any]:
        owner = self._shared.owners.get(id(value))
        facts = {
            "layouts": sink.layouts,
            "raw": pickler.is_raw or bool(sink.buffers),
            "packages": sorted(pickler.packages & self._shared.reducers.changes.packages.keys()),
            "finalized": pickler.finalized,
            "notes": sorted(pickler.notes),
            "owner": owner and owner[:2],
        }
        return {name: fact for name, fact in facts.items() if fact}

    def _try(self, value: Any, left_out: dict[int, Any]) -> Failure | None:
        sink = self._sink(None)
        pickler = VariablePickler(sink, self._shared, {**self._untouchable, **left_out}, True)
        try:
            pickler.dump(value)
        except BaseException as error:
            return self._explain(error, pickler, value)
        return None

    def _explain(self, error: BaseException, pickler: VariablePickler, value: Any) -> Failure:
        if isinstance(error, Discarded):
            raise error
        if id(value) in self._untouchable:
            return {"why": self._untouchable[id(value)], "subject": None}
        return why_not_saved(error, pickler.last_type, type(value))
