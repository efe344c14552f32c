"""Cuts a long log down to the parts that can matter, in one pass and bounded memory.

Both ends are kept whole, since either may be the newest. From the middle come the surroundings
of the first and last deaths, and of each different line that holds a keyword. No step here runs
Python code for each line, so the time does not depend on the log's shape.
"""

from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import islice

from .keywords import SHAPE, KeywordIndex
from .lives import LANDMARKS

_LANDMARKS_KEPT = 60  # of each wording, at each end
_LINES_PER_KEYWORD = 8  # at each end
_KEYWORDS_PER_BLOCK = 12  # the rarest so far, or more while they are new
_AROUND_LANDMARK = 1024
_AROUND_KEYWORD = 512
_LONGEST_LINE = 2048

_Excerpt = tuple[int, bytes]  # where it starts, and its text


def sift(blocks: Iterable[bytes], keywords: Collection[str], ends: int, middle: int) -> bytes:
    """Keep `ends` bytes at each end, to the next whole block, and up to `middle` for keywords."""
    head = bytearray()
    tail: deque[bytes] = deque()
    held = 0
    sieve = _Sieve(keywords)
    for block in blocks:
        if len(head) < ends:
            head += block
            continue
        tail.append(block)
        held += len(block)
        while held - len(tail[0]) >= ends:
            held -= len(tail[0])
            sieve.add(tail.popleft())
    return b"".join([head, *sieve.kept(middle), *tail])


class _Sieve:
    def __init__(self, keywords: Collection[str]) -> None:
        self._keywords = keywords
        self._offset = 0
        self._blocks_with: Counter[bytes] = Counter()
        self._lines: dict[bytes, dict[bytes, tuple[_Excerpt, _Excerpt]]] = {}
        self._first: dict[bytes, list[_Excerpt]] = {word.encode(): [] for word in LANDMARKS}
        self._last: dict[bytes, deque[_Excerpt]] = {
            word: deque(maxlen=_LANDMARKS_KEPT) for word in self._first
        }

    @cached_property
    def _index(self) -> KeywordIndex:
        return KeywordIndex(self._keywords)

    def add(self, block: bytes) -> None:
        shape = block.translate(SHAPE)
        different = b"\n".join(dict.fromkeys(shape.split(b"\n")))
        for word in self._first:
            if word in different:
                self._add_landmarks(word, block, shape)
        candidates = sorted(self._index.candidates(different), key=self._blocks_with.__getitem__)
        for rank, keyword in enumerate(filter(different.__contains__, candidates)):
            if rank >= _KEYWORDS_PER_BLOCK and self._blocks_with[keyword] > 2:
                break
            self._blocks_with[keyword] += 1
            self._add_lines(keyword, block, shape, different)
        self._offset += len(block)

    def _add_landmarks(self, word: bytes, block: bytes, shape: bytes) -> None:
        first, last = self._first[word], self._last[word]
        # Excerpts that would overlap add nothing, and stepping over them bounds the work.
        for at in _places(word, shape, _AROUND_LANDMARK):
            excerpt = self._excerpt(block, at, _AROUND_LANDMARK)
            (first if len(first) < _LANDMARKS_KEPT else last).append(excerpt)

    def _add_lines(self, keyword: bytes, block: bytes, shape: bytes, different: bytes) -> None:
        lines = self._lines.setdefault(keyword, {})
        room = 2 * _LINES_PER_KEYWORD - len(lines)
        # A keyword that has filled its room is a common word, and gets one line from each block.
        places = islice(_places(keyword, different, 1), max(room - 1, 0))
        for at in [*places, different.rfind(keyword)]:
            start, end = _span(different, at, 0)
            line, inside = different[start:end], at - start
            latest = self._excerpt(block, shape.rfind(line) + inside, _AROUND_KEYWORD)
            if line in lines:
                lines[line] = (lines[line][0], latest)
                continue
            if len(lines) == 2 * _LINES_PER_KEYWORD:
                del lines[next(islice(lines, _LINES_PER_KEYWORD, None))]
            lines[line] = (self._excerpt(block, shape.find(line) + inside, _AROUND_KEYWORD), latest)

    def _excerpt(self, block: bytes, at: int, reach: int) -> _Excerpt:
        start, end = _span(block, at, reach)
        return self._offset + start, block[start:end]

    def kept(self, room: int) -> Iterator[bytes]:
        excerpts = {
            item for found in (*self._first.values(), *self._last.values()) for item in found
        }
        # The rarest keywords say the most, so they get the room first.
        for lines in sorted(self._lines.values(), key=len):
            for excerpt in (item for pair in lines.values() for item in pair):
                if excerpt not in excerpts and len(excerpt[1]) <= room:
                    excerpts.add(excerpt)
                    room -= len(excerpt[1])
        reached = 0
        for start, text in sorted(excerpts):
            yield b"\n" + text if start > reached else text[reached - start :]
            reached = max(reached, start + len(text))
        if excerpts:
            yield b"\n"


def _places(word: bytes, text: bytes, step: int) -> Iterator[int]:
    at = text.find(word)
    while at >= 0:
        yield at
        at = text.find(word, at + step)


def _span(text: bytes, at: int, reach: int) -> tuple[int, int]:
    """Locate the whole lines within `reach` of `at`, or a piece of a line that is too long."""
    left, right = max(at - reach, 0), min(at + reach, len(text))
    earliest, latest = max(left - _LONGEST_LINE, 0), min(right + _LONGEST_LINE, len(text))
    start, end = text.rfind(b"\n", earliest, left), text.find(b"\n", right, latest)
    return (start + 1 if start >= 0 else earliest), (end if end >= 0 else latest)
