"""This module unwinds and names the stacks that were copied. The kernel is gone, so this may take
its time."""

import contextlib
import importlib.util
import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..model import Finding, NativeFrame
from .inspection import Inspection, StackCopy
from .linux.memory_map import Mapping, mapping_at
from .linux.programs import last_words, run_program
from .macos.crash_reports import await_crash_report, find_kill_for_memory
from .native_frames import below_exit, below_handlers, is_system, was_sent_from_outside

_DEEP_RECURSION_FRAMES = 1500
_NAMING_SECONDS = 60
_ABORTING_FRAMES = 25


@dataclass(frozen=True)
class NativeStacks:
    crashed: tuple[NativeFrame, ...] = ()
    of_cell: tuple[NativeFrame, ...] = ()  # the running cell's thread, if another one crashed
    findings: tuple[Finding, ...] = ()
    note: str | None = None


def name_stacks(inspection: Inspection) -> NativeStacks:
    if death := inspection.reported_death:
        read = find_kill_for_memory if inspection.signal == "SIGKILL" else await_crash_report
        report = read(death)
        return NativeStacks(report.frames, findings=report.findings, note=report.note)
    stacks = NativeStacks(inspection.frames, note=inspection.note)
    if inspection.copy:
        stacks = _unwind(inspection, inspection.copy)
    if stacks.crashed or not inspection.fault_site:
        return stacks
    library, offset = inspection.fault_site
    function = next((name for _, name, _ in _functions_at(library, [offset])), None)
    note = f"{stacks.note} Only the faulting function is known."
    return replace(stacks, crashed=(NativeFrame(function, library),), note=note)


def _unwind(inspection: Inspection, copy: StackCopy) -> NativeStacks:
    if importlib.util.find_spec("pystack") is None:
        return NativeStacks(note="pystack is not installed beside the server.")
    arguments = (copy.executable, copy.crashed_thread or 0, copy.cell_thread or 0)
    try:
        reader = run_program("read_stacks.py", arguments, _NAMING_SECONDS, memoryview(copy.core))
        stacks = json.loads(reader.stdout)
    except subprocess.TimeoutExpired:
        return NativeStacks(note=f"pystack had not read it after {_NAMING_SECONDS} s.")
    except OSError as error:
        return NativeStacks(note=f"pystack could not be started: {error}")
    except ValueError:
        reason = "it crashed itself." if reader.returncode < 0 else last_words(reader)
        return NativeStacks(note=f"pystack could not read it: {reason or 'no reason given'}")

    depth, signal = stacks["depth"], inspection.signal
    crashed = [if_in_a_file(frame, inspection.mappings) for frame in stacks["crashed"]]
    frames = below_handlers(crashed) if signal else below_exit(crashed)
    addresses = [address for address, _, _ in crashed[len(crashed) - len(frames) :]]
    if signal in ("SIGABRT", None):
        frames = _with_true_callers(frames, addresses, inspection.mappings)
    findings = [*_compiled_at_run_time(frames, addresses, inspection.mappings)]
    is_exhausted = any(finding.kind == "stack-exhausted" for finding in inspection.findings)
    if signal and was_sent_from_outside(signal, frames):
        text = f"The thread that received {signal} was doing nothing that raises it."
        findings.append(Finding("signal-from-outside", text))
    elif signal == "SIGSEGV" and depth > _DEEP_RECURSION_FRAMES and not is_exhausted:
        text = f"The crashed thread was at least {depth:,} native calls deep."
        findings.append(Finding("stack-exhausted", text))
    note = None
    if not frames:
        note = "pystack could not unwind the crashed thread."
    elif depth > len(stacks["crashed"]):
        note = f"Only the innermost of at least {depth:,} frames are kept."
    waiting = (if_in_a_file(frame, inspection.mappings) for frame in stacks["cell"])
    of_cell = tuple(NativeFrame(symbol, library or None) for _, symbol, library in waiting)
    return NativeStacks(frames, of_cell, tuple(findings), note)


def if_in_a_file(
    frame: tuple[int, str, str], mappings: tuple[Mapping, ...]
) -> tuple[int, str, str]:
    """Correct a frame's library. pystack misnames an address that lies between libraries."""
    address, symbol, library = frame
    mapping = mapping_at(mappings, address)
    if mapping and mapping.is_code and (mapping.inode or mapping.path == "[vdso]"):
        return address, symbol, mapping.path if library == "???" else library
    return address, "", ""


def _compiled_at_run_time(
    frames: tuple[NativeFrame, ...], addresses: list[int], mappings: tuple[Mapping, ...]
) -> Iterator[Finding]:
    own = (
        at for at, each in zip(addresses, frames, strict=True) if not is_system(each.library or "")
    )
    mapping = mapping_at(mappings, next(own, 0))
    if mapping and mapping.is_code and not mapping.inode:
        yield Finding(
            "compiled-at-run-time", "The fault was in code that was compiled at run time."
        )


def _with_true_callers(
    frames: tuple[NativeFrame, ...], addresses: list[int], mappings: tuple[Mapping, ...]
) -> tuple[NativeFrame, ...]:
    """Correct the names of the callers of abort() or exit(). A call that never returns can be a
    function's last instruction, and pystack then names whichever function comes next in the
    file."""
    calls: dict[str, dict[int, int]] = {}
    for position, address in enumerate(addresses[:_ABORTING_FRAMES]):
        mapping = mapping_at(mappings, address - 1)
        if position and mapping and mapping.inode and not is_system(mapping.path):
            # Inlined frames share an address; the last is the function that holds them.
            offset = address - 1 - mapping.start + mapping.offset
            calls.setdefault(mapping.path, {})[offset] = position
    corrected = list(frames)
    for library, positions in calls.items():
        for offset, name, is_last_byte in _functions_at(library, list(positions)):
            if is_last_byte:
                corrected[positions[offset]] = replace(frames[positions[offset]], function=name)
    return tuple(corrected)


def _functions_at(library: str, offsets: list[int]) -> list[tuple[int, str, bool]]:
    with contextlib.suppress(OSError, ValueError, subprocess.TimeoutExpired):
        namer = run_program("name_function.py", (library, *offsets), _NAMING_SECONDS, bare=True)
        return list(json.loads(namer.stdout))
    return []
