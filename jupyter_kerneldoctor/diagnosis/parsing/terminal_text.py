"""Makes untrusted text safe to show in a terminal or a log."""

import re

_ANSI = re.compile(r"\x1b\[[0-9;?]{0,32}[A-Za-z]")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_RAW = r"[\x00-\x06\x0e-\x1a\x1c-\x1f\x7f\ufffd]"
_FROM_FIRST_TO_LAST_RAW = re.compile(rf"{_RAW}(?:[^\n]{{0,40}}?{_RAW})+")


def printable(text: str) -> str:
    """Escape whatever could move the cursor, retitle the window or reorder a line."""
    text = _ANSI.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def without_raw_bytes(text: str) -> str:
    """A damaged program can print its own memory, and that may hold the user's data."""
    return _FROM_FIRST_TO_LAST_RAW.sub(_left_out, _ANSI.sub("", text))


def _left_out(match: re.Match[str]) -> str:
    """Keep a few odd bytes, which are more likely the accents of another encoding."""
    count = len(re.findall(_RAW, match[0]))
    is_memory = count >= max(3, len(match[0]) / 8) or {"\0", "\ufffd"} <= set(match[0])
    return "[bytes that are not text]" if is_memory else match[0]


def one_line(text: str) -> str:
    return " ".join(printable(text).split())
