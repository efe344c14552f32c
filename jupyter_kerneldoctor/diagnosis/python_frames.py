"""Interprets a Python stack, be it the kernel's own or a faulthandler dump in pasted text."""

import re
from collections import Counter
from collections.abc import Sequence

from ..model import Finding, PythonFrame
from .libraries import library_in_path

RECURSIVE_FRAMES = 60
MIN_TURNS = 10

_IMPORTLIB = "<frozen importlib"
_PASSING_THROUGH = (_IMPORTLIB, "ctypes")
_INSTALLED = re.compile(
    r"(?:site|dist)-packages|[\\/](?:lib(?:64)?[\\/](?:python|pypy)\d|Lib[\\/])|\\lib\\"
)
CELL_FILE = re.compile(r"ipykernel_\d+[\\/]\d+\.py$")


def recursion(stack: Sequence[PythonFrame]) -> Finding | None:
    """Nested imports repeat frames too, and a crash deep in them is no overflow."""
    counts = Counter(frame for frame in stack if not frame.file.startswith(_IMPORTLIB))
    repeated = sum(count for count in counts.values() if count >= MIN_TURNS)
    if repeated < RECURSIVE_FRAMES:
        return None
    frame, count = counts.most_common(1)[0]
    text = f"{frame.function} appears {count} times among the innermost {len(stack)} Python frames."
    return Finding("stack-exhausted", text, {"recursing": frame.function})


def innermost_package(stack: Sequence[PythonFrame]) -> str | None:
    """Return the installed package whose Python code was running, if it was not the user's own."""
    for frame in stack:
        if not any(part in frame.file for part in _PASSING_THROUGH):
            return library_in_path(frame.file)
    return None


def entered_libraries(stack: Sequence[PythonFrame]) -> list[tuple[str, str]]:
    """Return each library and function beneath the user's code, the outermost first."""
    frames = beneath_users_code(stack)
    return [(name, f.function) for f in reversed(frames) if (name := library_in_path(f.file))]


def is_importing(stack: Sequence[PythonFrame]) -> bool:
    """Importing the user's own module runs their code, which can crash like any cell."""
    return any(frame.file.startswith(_IMPORTLIB) for frame in beneath_users_code(stack))


def users_file(stack: Sequence[PythonFrame]) -> PythonFrame | None:
    """Return the innermost of the user's own code, if that is in a file and not in a cell."""
    frame = next(filter(_is_users, stack), None)
    is_file = frame and frame.file.endswith(".py") and not CELL_FILE.search(frame.file)
    return frame if is_file else None


def beneath_users_code(stack: Sequence[PythonFrame]) -> Sequence[PythonFrame]:
    return stack[: next((at for at, frame in enumerate(stack) if _is_users(frame)), None)]


def _is_users(frame: PythonFrame) -> bool:
    if frame.file.startswith("<"):
        return frame.file.startswith(("<cell", "<ipython-input"))
    return not _INSTALLED.search(frame.file)
