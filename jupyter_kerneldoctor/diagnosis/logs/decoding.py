"""Turns a saved file into text."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO

from charset_normalizer import from_bytes

from .errors import LogError

CHUNK = 64 * 1024
# Linux, macOS, Notepad, PowerShell and cmd write these. Given a free choice, progress bars mislead.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_WHOLE_CHARACTERS = re.compile(rb"(?:....)*(?<![\x80-\xff])", re.DOTALL)
_NEVER_IN_TEXT = re.compile(r"[\x01-\x06\x0e-\x1a\x1c-\x1f]")


def read_text(stream: IO[bytes]) -> Iterator[str]:
    """Yield the text of a buffered stream of any length in pieces, or raise LogError."""
    first = stream.read(CHUNK)
    whole = len(first) == CHUNK and _WHOLE_CHARACTERS.match(first)
    match = from_bytes(whole[0] if whole else first, cp_isolation=_ENCODINGS).best()
    chunks = chain([first], iter(lambda: stream.read(CHUNK), b""))
    pieces = codecs.iterdecode(chunks, match.encoding if match else "utf_8", "replace")
    start = next(pieces, "")
    if len(_NEVER_IN_TEXT.findall(start)) > 1 + len(start) // 30:
        raise LogError(
            "This is not a text log: it holds binary data. "
            "Unpack a compressed file first, and copy the text out of a picture or a PDF."
        )
    yield start.removeprefix("\N{BYTE ORDER MARK}")
    yield from pieces
