"""This module describes our failures for the log, and tells them from the user's. The server uses
this too."""

from __future__ import annotations

import errno
import os
import traceback
from types import FrameType

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_MOST_CALLERS = 20
_TAKES_ANY_ARGUMENTS = 0x04  # inspect.CO_VARARGS


def describe_failure(error: BaseException) -> str:
    """Return the exception's type and its place in our code, with the callers on later lines. The
    message is left out, as are the frames of other code: both can quote a cell or its output."""
    places = [
        f"{frame.f_code.co_filename[len(_PACKAGE) :]}:{line} in {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename.startswith(_PACKAGE)
    ]
    kind = type(error).__name__
    if isinstance(error, OSError) and error.errno and error.errno in errno.errorcode:
        kind += f" ({errno.errorcode[error.errno]})"
    place = places.pop() if places else "an unknown place"
    return "\n  called from ".join([f"{kind} at {place}", *places[::-1][:_MOST_CALLERS]])


def raise_if_users(error: BaseException) -> None:
    """Raise an exception again if it came from a signal handler, since that is for the cell."""
    if is_from_signal_handler(error):
        raise error


def is_from_signal_handler(error: BaseException) -> bool:
    """Return whether a signal handler raised the exception. Python calls a handler with the frame
    that it interrupted, which is then its caller."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return any(
        argument is caller
        for caller, frame in zip(frames, frames[1:])
        for argument in _arguments(frame)
    )


def _arguments(frame: FrameType) -> list[object]:
    code, values = frame.f_code, frame.f_locals
    found = [values.get(name) for name in code.co_varnames[: code.co_argcount]]
    if code.co_flags & _TAKES_ANY_ARGUMENTS:
        rest = values.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
        found += rest if type(rest) is tuple else ()
    return found
