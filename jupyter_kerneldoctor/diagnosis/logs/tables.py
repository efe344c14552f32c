"""Reads Colab's runtime log and log viewers' exports, as CSV, tabs or Markdown."""

import csv
import html
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .entry import Entry
from .stamps import parse_stamp

_LEVEL = r"WARNING|INFO|ERROR|DEBUG|CRITICAL|FATAL|TRACE"
_TIME = r"[^|\t\"\[\]]{0,32}?\d:\d\d(?::\d\d)?[^|\t\"\[\]]{0,16}?"
_ROW = re.compile(
    rf' {{0,8}}\|? {{0,8}}"?(?P<time>{_TIME})"? {{0,32}}(?P<separator>[\t|,; ]) {{0,32}}'
    rf'"?(?:{_LEVEL})"? {{0,32}}(?:(?P=separator)|$)(?P<message>.*)'
)
_RULE = re.compile(r"[ |:-]*")
_MESSAGE_COLUMNS = {"message", "@message", "msg", "textpayload", "log", "line", "content", "text"}
_TIME_COLUMNS = {"timestamp", "@timestamp", "time", "date", "datetime", "ts"}
_MARKDOWN_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")
_LINES_IN_A_CELL = 400
_LONGEST_ROW = 100_000  # below the csv module's own limit for a field


class _Header(NamedTuple):
    separator: str
    width: int
    message: int
    time: int


def read_rows(lines: Sequence[str]) -> Iterator[Entry | str]:
    """Rows become entries, and any other line is passed on as it is."""
    header = None
    at = 0
    while at < len(lines):
        line = lines[at]
        at += 1
        if found := _header(line):
            header = found
        elif "|" in line and "--" in line and _RULE.fullmatch(line):
            continue
        else:
            row = _ROW.match(line) if not header or header[1:] == (3, 2, 0) else None
            separator = row["separator"] if row else header.separator if header else ""
            rest = _rest_of_cell(line, lines[at : at + _LINES_IN_A_CELL], separator)
            whole = "\n".join([line, *rest])
            entry = _colab_row(row, rest) if row else _headed_row(whole, header)
            at += len(rest) if entry else 0
            yield entry or line


def _header(line: str) -> _Header | None:
    if "time" not in line.lower() and "date" not in line.lower():
        return None
    for separator in "\t|;,":
        names = [name.strip(' "*').lower() for name in _cells(line, separator)]
        messages = [at for at, name in enumerate(names) if name in _MESSAGE_COLUMNS]
        times = [at for at, name in enumerate(names) if name in _TIME_COLUMNS]
        if messages and times:
            return _Header(separator, len(names), messages[0], times[0])
    return None


def _rest_of_cell(line: str, following: Sequence[str], separator: str) -> Sequence[str]:
    """Return the further lines of a quoted CSV cell that `line` leaves open."""
    if separator in (",", ";", "\t") and f'{separator}"' in line and line.count('"') % 2:
        for count, other in enumerate(following, 1):
            if _ROW.match(other):
                break
            if other.count('"') % 2:
                return following[:count]
    return ()


def _colab_row(row: re.Match[str], rest: Sequence[str]) -> Entry:
    message, separator = "\n".join([row["message"], *rest]), row["separator"]
    if separator == "|":
        message = _from_markdown(message.rstrip().removesuffix("|").removeprefix(" "))
    elif separator != " ":
        message = message.rstrip(f"{separator} ")
        if len(quoted := message.lstrip()) > 1 and quoted[0] == quoted[-1] == '"':
            message = quoted[1:-1].replace('""', '"')
    return Entry(message, parse_stamp(row["time"].strip()), True)


def _headed_row(line: str, header: _Header | None) -> Entry | None:
    if not header or len(cells := _cells(line, header.separator)) < header.width:
        return None
    if not (stamp := parse_stamp(cells[header.time].strip())):
        return None
    # A last column that is not quoted may hold the separator.
    is_last = header.message == header.width - 1
    message = header.separator.join(cells[header.message : None if is_last else header.message + 1])
    return Entry(_from_markdown(message) if header.separator == "|" else message, stamp, True)


def _cells(line: str, separator: str) -> list[str]:
    if separator not in line or len(line) > _LONGEST_ROW:
        return []
    if separator == "|":
        return re.split(r"(?<!\\)\|", line.strip().strip("|"))
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def _from_markdown(cell: str) -> str:
    text = re.sub(r"<br ?/?>", "\n", _MARKDOWN_ESCAPE.sub(r"\1", cell))
    return unescape_html(text)


def unescape_html(text: str) -> str:
    # Not html.unescape on the whole: it also takes "&copy" in a URL for an entity.
    return re.sub(
        r"&(?:#\d{1,6}|#x\w{1,5}|lt|gt|quot|amp|nbsp);", lambda m: html.unescape(m[0]), text
    )
