"""A file or a string as bounded blocks of plain lines, whatever its encoding and line endings."""

import codecs
import io
import math
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO

import charset_normalizer

from ...units import size
from .errors import LogError

MAX_BYTES = 100 * 2**20
BLOCK = 64 * 1024
_OVERLAP = 256  # where a block ends inside a line, so that the cut hides no keyword

_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "utf_16_le", "utf_16_be"]
_WHOLE_CHARACTERS = re.compile(rb"(?:....)*(?<![\x80-\xff])", re.DOTALL)
_LINE_END = re.compile(r"(?<!\0)[\r\n](?!\0)")
_UNPACK = "a compressed file. Unpack it first"
_FORMATS = {
    b"\x1f\x8b": _UNPACK,
    b"\xfd7zXZ": _UNPACK,
    b"BZh91AY": _UNPACK,
    b"\x28\xb5\x2f\xfd": _UNPACK,
    b"PK\x03\x04": "a zip archive or an Office file. Unpack it, or save it as text",
    b"\x89PNG": "a picture. Copy the log's text instead",
    b"\xff\xd8\xff": "a picture. Copy the log's text instead",
    b"%PDF-": "a PDF. Copy the log's text instead",
    b"\x7fELF": "a program or a core dump. Give the Jupyter server's output instead",
}
_NEVER_IN_TEXT = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])
_ESCAPE_SEQUENCE = re.compile(
    rb"\x1b(?:\[[0-?]{0,32}[ -/]?[@-~]|\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\)|[()][A-B0-2]|[=>78])"
)
_BETWEEN_OBJECTS = re.compile(rb'\}, ?\{"')


def stream_blocks(stream: IO[bytes]) -> Iterator[bytes]:
    if stream.seekable():
        start = stream.tell()
        length = stream.seek(0, io.SEEK_END) - start
        stream.seek(start)
        _check_size(length)
    return _blocks(_as_utf8(_read(stream)))


def utf8_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    """Of any length, with nothing taken out."""
    return _as_utf8(iter(lambda: stream.read(BLOCK), b""))


def text_blocks(text: str) -> Iterator[bytes]:
    _check_size(len(text))
    pieces = (text[at : at + BLOCK] for at in range(0, len(text), BLOCK))
    return _blocks(piece.encode(errors="replace") for piece in pieces)


def _read(stream: IO[bytes]) -> Iterator[bytes]:
    total, chunk = 0, b""
    while piece := stream.read(BLOCK - len(chunk)):
        total += len(piece)
        _check_size(total)
        chunk += piece
        if len(chunk) == BLOCK:
            yield chunk
            chunk = b""
    yield chunk


def _check_size(length: int) -> None:
    if length > MAX_BYTES:
        raise LogError(
            f"The log is larger than the limit of {size(MAX_BYTES)}. "
            "Give the part around the death, for example with `tail -c 50000000`."
        )


def _blocks(chunks: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in _unless_binary(chunks):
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
    if b"\x1b" in text:
        text = _ESCAPE_SEQUENCE.sub(b"", text)
    # A carriage return overwrites a progress bar on the screen, but may be all that ends a line.
    text = text.translate(None, b"\0\a\b").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # One record to a line, so that a JSON array can be sifted like any other log.
    return _BETWEEN_OBJECTS.sub(b'},\n{"', text)


def _as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(chunks, b"")
    for magic, what in _FORMATS.items():
        if first.startswith(magic):
            raise LogError(f"This is not a text log: it is {what}.")
    whole = len(first) == BLOCK and _WHOLE_CHARACTERS.match(first)
    readings = charset_normalizer.from_bytes(
        whole[0] if whole else first,
        cp_isolation=_ENCODINGS,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    encoding = min(readings, key=_preference).encoding if readings else "utf-8"
    texts = codecs.iterdecode(chain([first], chunks), encoding, "replace")
    return (text.encode() for text in texts)


def _preference(reading: charset_normalizer.CharsetMatch) -> tuple[int, int]:
    """The most lines. The library's own order is for prose, and a progress bar misleads it."""
    return -len(_LINE_END.findall(str(reading))), _ENCODINGS.index(reading.encoding)


def _unless_binary(chunks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(chunks, b"")
    # Rotated logs have runs of NUL, so those alone do not make a file binary.
    text = first.replace(b"\0", b"")
    strange = len(text) - len(text.translate(None, _NEVER_IN_TEXT))
    if strange > 1 + len(text) // 30 or (first and not text):
        raise LogError("This is not a text log: it holds binary data.")
    return chain([first], chunks)
