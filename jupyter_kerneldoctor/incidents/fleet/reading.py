"""Finds our records in a log. Whatever wraps them only ever escapes their quotes."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import IO

from ...diagnosis.logs.decoding import read_text
from ...probe.mark import MARK, MARK_AS_NUMBERS
from ...serial import from_json
from ..store.incidents import parse_time
from .record import VERSION, Record

_LONGEST_RECORD = 32 * 1024
_MARKS = re.compile(f"{MARK}|{MARK_AS_NUMBERS}".encode())
_QUOTE = re.compile(rb'(?:\\*")+')
_REST = re.compile(rb"[^{}\r\n]*\}")
_NUMBERS = re.compile(rb"(?:,\d{1,3})*")


def records_in(stream: IO[bytes]) -> Iterator[Record | None]:
    """Yield each record, or None for one that is cut, damaged or of a later version."""
    rest = b""
    for piece in read_text(stream):
        text = rest + piece.encode()
        end = max(len(text) - _LONGEST_RECORD, 0)
        yield from _records(text, end)
        rest = text[end:]
    yield from _records(rest, len(rest))


def _records(text: bytes, end: int) -> Iterator[Record | None]:
    for mark in _MARKS.finditer(text):
        if mark.start() < end:
            after = text[mark.end() : mark.end() + _LONGEST_RECORD]
            if mark[0] != MARK.encode() and (numbers := _NUMBERS.match(after)):
                after = bytes(int(each) % 256 for each in numbers[0].split(b",")[1:])
            yield _record(after)


def _record(after: bytes) -> Record | None:
    """The quote that closes the mark shows how all of them are written."""
    with contextlib.suppress(ValueError, OverflowError):
        if (quote := _QUOTE.match(after)) and (rest := _REST.match(after)):
            body = re.sub(rb"\\+u", rb"\\u", rest[0].replace(quote[0], b'"')).replace(b"\\/", b"/")
            fields = json.loads(b'{"' + MARK.encode() + body)
            if fields[MARK] == VERSION:
                record = from_json(Record, fields)
                parse_time(record.time).astimezone()
                return record
    return None
