from typing import NamedTuple

from .stamps import Stamp


class Entry(NamedTuple):
    """An entry is a line, or a table's row or JSON record, which may hold several lines."""

    text: str
    stamp: Stamp | None = None
    is_row: bool = False
