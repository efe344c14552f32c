"""This module counts the rows that a running pandas merge is going to make."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

_MOST_COUNTED_ROWS = 2_000_000


def rows_of_running_merge(frame: FrameType | None) -> int | None:
    """Return None if no merge is running, or if its tables are too long to count cheaply."""
    while frame:
        if frame.f_globals.get("__name__") == "pandas.core.reshape.merge":
            operation = frame.f_locals.get("self")
            if type(operation).__name__ == "_MergeOperation" and hasattr(
                operation, "left_join_keys"
            ):
                return _count(operation)
        frame = frame.f_back
    return None


def _count(operation: Any) -> int | None:
    pandas, counts = sys.modules["pandas"], []
    for keys in (operation.left_join_keys, operation.right_join_keys):
        if not keys or len(keys[0]) > _MOST_COUNTED_ROWS:
            return None
        counts.append(pandas.DataFrame(dict(enumerate(keys))).value_counts(dropna=False))
    left, right = (each.astype(float) for each in counts[0].align(counts[1]))
    unpaired = {"inner": (0, 0), "left": (0, 1), "right": (1, 0), "outer": (1, 1)}[operation.how]
    return int((left.fillna(unpaired[0]) * right.fillna(unpaired[1])).sum())
