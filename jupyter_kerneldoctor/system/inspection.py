"""This module copies what can be read only while a crashed process still exists."""

import contextlib
import mmap
import os
import platform
import signal
import stat
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import psutil

from .. import units
from ..model import Finding, NativeFrame
from .linux.core_file import MACHINES, copy_core
from .linux.fault_site import interruptions
from .linux.hold import HeldProcess
from .linux.memory_map import Mapping, mapping_at, read_mappings
from .linux.programs import last_words, run_program
from .linux.replaced_libraries import changed_libraries
from .linux.threads import Thread, describe_thread, thread_ids
from .macos.crash_reports import Death
from .native_frames import is_system

_STACK_SLACK = 128 * 1024
_MOST_THREADS = 64


@dataclass(frozen=True)
class StackCopy:
    core: mmap.mmap = field(repr=False)
    executable: str
    crashed_thread: int | None
    cell_thread: int | None


@dataclass(frozen=True)
class Inspection:
    signal: str | None  # None for a call of exit()
    thread: Thread | None = None
    mappings: tuple[Mapping, ...] = ()
    findings: tuple[Finding, ...] = ()
    fault_site: tuple[str, int] | None = None  # a library, and the offset in it
    copy: StackCopy | None = None
    note: str | None = None  # why there is no copy
    frames: tuple[NativeFrame, ...] = ()  # where the system has walked the stack
    reported_death: Death | None = None  # where the system will write a report

    @property
    def mapped_files(self) -> tuple[str, ...] | None:
        paths = (each.path for each in self.mappings if os.path.isabs(each.path))
        return tuple(dict.fromkeys(paths)) or None


def inspect_maps(held: HeldProcess) -> Inspection:
    """Inspect the memory map, which is quick enough to be part of the first verdict."""
    mappings = read_mappings(held.pid)
    findings: Iterator[Finding] = iter(())
    if held.signal == signal.SIGSEGV and held.thread in (held.pid, None):
        findings = _exhausted_stack(held.pid, mappings)
    elif held.signal == signal.SIGBUS:
        findings = _unbacked_mappings(held.pid, mappings)
    thread = describe_thread(held.pid, held.thread) if held.thread else None
    if held.is_exiting:
        return Inspection(None, thread, mappings)
    site = _fault_site(held, mappings)
    return Inspection(held.signal.name, thread, mappings, tuple(findings), site)


def with_changed_libraries(inspection: Inspection, held: HeldProcess) -> Inspection:
    main = describe_thread(held.pid, held.pid)
    changed = changed_libraries(held.pid, inspection.mappings, main.born) if main else ()
    return replace(inspection, findings=(*inspection.findings, *changed))


def with_copied_stacks(
    inspection: Inspection, held: HeldProcess, cell_thread: int | None, seconds: float
) -> Inspection:
    if platform.machine() not in MACHINES:
        return replace(inspection, note="Native stacks can be read only on x86-64 and Arm.")
    threads = [held.thread] if held.thread else thread_ids(held.pid)[-_MOST_THREADS:]
    wanted = dict.fromkeys(filter(None, [*threads, cell_thread]))
    try:
        reader = run_program("read_registers.py", wanted, seconds, bare=True)
        lines = map(str.split, reader.stdout.decode().splitlines())
        registers = {int(thread): bytes.fromhex(values) for thread, values in lines}
        if not registers:
            reason = last_words(reader)
            if "Permission" in reason:
                reason = "this system does not allow ptrace."
            return replace(inspection, note=f"It could not be copied: {reason}")
        executable = os.readlink(f"/proc/{held.pid}/exe")
        pointers = (each.stack_pointer for each in interruptions(held))
        core = copy_core(held.pid, registers, inspection.mappings, pointers)
    except subprocess.TimeoutExpired:
        return replace(inspection, note="Copying it took longer than the kernel may be held.")
    except OSError as error:
        return replace(inspection, note=f"It could not be copied: {error}")
    return replace(inspection, copy=StackCopy(core, executable, held.thread, cell_thread))


def _fault_site(held: HeldProcess, mappings: tuple[Mapping, ...]) -> tuple[str, int] | None:
    """Return the library and offset of the fault. For an abort that place means nothing."""
    for _, address, _ in interruptions(held) if held.signal != signal.SIGABRT else ():
        if (each := mapping_at(mappings, address)) and each.inode and not is_system(each.path):
            return each.path, address - each.start + each.offset
    return None


def _exhausted_stack(pid: int, mappings: tuple[Mapping, ...]) -> Iterator[Finding]:
    try:
        limit, _ = psutil.Process(pid).rlimit(psutil.RLIMIT_STACK)
    except psutil.Error:
        return
    if any(each.path == "[stack]" and 0 < limit < each.length + _STACK_SLACK for each in mappings):
        yield Finding("stack-exhausted", f"The C stack had reached its {units.size(limit)} limit.")


def _unbacked_mappings(pid: int, mappings: tuple[Mapping, ...]) -> Iterator[Finding]:
    page = os.sysconf("SC_PAGE_SIZE")
    for mapping in mappings:
        if not mapping.inode or (status := _file_behind(pid, mapping)) is None:
            continue
        # The gaps between a library's parts may lie past its end, and are never touched.
        is_data = ".so" not in os.path.basename(mapping.path) and stat.S_ISREG(status.st_mode)
        missing = mapping.offset + mapping.length - status.st_size
        if is_data and missing >= page:
            text = (
                f"{mapping.path} was mapped up to {units.size(mapping.offset + mapping.length)}, "
                f"but the file now holds {units.size(status.st_size)}."
            )
            yield Finding("truncated-mapping", text, {"file": mapping.path})
            break
    # Semaphores live there too, and cannot be the cause once they exist.
    if any(each.path.startswith("/dev/shm/") and each.length > page for each in mappings):
        try:
            room = os.statvfs(f"/proc/{pid}/root/dev/shm")
        except OSError:
            return
        if room.f_blocks and not room.f_bavail:
            size = units.size(room.f_blocks * room.f_frsize)
            yield Finding("shm-full", f"All {size} of /dev/shm were in use.", {"size": size})


def _file_behind(pid: int, mapping: Mapping) -> os.stat_result | None:
    """Stat a mapped file. A deleted one can be reached only while the kernel has it open."""
    paths = [mapping.path]
    if mapping.path.endswith(" (deleted)"):
        with contextlib.suppress(OSError):
            links = (each.path for each in os.scandir(f"/proc/{pid}/fd"))
            paths = [link for link in links if os.readlink(link) == mapping.path]
    for path in paths:
        with contextlib.suppress(OSError):
            if (status := os.stat(path)).st_ino == mapping.inode:
                return status
    return None
