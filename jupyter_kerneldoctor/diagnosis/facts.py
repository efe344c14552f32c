"""Fills, from the evidence, the names that any cause's text can use."""

import re
from collections.abc import Mapping

from .. import units
from ..model import Argument, Cell, Evidence, Library, Runtime
from . import libraries, python_frames
from .parsing.symbols import short_name
from .parsing.terminal_text import one_line

FACTS = (
    "Process",
    "arguments",
    "called_from",
    "code",
    "copies",
    "culprit",
    "culprit_name",
    "culprit_package",
    "culprit_version",
    "function",
    "half_limit",
    "imported_package",
    "incident",
    "install",
    "kernel",
    "package",
    "place",
    "prefix",
    "process",
    "python",
    "status",
    "suspect",
    "undo",
    "upgrade",
)
FINDING_DETAILS = ("error", "file", "leftover_size", "module", "program", "recursing", "size")
OF_A_KERNEL = {"process": "the kernel", "Process": "The kernel"}

_PYTHON = re.compile(r"(?:/|[A-Za-z]:\\)(?:[\w .@+/\\-]*[/\\])?python[\d.]*w?(?:\.exe)?")
_PYTHON_LANGUAGE = re.compile(r"\s*(?:[ci]?python|pypy)", re.IGNORECASE)
_SIZE = re.compile(r"(\d{1,20}(?:\.\d+)?) ?(?:([KMGTPE])i?B?|bytes|B)?", re.IGNORECASE)
_MOST_ARGUMENTS = 4


def runs_python(runtime: Runtime) -> bool:
    """Kernelspecs write "python", "Python 3" or "ipython". With no language, it may be Python."""
    return not runtime.language or bool(_PYTHON_LANGUAGE.match(runtime.language))


def place(evidence: Evidence) -> str:
    """Say where it happened, as in " in In [7], line 3". Return "" when that is not known."""
    cell, origin = evidence.cell, evidence.origin
    if evidence.phase == "startup":
        return " during start-up"
    if origin:
        where = " in a background thread" if origin.kind == "thread" else " in a callback"
        if cell:
            return f"{where} of {_cell_and_line(cell)}"
        return where + " while no cell was running" * (evidence.phase == "idle")
    if evidence.phase == "idle":
        return " while no cell was running"
    from_cell = f" (from {_cell_and_line(cell)})" if cell else ""
    if (frame := python_frames.users_file(evidence.python_stack)) and frame.line:
        file = one_line(re.split(r"[\\/]", frame.file)[-1])[-60:]
        return f" in {file}, line {frame.line}{from_cell}"
    if evidence.worker_death and evidence.worker_death.program:
        return f" in {evidence.worker_death.program}{from_cell}"
    if cell is None:
        return " while a cell was running" if evidence.phase == "executing" else ""
    return f" in {_cell_and_line(cell)}"


def _cell_and_line(cell: Cell) -> str:
    name = "the running cell" if cell.execution_count is None else f"In [{cell.execution_count}]"
    return f"{name}, line {cell.line}" if cell.line else name


def origin_text(evidence: Evidence) -> str | None:
    """Name the thread or callback, so that nobody blames the cell that happened to be running."""
    cell, origin = evidence.cell, evidence.origin
    if origin is None:
        return None
    text = "It happened on a background thread."
    if origin.kind != "thread":
        text = "It happened in a callback, such as a widget's, and not while its cell ran."
    if origin.running is not None and origin.running != (cell and cell.execution_count):
        text += f" In [{origin.running}] was running meanwhile."
    return text


def describe(library: Library) -> str:
    owner = " ".join(filter(None, (library.package, library.package and library.version)))
    return one_line(f"{library.path} (from {owner})" if owner else library.path)


def describe_argument(argument: Argument) -> str:
    shape = argument.shape
    extent = None if not shape else f"length {shape[0]}" if len(shape) == 1 else f"shape {shape}"
    size = units.size(argument.size) if argument.size and argument.size >= 1 << 20 else None
    parts = filter(None, (argument.type, extent, argument.dtype, size))
    return one_line(f"{argument.name} ({', '.join(parts)})")


def gather(evidence: Evidence, captured: Mapping[str, str]) -> dict[str, str]:
    """`captured` came from the kernel's output or a finding, and is never trusted."""
    values = {name: one_line(str(value)).strip() for name, value in captured.items()}
    if size := _SIZE.fullmatch(values.get("size", "")):
        power = " KMGTPE".index((size[2] or " ").upper())
        values["size"] = units.size(float(size[1]) * 1024**power)

    runtime, culprit, where = evidence.runtime, evidence.culprit, place(evidence)
    named, suspect = values.get("interpreter", ""), values.get("suspect", "")
    python = runtime.interpreter if runs_python(runtime) else None
    known = {
        "python": python or (named if _PYTHON.fullmatch(named) else "python"),
        "prefix": runtime.prefix,
        "package": libraries.package_of(values.get("module", "")),
        "imported_package": libraries.package_of(values.get("imported", "")),
        "culprit_package": libraries.package_of(suspect),
        "culprit_name": libraries.package_of(suspect) or suspect,
        "half_limit": f"{limit >> 21}MB" if (limit := evidence.memory.limit) else None,
        "arguments": ", ".join(map(describe_argument, evidence.arguments[:_MOST_ARGUMENTS])),
        "incident": evidence.incident_id,
        "kernel": evidence.kernel_name,
        "copies": " and ".join(map(describe, evidence.runtime_copies)),
        "code": None if evidence.exit.code is None else str(evidence.exit.code),
    }
    if culprit:
        release = " ".join(filter(None, (culprit.package, culprit.package and culprit.version)))
        known["culprit"] = release or re.split(r"[\\/]", culprit.library or "")[-1]
        known["function"] = short_name(culprit.function or "")
        is_known = libraries.is_known_package(culprit.package or "")
        known["culprit_package"] = culprit.package if is_known else None
        known["culprit_name"], known["culprit_version"] = culprit.package, culprit.version
    values |= {name: one_line(value or "") for name, value in known.items()}
    values = {name: value for name, value in values.items() if value}
    values |= OF_A_KERNEL
    if death := evidence.worker_death:
        process = "the command" if death.program else "a worker"
        values |= {"process": process, "Process": process.capitalize()}
    values["place"] = where
    values["called_from"] = f", called from{where[3:]}" if where.startswith(" in ") else where
    return values
