from typing import NamedTuple

from .stamps import Stamp


class Entry(NamedTuple):
    """A line, a table's row or a JSON record. A row or record may hold several lines of text."""

    text: str
    stamp: Stamp | None = None
    is_row: bool = False
