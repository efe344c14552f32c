"""Searches the evidence's text for a few hundred signatures in linear time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..model import Clue, Evidence
from .parsing.terminal_text import printable, without_raw_bytes
from .patterns import Match, Pattern, fold

MAX_TEXT = 512 * 1024  # characters of each source, counted from its end
REACH = 500  # how far a signature extends to either side of its keyword
MAX_CLUE = 400

_LETTERS = bytes(byte if 97 <= byte <= 122 else 32 for byte in range(256))


@dataclass(frozen=True, slots=True)
class Hit:
    """`line` orders hits, and is equal for two on one line."""

    clue: Clue
    line: int
    length: int
    values: dict[str, str]


class Transcript:
    def __init__(self, evidence: Evidence, noise: Sequence[Pattern]) -> None:
        self._noise = noise
        self._starts: list[tuple[int, str]] = []
        self.text = ""
        for source in ("stdout", "stderr", "log", "exception"):
            if text := getattr(evidence, source):
                self._starts.append((len(self.text), source))
                self.text += printable(without_raw_bytes(text[-MAX_TEXT:])) + "\n"
        self._folded = fold(self.text)
        # Output repeats itself, so its distinct words rule most keywords out far more quickly.
        self._words = b" ".join(set(self._folded.translate(_LETTERS).split()))

    def find(self, patterns: Iterable[Pattern], in_noise: bool = False) -> Hit | None:
        """Return the latest line that one of the patterns matches, with the longest match on it."""
        hits = [
            hit
            for pattern in patterns
            for keyword, word in pattern.keywords.items()
            if word in self._words and (hit := self._find(pattern, keyword, in_noise))
        ]
        return max(hits, key=lambda hit: (hit.line, hit.length), default=None)

    def last_words(self) -> Clue | None:
        """Return the last line of stderr that says something and is not known noise."""
        end = len(self.text)
        for start, source in reversed(self._starts):
            if source == "stderr":
                for line in self.text[start:end].splitlines()[:-200:-1]:
                    line = line[-MAX_CLUE:].strip()
                    if any(map(str.isalpha, line)) and not any(self._noise_in(line)):
                        return Clue(source, line)
            end = start
        return None

    def _find(self, pattern: Pattern, keyword: bytes, in_noise: bool) -> Hit | None:
        text, size, limit = self.text, len(keyword), len(self.text)
        tried = set()
        while (at := self._folded.rfind(keyword, 0, limit)) >= 0:
            floor, ceiling = max(at - REACH, 0), at + size + REACH
            start = max(text.rfind("\n", floor, at) + 1, floor)
            end = text.find("\n", at, ceiling)
            end = ceiling if end < 0 else end
            # On a long line, step back half a window, so that no match falls between two.
            limit = start if start > floor or start == 0 else at - REACH // 2
            if (window := text[start:end]) in tried:
                continue
            tried.add(window)
            match = pattern.search(text, start, end)
            if match := match if in_noise else self._outside_noise(pattern, match, start, end):
                return self._hit(match, start, end)
        return None

    def _outside_noise(
        self, pattern: Pattern, match: Match | None, start: int, end: int
    ) -> Match | None:
        if match is None:
            return None
        spans = self._noise_in(self.text[start:end])
        for noise in sorted(spans, key=lambda span: span.start):
            # Fatal text may be glued to noise, so only the noisy span is skipped.
            if match and match.start < start + noise.end and start + noise.start < match.end:
                match = pattern.search(self.text, start + noise.end, end)
        return match

    def _noise_in(self, line: str) -> Iterator[Match]:
        folded = fold(line)
        for pattern in self._noise:
            if any(keyword in folded for keyword in pattern.keywords):
                at = 0
                while span := pattern.search(line, at, len(line)):
                    yield span
                    at = span.end

    def _hit(self, match: Match, start: int, end: int) -> Hit:
        source = next(name for at, name in reversed(self._starts) if at <= start)
        first = max(start, min(match.start - 100, end - MAX_CLUE))
        last = min(end, first + MAX_CLUE)
        shown = "…" * (first > start) + self.text[first:last].strip() + "…" * (last < end)
        return Hit(Clue(source, shown), start, match.end - match.start, match.values)
