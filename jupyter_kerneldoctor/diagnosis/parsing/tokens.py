"""Reads the syntax that Python, R and their like share: names, strings, comments and brackets.

A cell may hold magics, be cut short or not parse at all, so this accepts any text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

MAX_DEPTH = 24  # deeper brackets are read as operators, which bounds every walk of the tree

_TOKEN = re.compile(
    r"(?P<comment>#[^\n]*)"
    # An apostrophe within a word opens no string.
    r"""|[rbfuRBFU]{0,2}(?P<quote>\"\"\"|'''|["“\u2018]|(?<!\w)'|(?<=\b[rbfuRBFU])'"""
    r"""|(?<=\b[rbfRBF]{2})')"""
    r"|(?P<name>[^\W\d]\w*)|(?P<number>\d[\w.]*)|\\\n"
    r"|(?P<operator><<?-|->|[=!:+<>]=|=>|::|%\|\|%|%>%|\|>|\|\||\?\?|[^\s\\]|\n)"
)
_STRING_BODY = {
    '"""': re.compile(r'(?s)((?:[^"\\]|\\.|"(?!""))*)(?:""")?'),
    "'''": re.compile(r"(?s)((?:[^'\\]|\\.|'(?!''))*)(?:''')?"),
    '"': re.compile(r'(?s)((?:[^"\\\n]|\\.)*)"?'),
    "'": re.compile(r"(?s)((?:[^'\\\n]|\\.)*)'?"),
    "“": re.compile(r'([^”"\n]*)[”"]?'),
    "\u2018": re.compile(r"([^\u2019'\n]*)[\u2019']?"),
}
_OPENERS = {")": "(", "]": "[", "}": "{"}
_CONTINUING = ("=", "<-", "+")


@dataclass(slots=True)
class Node:
    """`kind` is name, number, string, comment, an operator, or the bracket that holds `children`.

    The text and span of a string or comment are those of its contents."""

    kind: str
    text: str
    start: int
    end: int
    children: list["Node"] = field(default_factory=list)


def tokenize(text: str) -> Iterator[Node]:
    position = 0
    while match := _TOKEN.search(text, position):
        position = match.end()
        if match["quote"]:
            body = _STRING_BODY[match["quote"]].match(text, position)
            assert body  # each pattern matches the empty text
            position = body.end()
            yield Node("string", body[1], *body.span(1))
        elif match["comment"]:
            yield Node("comment", match[0][1:], match.start() + 1, position)
        elif match.lastgroup:
            yield Node(match["operator"] or match.lastgroup, match[0], *match.span())


def nest(tokens: list[Node]) -> list[Node]:
    """Put tokens inside their brackets, and keep only the line ends that end a statement."""
    closed = _closed_brackets(tokens)
    stack = [Node("", "", -1, -1)]
    previous = "\n"
    for token in tokens:
        if token.kind == "comment":
            continue
        if token.kind == "\n":
            if previous in _CONTINUING or (
                len(stack) > 1 and previous in (",", ":", "(", "[", "{")
            ):
                continue
            # A bracket that is never closed must not swallow the rest of the text.
            while len(stack) > 1 and stack[-1].start not in closed:
                stack.pop()
            if stack[-1].kind in ("(", "["):
                continue
        previous = token.kind
        if token.kind in _OPENERS:
            if stack[-1].kind == _OPENERS[token.kind]:
                stack.pop()
            continue
        stack[-1].children.append(token)
        if token.kind in ("(", "[", "{") and len(stack) <= MAX_DEPTH:
            stack.append(token)
    return stack[0].children


def _closed_brackets(tokens: list[Node]) -> set[int]:
    closed = set()
    unclosed: list[Node] = []
    for token in tokens:
        if token.kind in ("(", "[", "{"):
            unclosed.append(token)
        elif unclosed and unclosed[-1].kind == _OPENERS.get(token.kind):
            closed.add(unclosed.pop().start)
    return closed
