"""Gathers what remedies can ask about one death: its libraries, its calls and its signs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from ..model import Change, Evidence, FindingKind, NativeFrame
from ..units import duration
from . import libraries, python_frames
from .code import UNCHECKED, Code, collects

SIGNS = (
    "import",  # the fatal line is an import, or one was under way
    "start-up",  # the kernel never came up
    "loop",  # memory grew steadily in a loop
    "collecting-loop",  # and that loop keeps its results
    "numba",  # code that numba compiled was running, or had run
    "cython",  # likewise, from a %%cython cell
    "ctypes",  # likewise, a library called through ctypes or cffi
    "changed-since-start",  # a package that is involved was installed after the kernel started
    "changed-lately",  # or in the days before
    *get_args(FindingKind),
)
VALUES = ("changed", "compiled", "earlier_cells", "earlier_import", "imported")

_STANDARD_IMPORTS = re.compile(r"(?:__future__|numpy|matplotlib|tqdm)$")
_PASSES_ON = re.compile(r"^[_<]|wrap|inner|handler|decorat")
_ALLOCATOR = re.compile(r"alloc|free$|unlink_chunk|gc_collect|visit_")
_MOST_NAMED = 3


@dataclass(frozen=True)
class Situation:
    """Libraries and calls come in the order of their nearness to the fault."""

    libraries: tuple[str, ...]
    calls: tuple[str, ...]
    signs: frozenset[str]
    values: dict[str, str]


def situation_of(evidence: Evidence, cause_id: str, suspect: str | None) -> Situation:
    code = Code(evidence.earlier_cells, evidence.users_file or evidence.cell)
    earlier_damage = _shows_earlier_damage(cause_id, evidence, code)
    entered = python_frames.entered_libraries(evidence.python_stack)
    culprit = evidence.culprit and evidence.culprit.package
    involved = [
        *(library for library, _ in entered),
        *([libraries.library_of(culprit)] if culprit else []),
        *filter(None, [suspect]),
        *(source.library for source in code.sources()),
        *code.imports(),
    ]
    signs: set[str] = {finding.kind for finding in evidence.findings}
    values: dict[str, str] = {}
    for sign, value in (
        *_importing(evidence, code, suspect),
        *_compiled(evidence, code, earlier_damage),
        *_changed(evidence, involved),
    ):
        signs.add(sign)
        values = value | values
    if evidence.phase == "startup":
        signs.add("start-up")
    growth = evidence.memory.growth
    if growth and growth.pattern == "steady" and (loop := code.loop()):
        signs |= {"loop", "collecting-loop"} if any(map(collects, loop)) else {"loop"}
    if earlier_damage and (cells := _likely_cells(code, evidence)):
        values["earlier_cells"] = cells
    # Of a chain of calls, the stack knows which was running. Deeper ones are not the user's.
    own = [function for library, function in entered if library == entered[0][0]]
    public = (at for at, function in enumerate(own) if not _PASSES_ON.search(function))
    running = own[: next(public, len(own)) + 1]
    calls = [*running, *code.calls(), *(argument.type for argument in evidence.arguments)]
    return Situation(tuple(dict.fromkeys(involved)), tuple(calls), frozenset(signs), values)


def is_in_allocator(stack: tuple[NativeFrame, ...]) -> bool:
    return any(_ALLOCATOR.search(frame.function or "") for frame in stack[:4])


def _shows_earlier_damage(cause_id: str, evidence: Evidence, code: Code) -> bool:
    """A damaged heap also crashes the allocator, or the interpreter under a harmless line."""
    if cause_id not in ("segfault", "bus-error") or not evidence.native_stack:
        return cause_id == "heap-corruption"
    if is_in_allocator(evidence.native_stack):
        return True
    is_unchecked = any(source.library in UNCHECKED for source in code.sources())
    has_culprit = evidence.culprit and evidence.culprit.library
    return bool(evidence.native_stack[0].library) and not (is_unchecked or has_culprit)


_Sign = tuple[str, dict[str, str]]


def _importing(evidence: Evidence, code: Code, suspect: str | None) -> Iterator[_Sign]:
    on_line = code.imports()
    is_on_line = on_line and (
        evidence.users_file or not python_frames.users_file(evidence.python_stack)
    )
    if not (is_on_line or python_frames.is_importing(evidence.python_stack)):
        return
    entered = [library for library, _ in python_frames.entered_libraries(evidence.python_stack)]
    imported = next((each for each in entered if each in on_line or not on_line), None)
    imported = imported or (on_line[0] if len(set(on_line)) == 1 else suspect)
    values = {"imported": imported} if imported else {}
    # The other of a pair has code in the crashed stack, or else came last among the compiled ones.
    on_stack = _on_native_stack(evidence)
    loaded = evidence.loaded_libraries
    earlier = [each for each in reversed(code.imported) if each not in (imported, *entered)]
    others = [each for each in earlier if each in on_stack]
    others += [each for each in earlier if each in loaded and not _STANDARD_IMPORTS.match(each)]
    if imported and others:
        values["earlier_import"] = others[0]
    yield "import", values


def _compiled(evidence: Evidence, code: Code, earlier_damage: bool) -> Iterator[_Sign]:
    in_own_code = any(finding.kind == "compiled-at-run-time" for finding in evidence.findings)
    dispatchers = [each.name for each in evidence.arguments if each.type == "CPUDispatcher"]
    # The line may also call a library, and that may be what crashed.
    if in_own_code or not (evidence.culprit and evidence.culprit.package not in (None, "numba")):
        if source := code.compiled_call():
            yield source.library, {"compiled": source.compiled or ""}
        elif dispatchers:
            yield "numba", {"compiled": dispatchers[0]}
        elif in_own_code and "llvmlite" in evidence.loaded_libraries and _is_pythons_call(evidence):
            yield "numba", {}
        elif any(source.library in ("ctypes", "cffi") for source in code.sources()):
            yield "ctypes", {}
    for call in reversed(code.unchecked_calls if earlier_damage else ()):
        source = call.source
        sign = "ctypes" if source.library == "cffi" else source.library
        yield sign, {"compiled": source.compiled} if source.compiled else {}


def _on_native_stack(evidence: Evidence) -> set[str]:
    packages = {frame.package for frame in evidence.native_stack if frame.package}
    return set(map(libraries.library_of, packages))


def _is_pythons_call(evidence: Evidence) -> bool:
    """Other libraries compile code too, and then their own frames lie beneath it."""
    return all(frame.package in (None, "numba", "llvmlite") for frame in evidence.native_stack)


def _changed(evidence: Evidence, involved: Sequence[str]) -> Iterator[_Sign]:
    """Nearly every compiled package is built on numpy, and any package can stop a start."""
    near = {*involved, *_on_native_stack(evidence)}
    changes = [
        change
        for change in evidence.changes
        if change.since_start or not change.has_worked_before  # That is told more firmly.
        if libraries.library_of(change.package) in near
        or (change.package == "numpy" and near)
        or evidence.phase == "startup"
    ]
    for sign, since_start in (("changed-since-start", True), ("changed-lately", False)):
        if named := [change for change in changes if change.since_start == since_start]:
            yield sign, {"changed": listed([_change(each) for each in named[:_MOST_NAMED]])}
            return


def _change(change: Change) -> str:
    release = " ".join(filter(None, (change.package, change.version)))
    before = f", over {change.previous.partition('=')[0]}" if change.previous else ""
    return f"{release} ({duration(change.seconds_before)} earlier{before})"


def _likely_cells(code: Code, evidence: Evidence) -> str:
    """Return the cells that ran unchecked code, or else any compiled library, the latest first."""
    own = evidence.cell.execution_count if evidence.cell else None
    compiled = [
        call for call in code.earlier_calls if call.source.library in evidence.loaded_libraries
    ]
    counts = dict.fromkeys(
        call.execution_count for call in reversed(code.unchecked_calls or compiled)
    )
    named = [count for count in counts if count not in (None, own)][:_MOST_NAMED]
    return listed([f"In [{count}]" for count in named]) if named else ""


def listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))
