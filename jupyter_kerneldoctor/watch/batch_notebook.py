"""This module finds the notebook that a batch runner is running. No runner tells its kernel
manager."""

import os
import sys
import threading
from collections.abc import Iterator
from types import FrameType

# By package and function, the argument that holds the path.
_ARGUMENTS = {
    ("papermill", "execute_notebook"): "input_path",
    ("nbclient", "run_notebook"): "notebook_path",
    ("nbconvert", "from_filename"): "filename",
}


def running_notebook() -> str | None:
    """Search every thread's stack, since the runner may be waiting on another thread."""
    frames = sys._current_frames()
    own = next(_paths_in(frames.pop(threading.get_ident())), None)
    others = {path for frame in frames.values() for path in _paths_in(frame)}
    path = own or (others.pop() if len(others) == 1 else None)
    # It may be a URL, or the runner may have changed folder since.
    return os.path.abspath(path) if path and os.path.isfile(path) else path


def _paths_in(frame: FrameType | None) -> Iterator[str]:
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if name := _ARGUMENTS.get((package, frame.f_code.co_name)):
            path = frame.f_locals.get(name)
            if isinstance(path, str | os.PathLike) and path != "-":
                yield os.fspath(path).partition("?")[0]  # A URL's query can hold a token.
        frame = frame.f_back
