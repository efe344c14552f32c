"""Finds the strings, comments and arguments of magics in a cell.

The standard tokenizer would read the cell with the server's grammar. Before Python 3.12 it takes
the `b` in a newer kernel's `f"{a["b"]}"` for a name, and it knows no magics."""

import codecs
import keyword
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

_MOST_NESTED = 20  # f-strings inside one another

_STRING = r"""(?P<prefix>(?i:[rbuft]|r[bft]|[bft]r)?)(?P<quote>'''|\"\"\"|'|")"""
_TOKEN = re.compile(
    rf"{_STRING}|(?P<comment>#[^\n]*)|(?P<word>\w+)|(?P<space>[ \t\f]+|\\\n)"
    r"|(?P<operator>[-+*/%@&|^~<>=!:]=|[-+*/%@&|^~<>=:;,.()\[\]{}\n])"
)
_IN_FIELD = re.compile(rf"{_STRING}|\w+|#[^\n]*|[(\[{{}}\]):]")
_BRACE = re.compile("[{}]")
_ESCAPE = re.compile(r"""\\(?:[\n\\'"abfnrtv]|[0-3][0-7]{2}|x[\da-fA-F]{2}|u[\da-fA-F]{4})""")
_MAGIC = re.compile(r"(?:%{1,2}[\w.]+|!{1,2}|\?{1,2})[ \t]*((?:\\\n|[^\n])*)")
_CELL_MAGIC = re.compile(r"\s*%%([\w.!]+)[ \t]*([^\n]*)\n?")
_RUN_AS_PYTHON = ("time", "timeit", "prun", "capture", "debug", "memit", "snakeviz")
# IPython runs a cell such as `ls -l` or `cd /data` as a magic, though it is valid Python too.
_AUTOMAGIC = re.compile(r"\s*(\w+) +([-/.][^\s=][^\n]*)\s*")
_KEYWORDS = {*keyword.kwlist, "match", "case", "type"} - {"None", "True", "False"}


class NotPython(ValueError):
    """Nobody can say where the strings of this text begin and end."""


class Span(NamedTuple):
    """A span is the part of the source between the quotes, or after the `#` or the magic's name. An
    `inner` one is a part of an f-string, and lies within that string's span."""

    kind: Literal["string", "inner", "comment", "arguments", "body"]
    start: int
    end: int
    value: str


def literals(source: str) -> list[Span]:
    """Find the spans, or raise NotPython. The lines of `source` must end with a line feed."""
    spans, start = [], 0
    while magic := _CELL_MAGIC.match(source, start):
        spans.append(Span("arguments", *magic.span(2), magic[2]))
        start = magic.end()
        if magic[1] not in _RUN_AS_PYTHON:
            return [*spans, Span("body", start, len(source), source[start:])]
    if (magic := _AUTOMAGIC.fullmatch(source, start)) and not keyword.iskeyword(magic[1]):
        return [*spans, Span("arguments", *magic.span(2), magic[2])]
    return [*spans, *_in_code(source, start)]


def _in_code(source: str, at: int) -> Iterator[Span]:
    depth, previous, after_value = 0, "\n", False
    while at < len(source):
        if depth == 0 and previous in ("\n", "=", ":", ";") and (magic := _MAGIC.match(source, at)):
            if magic[1].count('"""') % 2 or magic[1].count("'''") % 2:
                raise NotPython  # The next lines are the rest of that string.
            yield Span("arguments", *magic.span(1), magic[1])
            at = magic.end()
            continue
        if not (token := _TOKEN.match(source, at)):
            raise NotPython
        at = token.end()
        if token["comment"]:
            yield Span("comment", token.start() + 1, at, token[0][1:])
        elif not (token["space"] or (depth and token[0] == "\n")):
            kind = "string" if token["quote"] else token[0]
            is_value = bool(token["quote"] or (token["word"] and kind not in _KEYWORDS))
            # Two values in a row are prose or a command, or a quote has ended a string too early.
            if is_value and after_value and not (token["quote"] and previous == "'"):
                raise NotPython
            if token["quote"]:
                spans, at = _string(source, token, 0)
                yield from spans
            depth += (kind in ("(", "[", "{")) - (kind in (")", "]", "}"))
            previous, after_value = "'" if token["quote"] else kind, is_value
    if depth:
        raise NotPython


def _string(source: str, opening: re.Match[str], nesting: int) -> tuple[list[Span], int]:
    """Return the string's span with those inside it, and the place after its closing quote."""
    prefix, quote = opening["prefix"].lower(), opening["quote"]
    has_fields = "f" in prefix or "t" in prefix
    # A backslash protects a quote even in a raw string, and never protects a brace.
    stops = re.compile(rf"(?s)\\[^{{]|{quote}|\n|\{{\{{|\{{")
    at = piece = opening.end()
    inner: list[Span] = []
    while stop := stops.search(source, at):
        at = stop.end()
        if stop[0] == quote:
            whole = _span("string", source, opening.end(), stop.start(), prefix)
            if inner:
                inner.append(_span("inner", source, piece, stop.start(), prefix))
            return [whole, *inner], at
        if stop[0] == "\n" and len(quote) == 1:
            break
        if stop[0] == "{" and has_fields:
            inner.append(_span("inner", source, piece, stop.start(), prefix))
            at = piece = _field(source, at, inner, nesting + 1)
    raise NotPython


def _field(source: str, at: int, inner: list[Span], nesting: int) -> int:
    """Add the strings of an f-string's field to `inner`, and return the place after the field."""
    depth = 0
    while nesting <= _MOST_NESTED and (token := _IN_FIELD.search(source, at)):
        at = token.end()
        if token["quote"]:
            spans, at = _string(source, token, nesting)
            inner += (span._replace(kind="inner") for span in spans)
        elif depth == 0 and token[0] == "}":
            return at
        elif depth == 0 and token[0] == ":":
            return _format_spec(source, at, inner, nesting)
        else:
            depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
    raise NotPython


def _format_spec(source: str, at: int, inner: list[Span], nesting: int) -> int:
    while brace := _BRACE.search(source, at):
        if brace[0] == "}":
            return brace.end()
        at = _field(source, brace.end(), inner, nesting + 1)
    raise NotPython


def _span(kind: Literal["string", "inner"], source: str, start: int, end: int, prefix: str) -> Span:
    value = source[start:end]
    if "r" not in prefix:
        value = _ESCAPE.sub(lambda escape: codecs.decode(escape[0], "unicode_escape"), value)
    return Span(kind, start, end, value)
