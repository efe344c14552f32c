"""Reads the text inside JSON and escaped strings.

This reads tokens rather than documents: a pasted or sifted log is cut anywhere, and a kernel's
plain stderr may stand between a server's JSON lines.
"""

import json
import re
from collections.abc import Iterable, Iterator

from .entry import Entry
from .stamps import Stamp, parse_stamp

_STRING = r'"([^"\\]*(?:\\.[^"\\]*)*)'
_TOKEN = re.compile(rf'{_STRING}(?:"(\s*:)?)?|([{{}}])|(-?\d[\d.]*)')
_JSON_LINE = re.compile(
    r'\s*(?:(?:\[\s*)?\{\s*"[^"]{0,80}"\s*:|\[\s*"|"[\w@./+-]{1,80}"\s*:\s*["\[{\dtfn-])'
    rf'|\s*{_STRING}",?\s*$|[\s\[\]{{}},]+$'
)
_MESSAGE_KEYS = {"", "message", "msg", "log", "text", "textpayload", "line", "stderr", "reason"}
_TIME_KEYS = {"time", "timestamp", "@timestamp", "ts", "asctime", "date", "__realtime_timestamp"}
_EXIT_KEYS = {"exit", "exitcode", "exit_code"}
_CODE_KEYS = {"source"}  # a notebook's cells: what they say was not printed

_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[nrt\"'\\/])")
_LETTERS = {"n": "\n", "r": "\n", "t": "\t"}
_SINGLE_BACKSLASH_PATH = re.compile(r"(?<![A-Za-z])[A-Za-z]:\\[^\\n]|\\[^\\nrtux\"'/b]")


def read_json(items: Iterable[Entry | str]) -> Iterator[Entry | str]:
    """JSON records become entries, and anything else is passed on as it is."""
    record = _Record()
    for item in items:
        if isinstance(item, str) and _JSON_LINE.match(item):
            yield from record.read(item)
        else:
            yield from record.close()
            yield item
    yield from record.close()


class _Record:
    def __init__(self) -> None:
        self._texts: list[str] = []
        self._stamp: Stamp | None = None
        self._key = ""
        self._depth = 0

    def read(self, line: str) -> Iterator[Entry]:
        for token in _TOKEN.finditer(line):
            string, colon, brace, number = token.groups()
            if colon:
                self._key = string.lower()
            elif brace:
                self._depth = max(self._depth + (1 if brace == "{" else -1), 0)
                self._key = ""
                if brace == "}" and (self._depth == 0 or (self._stamp and self._texts)):
                    yield from self.close()
            else:
                self._add(number or _decode(string), is_string=not number)
                if not self._key and self._depth == 0:
                    yield from self.close()

    def _add(self, value: str, is_string: bool) -> None:
        if self._key in _TIME_KEYS:
            self._stamp = parse_stamp(value[:64])
        elif self._key in _EXIT_KEYS:
            self._texts.append(f"exit code {value}")
        elif self._key not in _CODE_KEYS and (
            " " in value or (is_string and self._key in _MESSAGE_KEYS)
        ):
            self._texts.append(value)

    def close(self) -> Iterator[Entry]:
        if self._texts:
            yield Entry("\n".join(self._texts), self._stamp)
        self._texts, self._stamp = [], None


def _decode(string: str) -> str:
    try:
        return str(json.loads(f'"{string}"', strict=False))
    except ValueError:
        return _unescape(string)


def unescape_lines(text: str) -> str:
    r"""Undo \n in a printed string. A Windows path such as C:\new\numpy is left alone."""
    if "\\n" not in text or _SINGLE_BACKSLASH_PATH.search(text):
        return text
    return _unescape(text)


def _unescape(text: str) -> str:
    def character(match: re.Match[str]) -> str:
        code = match[1]
        return chr(int(code[1:], 16)) if len(code) > 1 else _LETTERS.get(code, code)

    return _ESCAPE.sub(character, text)
