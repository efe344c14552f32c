"""Splits a cell into statements. It need not be whole, valid, or of this version of Python."""

import bisect
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from .magics import plain_python
from .tokens import Node, nest, tokenize


@dataclass(frozen=True)
class Statement:
    """A block's heading is a statement of its own. `words` are tokens; each string is just `"`."""

    lines: range
    indent: int
    words: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        """Return the statement's names, without attributes."""
        pairs = itertools.pairwise(("", *self.words))
        return [word for before, word in pairs if word.isidentifier() and before != "."]

    @property
    def calls(self) -> list[str]:
        """Return what the statement calls, and the attributes it reads, which can compute too."""
        triples = zip(("", *self.words), self.words, (*self.words[1:], ""), strict=False)
        return [
            w
            for before, w, after in triples
            if w.isidentifier() and (before == "." or after == "(")
        ]

    @property
    def defines(self) -> str | None:
        """Return the function or class that the statement begins."""
        words = self.words[self.words[0] == "async" :]
        return words[1] if words[:1] in (("def",), ("class",)) and words[1:] else None

    def binds(self) -> list[str]:
        """Return the names that are set, but not those whose items or attributes are set."""
        if self.defines:
            return [self.defines]
        words, depth, targets_end = self.words, 0, 0
        for at, word in enumerate(words):
            depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
            is_loop = word == "in" and "for" in words[:2] and not targets_end
            targets_end = at if depth == 0 and (word == "=" or is_loop) else targets_end
        triples = zip(("", *words), words, (*words[1:], ""), strict=False)
        return [name for name, _ in self.imports()] + [
            word
            for at, (before, word, after) in enumerate(triples)
            if before == "as"
            or (at < targets_end and before not in (".", "[") and after not in (".", "["))
        ]

    def imports(self) -> Iterator[tuple[str, str]]:
        """Return each name that the statement imports, with the top-level module behind it."""
        text = " ".join(word for word in self.words if word not in "()").replace(" . ", ".")
        if match := re.fullmatch(r"(?:from (\w+)\S* )?import (.+)", text):
            for item in match[2].split(" , "):
                first = item.partition(" ")[0].partition(".")[0]
                yield item.rpartition(" as ")[2].partition(".")[0], match[1] or first


def statements(source: str) -> list[Statement]:
    text = plain_python(source)
    starts = [0, *(match.end() for match in re.finditer("\n", text))]
    tokens = [token for token in tokenize(text) if token.kind != "comment"]
    ends = {node.start for node in nest(tokens) if node.kind in ("\n", ";")}
    found = []
    for is_end, group in itertools.groupby(tokens, lambda token: token.start in ends):
        if not is_end and (own := [token for token in group if token.kind != "\n"]):
            first, last = (bisect.bisect(starts, at) for at in (own[0].start, own[-1].end))
            indent = own[0].start - starts[first - 1]
            found.append(Statement(range(first, last + 1), indent, tuple(map(_word, own))))
    return found


def _word(token: Node) -> str:
    return '"' if token.kind == "string" else token.text


def block_of(heading: Statement, cell: list[Statement]) -> list[Statement]:
    """Return the heading, and all that is indented beneath it."""
    after = cell[cell.index(heading) + 1 :]
    return [heading, *itertools.takewhile(lambda each: each.indent > heading.indent, after)]
