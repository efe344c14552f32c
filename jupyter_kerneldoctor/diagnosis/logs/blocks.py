"""Divides a log's text into bounded blocks of whole lines, without a terminal's control codes."""

import re
from collections.abc import Iterable, Iterator

from ...units import size
from .errors import LogError

MAX_BYTES = 100 * 2**20
BLOCK = 64 * 1024
_OVERLAP = 256  # where a block ends inside a line, so that the cut hides no keyword
_ESCAPE_SEQUENCE = re.compile(
    rb"\x1b(?:\[[0-?]{0,32}[ -/]?[@-~]|\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\)|[()][A-B0-2]|[=>78])"
)
_BETWEEN_OBJECTS = re.compile(rb'\}, ?\{"')


def blocks_of(pieces: Iterable[str]) -> Iterator[bytes]:
    """Yield the blocks in UTF-8. No piece may be longer than BLOCK."""
    rest, total = b"", 0
    for piece in pieces:
        chunk = piece.encode(errors="replace")
        if (total := total + len(chunk)) > MAX_BYTES:
            raise LogError(
                f"The log is larger than the limit of {size(MAX_BYTES)}. "
                "Give the part around the death, for example with `tail -c 50000000`."
            )
        text = _plain(rest + chunk)
        end = text.rfind(b"\n") + 1
        if len(text) - end > BLOCK:
            yield text + b"\n"
            rest = text[-_OVERLAP:]
        else:
            yield text[:end]
            rest = text[end:]
    yield rest + b"\n"


def _plain(text: bytes) -> bytes:
    text = _ESCAPE_SEQUENCE.sub(b"", text.translate(None, b"\0"))  # Rotated logs have runs of NUL.
    # A carriage return overwrites a progress bar on the screen, but may be all that ends a line.
    text = text.translate(None, b"\a\b").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # One record to a line, so that a JSON array can be sifted like any other log.
    return _BETWEEN_OBJECTS.sub(b'},\n{"', text)
