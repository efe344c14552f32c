"""This module describes why a value was not saved or rebuilt. It goes by types alone, since an
error's message may quote a value."""

from __future__ import annotations

from typing import Any


class Unsavable(Exception):
    """An object cannot be saved. The argument is the kind of reason."""


class Gone(Exception):
    """The temporary folder that an object stands for has been removed."""


def why_not_saved(error: BaseException, last_type: type | None, kind: type) -> dict[str, Any]:
    """`last_type` is the type that was being pickled, within a value of the type `kind`."""
    why = "unpicklable"
    if isinstance(error, Unsavable):
        why = error.args[0]
    elif isinstance(error.__cause__ or error, RecursionError):
        why = "deep"
    elif isinstance(error, MemoryError):
        why = "memory"
    subject = last_type and f"{last_type.__module__}.{last_type.__name__}"
    return {"why": why, "subject": subject, "is_part": last_type is not kind}


def why_not_rebuilt(error: BaseException) -> dict[str, Any]:
    if isinstance(error, ImportError):
        return {"why": "import", "subject": error.name}
    if isinstance(error, (MemoryError, Gone)):
        return {"why": "gone" if isinstance(error, Gone) else "memory"}
    return {"why": "rebuild", "subject": type(error).__name__}
