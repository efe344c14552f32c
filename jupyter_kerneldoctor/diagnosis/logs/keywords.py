"""Finds which of many keywords a block of text may hold, at a cost that does not grow with them.

A regular expression of all the keywords is ten times too slow. So the block is read as aligned
groups of four bytes. Wherever a keyword stands, it covers whole groups in one of four ways, and
it can be present only if the block has all the groups of one of them.
"""

import re
from collections.abc import Iterable

# A line's shape: lower case with every digit as 0, so that a flood of like lines counts as one.
SHAPE = bytes.maketrans(
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZ123456789", b"abcdefghijklmnopqrstuvwxyz000000000"
)
# What is given a backslash in Colab's Markdown, in other Markdown, and in JSON.
_ESCAPED = [re.compile(pattern) for pattern in (rb"[_.()\[\]*#]", rb"[_*]", rb'["\\]')]


class KeywordIndex:
    def __init__(self, keywords: Iterable[str]) -> None:
        shapes = {word.encode().translate(SHAPE) for word in keywords if word}
        shapes |= {pattern.sub(rb"\\\g<0>", word) for word in shapes for pattern in _ESCAPED}
        self._ways = [
            (word, frozenset(_groups(word[skip:]))) for word in sorted(shapes) for skip in range(4)
        ]
        self._groups = frozenset().union(*(groups for _, groups in self._ways))

    def candidates(self, shape: bytes) -> list[bytes]:
        """Return the shapes of all the keywords that are in `shape`, and of a few that are not."""
        present = self._groups.intersection(_groups(shape))
        return list(dict.fromkeys(word for word, groups in self._ways if groups <= present))


def _groups(text: bytes) -> Iterable[int]:
    return memoryview(text)[: len(text) // 4 * 4].cast("I")
