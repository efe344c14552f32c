"""Puts placeholders in place of the strings, comments and magics' arguments of one incident."""

import re
from collections.abc import Iterable, Iterator

from ...diagnosis.parsing.commands import arguments_in
from ...diagnosis.parsing.credentials import credentials_in
from ...diagnosis.parsing.masking import Mask, masked
from .inside.shell import INSTALLS
from .literals import NotPython, Span, literals

COMMENT = "[comment]"

# A part of a string that a program may print alone, as in SQL, JSON or `user:password`.
_PART = re.compile(r"""(?<=(["']))[^"'\n]+(?=\1)|(?<=\w:)[^\s:/\\]+$|(?<= -p)\S+""")


class Placeholders:
    """`marks` has the placeholder for each text of the sources, which output may repeat.

    `credentials` are those that a pattern finds inside these texts."""

    def __init__(self, sources: Iterable[str], is_python: bool) -> None:
        self.marks: dict[str, str] = {}
        self.credentials: list[str] = []
        self._numbers: dict[str, int] = {}
        self._spans: dict[str, list[Span] | None] = {}
        for source in dict.fromkeys(sources):
            try:
                self._spans[source] = literals(source) if is_python else None
            except NotPython:
                self._spans[source] = None
            self._learn(source)

    def in_source(self, source: str) -> str | None:
        """Return one of the sources with its placeholders, or None if it cannot be read."""
        spans = self._spans[source]
        return None if spans is None else masked(source, self._masks(spans), keep_lines=True)

    def on_line(self, source: str, line: int | None) -> dict[str, str]:
        """Return the marks for the texts of one line as they were typed, with their quotes."""
        lines, marks = source.split("\n"), {}
        first = sum(len(each) + 1 for each in lines[: (line or 1) - 1])
        last = sum(len(each) + 1 for each in lines[:line])
        for start, end, mark in self._masks(self._spans[source] or []):
            if start < last and end >= first:
                before, after = source[start - 1], source[end : end + 1].strip()
                marks[before + source[start:end] + after] = before + mark + after
        return marks

    def _masks(self, spans: list[Span]) -> Iterator[Mask]:
        for span in spans:
            if span.kind == "comment":
                yield Mask(span.start, span.end, f" {COMMENT}")
            elif span.kind != "inner" and span.value:
                yield Mask(span.start, span.end, self._placeholder(span.value))

    def _placeholder(self, value: str) -> str:
        return f"[string {self._numbers.setdefault(value, len(self._numbers) + 1)}]"

    def _learn(self, source: str) -> None:
        spans, mark = self._spans[source], ""
        self.credentials += credentials_in(source, is_code=True)
        for span in [Span("body", 0, len(source), source)] if spans is None else spans:
            if not span.value:
                continue
            self.credentials += credentials_in(span.value)
            if span.kind == "comment":
                self.marks[f"#{span.value}"] = f"# {COMMENT}"
                continue
            if span.kind != "inner":
                mark = self.marks[span.value] = self._placeholder(span.value)
            parts = [span.value, source[span.start : span.end]]
            parts += (each[0] for each in _PART.finditer(span.value))
            # The arguments of an install are packages, which a report must be able to name.
            if span.kind == "arguments" and not INSTALLS.search(_line_of(span, source)[:1000]):
                parts += arguments_in(span.value)
            for part in filter(None, parts):
                self.marks.setdefault(part, mark)


def _line_of(span: Span, source: str) -> str:
    return source[source.rfind("\n", 0, span.start) + 1 : span.end]
