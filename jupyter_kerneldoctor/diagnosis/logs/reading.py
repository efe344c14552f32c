"""Turns any saved or pasted log into the lines that the programs wrote, oldest first."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, islice, pairwise

from .entry import Entry
from .json_text import read_json, unescape_lines
from .lives import RESTARTED, RESTARTING
from .stamps import gap, parse_stamp
from .tables import read_rows, unescape_html

_FLOOD = 50_000
_MOST_REPEATS = 120  # of one line in a row: more than faulthandler prints of a runaway recursion

_CLOCK = r"\d{1,2}:\d\d:\d\d(?:[.,]\d{1,9})?"
_DATE = r"\d{4}-\d\d-\d\d"
_QUOTATION = re.compile(r"(?:> |>(?!>)){1,4}|```\w{0,20}$")
# What docker, Kubernetes, CI, journald and syslog put before each line. dmesg's "kernel:" stays.
_COLLECTOR = re.compile(
    r"(?:[a-z][\w.-]{0,60}[_-]\d{1,3} {1,40}\| ?|\[pod/\S{1,200}\] )?"
    rf"(?:(?P<time>{_DATE}T{_CLOCK}(?:Z|[+-]\d\d:?\d\d)|[A-Z][a-z]{{2}} [ \d]\d {_CLOCK})[ \t]"
    r"(?:std(?:out|err) [FP] |\S{1,64} [^\s\[:]{1,64}\[\d{1,8}\]: )?)?"
)
_SERVER = rf"\[[DIWEC] (?P<time>(?:{_DATE} |\d{{6}} )?{_CLOCK}) [\w .:-]{{1,80}}\]"
_SERVER_LINE = re.compile(_SERVER)
_VSCODE_LEVEL = r"(?i:info|warn|warning|error|debug|verbose|trace)"
_VSCODE_LINE = re.compile(
    rf"(?:(?P<time>(?:{_DATE} )?{_CLOCK}) \[{_VSCODE_LEVEL}\]|"
    rf"{_VSCODE_LEVEL} (?P<old_time>(?:{_DATE} )?\d{{1,2}}:\d\d?:\d\d?(?:\.\d{{1,3}})?):) "
)
# A dying process does not finish its line, and VS Code quotes stderr after words of its own.
_BREAK_BEFORE = re.compile(rf"(?<=[^\n])(?={_SERVER})")
_BREAK_AFTER = re.compile(
    r"(\d(?:it/s|s/it|[kMG]?B/s)\]|\?it/s\]|ExitCode: \w{1,12}, Reason:|"
    r"StdErr from Kernel Process|The kernel died\. Error:(?: \.\.\.)?|kernel \(\d{1,8}\) stderr:) ?"
)
_ESCAPE_SEQUENCE = re.compile(
    r"(?:\x1b|\ufffd|␛|\^\[|#033)\[[0-9;?]{0,32}[A-Za-z]|\[[0-9;]{1,12}m(?!\w*\])"
)
# Spyder and web pages swap in look-alikes to control wrapping.
_LOOK_ALIKES = {0x2011: "-", 0xA0: " ", 0x202F: " ", 0x200B: None, 0xFEFF: None, 0x2028: "\n"}
_MARKDOWN_ESCAPE = re.compile(r"\\([_.()\[\]*#+!`-])")
_BARE_PUNCTUATION = re.compile(r"(?<!\\)[_(\[]|\\[A-Za-z]")


def read_lines(data: bytes) -> list[Entry]:
    decoded = (line.decode(errors="replace") for line in _raw_lines(data))
    lines = [_unquoted(line.translate(_LOOK_ALIKES)) for line in decoded]
    entries = [
        _unwrapped(Entry(item) if isinstance(item, str) else item)
        for item in read_json(read_rows(lines))
    ]
    groups = [group for entry in entries if (group := list(_lines_of(entry)))]
    if _is_newest_first([group[0] for group in groups]):
        groups.reverse()
    ordered = [line for group in groups for line in group]
    if all(line.is_row and line.stamp and isinstance(line.stamp.day, int) for line in ordered):
        # People paste pieces of a table in any order.
        ordered.sort(key=lambda line: line.stamp or ())
    return ordered


def _raw_lines(data: bytes) -> Iterator[bytes]:
    # Each line costs time, so in a flood of them those too short to say anything are dropped.
    shortest = 5 if data.count(b"\n") > _FLOOD else 1
    for _, same in groupby(line for line in data.split(b"\n") if len(line.strip()) >= shortest):
        yield from islice(same, _MOST_REPEATS)


def _unquoted(line: str) -> str:
    return line[match.end() :] if (match := _QUOTATION.match(line)) else line


def _unwrapped(entry: Entry) -> Entry:
    if (match := _COLLECTOR.match(entry.text)) and match.end():
        stamp = entry.stamp or parse_stamp(match["time"] or "")
        return Entry(entry.text[match.end() :], stamp, entry.is_row)
    return entry


def _lines_of(entry: Entry) -> Iterator[Entry]:
    text = _ESCAPE_SEQUENCE.sub("", unescape_lines(entry.text))
    if "\\" in text and not _BARE_PUNCTUATION.search(text):
        text = _MARKDOWN_ESCAPE.sub(r"\1", text)
    if "&" in text:
        text = unescape_html(text)
    text = _BREAK_AFTER.sub("\\1\n", _BREAK_BEFORE.sub("\n", text))
    for line in text.splitlines():
        stamp = entry.stamp
        if not stamp and (own := _SERVER_LINE.match(line) or _VSCODE_LINE.match(line)):
            clock = own["time"] or re.sub(r"(?<=:)(\d)\b", r"0\1", own["old_time"])
            stamp = parse_stamp(clock)
        if line.strip():
            yield Entry(line.rstrip(), stamp, entry.is_row)


def _is_newest_first(entries: Sequence[Entry]) -> bool:
    stamps = [entry.stamp for entry in entries if entry.stamp]
    gaps = [gap(*pair) or 0 for pair in pairwise(stamps)]
    if votes := sum((seconds < 0) - (seconds > 0) for seconds in gaps):
        return votes > 0
    # The server says "restarting", then "restarted".
    for one, other in pairwise(entry.text for entry in entries):
        votes += bool(RESTARTED.search(one) and RESTARTING.search(other))
        votes -= bool(RESTARTING.search(one) and RESTARTED.search(other))
    return votes > 0 if votes else any(entry.is_row for entry in entries)
