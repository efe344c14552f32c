"""This module finds the variables of the user's functions that a cell was running."""

from __future__ import annotations

from types import FrameType
from typing import Any

from .stacks import DEEPEST_STACK, is_users_file, walk

_IS_A_FUNCTION = 1  # CO_OPTIMIZED
_MOST_AT_EACH_END = 10


def running_locals(innermost: FrameType | None, namespace: object) -> dict[str, Any]:
    """Return the values by names such as `train.history`. In a recursion, the outermost call has
    the plain name, and the next is `train_2`."""
    frames = [each for each in _in_cell(innermost, namespace) if _is_users(each, namespace)]
    del frames[_MOST_AT_EACH_END:-_MOST_AT_EACH_END]
    found: dict[str, Any] = {}
    functions: list[str] = []
    for frame in frames:
        functions.append(frame.f_code.co_name)
        count = functions.count(functions[-1])
        prefix = functions[-1] if count == 1 else f"{functions[-1]}_{count}"
        for name, value in dict(frame.f_locals).items():
            if name.isidentifier() and name != "__class__":
                found[f"{prefix}.{name}"] = value
    return found


def users_frames(innermost: FrameType | None, namespace: object) -> list[FrameType]:
    """Return the cell's own frame, and the innermost of the user's functions."""
    frames = _in_cell(innermost, namespace)
    return frames[:1] + [each for each in frames if _is_users(each, namespace)][-1:]


def running_line(innermost: FrameType | None, namespace: object) -> int | None:
    """Return the line that the cell's own code had reached."""
    frames = _in_cell(innermost, namespace)
    return frames[0].f_lineno if frames else None


def _in_cell(innermost: FrameType | None, namespace: object) -> list[FrameType]:
    """Return the frames from the cell's own inwards."""
    frames = list(walk(innermost, 100 * DEEPEST_STACK))[::-1]
    while frames and frames[0].f_globals is not namespace:
        del frames[0]
    return frames


def _is_users(frame: FrameType, namespace: object) -> bool:
    code = frame.f_code
    if not (code.co_flags & _IS_A_FUNCTION and code.co_name.isidentifier()):
        return False
    if frame.f_globals is namespace:
        return True
    return code.co_filename.endswith(".py") and is_users_file(code.co_filename)
