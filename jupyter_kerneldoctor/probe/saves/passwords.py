"""This module recognises values that hold something which was typed at `getpass`."""

from __future__ import annotations

import re
from typing import Any, Iterable
from urllib.parse import quote, quote_plus

# A shorter one would be found by chance in most texts, or in most large arrays.
_SHORTEST_IN_TEXT, _SHORTEST_IN_BUFFER = 4, 6


class Passwords:
    def __init__(self, typed: Iterable[str]) -> None:
        stripped = {each.strip() for each in typed}
        texts = {form for each in stripped for form in (each, *_in_urls(each)) if form}
        self._whole = {*texts, *(each.encode(errors="replace") for each in texts)}
        self._in_text = [each for each in texts if len(each) >= _SHORTEST_IN_TEXT]
        self._in_bytes = [
            re.compile(re.escape(each.encode(encoding, "replace")))
            for each in texts
            for encoding in ("utf-8", "utf-32-le")  # The second is numpy's.
            if len(each) >= _SHORTEST_IN_BUFFER
        ]

    def __bool__(self) -> bool:
        return bool(self._whole)

    def are_in(self, value: Any) -> bool:
        """`value` is a string, or a buffer of bytes."""
        if type(value) in (str, bytes) and value in self._whole:
            return True
        if type(value) is str:
            return any(each in value for each in self._in_text)
        return any(each.search(value) for each in self._in_bytes)


def _in_urls(text: str) -> tuple[str, str]:
    return quote(text, "", errors="replace"), quote_plus(text, errors="replace")
