"""A signature is a regular expression over one line, with a literal keyword and no slow paths."""

import re
from dataclasses import dataclass

from .regex_syntax import PatternError, check_speed, split

MAX_LENGTH = 400
MIN_KEYWORD = 4

# `{library}` in a signature captures text of that shape under that name.
SHAPES = {
    "detail": r"\S[^\n]{0,400}",
    "file": r"(?:[A-Za-z]:)?[^\n'\"():]{1,240}",
    "found": r"\w[\w.]{0,20}\b",
    "library": r"(?<![\w.+-])\w[\w.+-]{0,80}(?<!\.)",
    "module": r"[A-Za-z_][\w.]{0,80}\b",
    "number": r"\d{1,20}",
    "size": r"\d[\d.]{0,20} ?(?:[KMGTPE]i?B?|bytes|B)?\b",
    "symbol": r"[A-Za-z_][\w.@:]{0,120}\b",
    "wanted": r"\w[\w.]{0,20}\b",
}

_CASE_SENSITIVE = "(?-i)"
_SHAPE = re.compile(r"(?<!\\)\{([a-z_]+)\}")
_NAMED = re.compile(r"\(\?P<(\w+)>")
_WORD = re.compile(rb"[a-z]+")


@dataclass(frozen=True, slots=True)
class Match:
    start: int
    end: int
    values: dict[str, str]


class Pattern:
    """`.*` splits a pattern into pieces that are searched in turn, so a gap never backtracks."""

    __slots__ = ("_compiled", "_pieces", "keywords", "literals", "source")

    def __init__(self, source: str) -> None:
        self.source = source
        self._pieces, self.literals = split(source.removeprefix(_CASE_SENSITIVE))
        self._compiled: list[re.Pattern[str]] | None = None
        if any(len(literal) < MIN_KEYWORD for literal in self.literals):
            raise PatternError(
                f"needs a run of {MIN_KEYWORD} plain characters that every match has"
            )
        # Every match contains one of these. Each is paired with its longest word.
        self.keywords: dict[bytes, bytes] = {
            keyword: max(_WORD.findall(keyword), key=len, default=b"")
            for keyword in map(fold, self.literals)
        }

    def names(self) -> set[str]:
        return {*_SHAPE.findall(self.source), *_NAMED.findall(self.source)}

    def search(self, text: str, start: int, end: int) -> Match | None:
        values: dict[str, str] = {}
        first = None
        for piece in self._compile():
            found = piece.search(text, start, end)
            if found is None:
                return None
            first = found.start() if first is None else first
            start = found.end()
            values.update({name: value for name, value in found.groupdict().items() if value})
        return Match(first or 0, start, values)

    def check(self) -> None:
        """Raise PatternError for a pattern that is wrong or could be slow."""
        if len(self.source) > MAX_LENGTH:
            raise PatternError(f"is longer than {MAX_LENGTH} characters")
        for name in _SHAPE.findall(self.source):
            if name not in SHAPES:
                raise PatternError(f"has {{{name}}}, which is not one of {', '.join(SHAPES)}")
        try:
            self._compile()
        except (re.error, OverflowError, RecursionError) as error:
            raise PatternError(f"is not a regular expression: {error}") from None
        for piece in self._pieces:
            check_speed(piece)

    def _compile(self) -> list[re.Pattern[str]]:
        if self._compiled is None:
            flags = re.MULTILINE | re.ASCII
            if not self.source.startswith(_CASE_SENSITIVE):
                flags |= re.IGNORECASE
            self._compiled = [
                re.compile(_SHAPE.sub(lambda m: f"(?P<{m[1]}>{SHAPES[m[1]]})", piece), flags)
                for piece in self._pieces
            ]
        return self._compiled


def fold(text: str) -> bytes:
    """Return the text in lower case with one byte a character, so that offsets carry over."""
    return text.encode("ascii", "replace").lower()
