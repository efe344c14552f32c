"""Reads a regular expression without compiling it: its gaps, its literals, and its slow shapes."""

import re
from collections.abc import Iterator

MAX_REPEATS = 4
_MAX_LITERALS = 64
_RARE_ENOUGH = 12  # a longer literal sifts no better, so fewer of them win

_TOKEN = re.compile(
    r"(?P<text>[^\\\[(){}|.*+?^$]+)|\\(?P<escaped>[ -/:-@\[-`{-~])"
    r"|(?P<gap>\.\*\??)|(?P<shape>\{[a-z_]+\})|(?P<repeat>(?:[*+]|\{\d*,?\d*\})\??)"
    r"|(?P<optional>\?)|(?P<open>\((?:\?:|\?P<\w+>|(?!\?)))|(?P<look>\(\?)|(?P<close>\))"
    r"|(?P<bar>\|)|(?P<other>\[\^?\]?(?:\\.|[^\]\\])*\]|\\x\w\w|\\u\w{4}|\\U\w{8}|\\\d+|\\.|.)",
    re.DOTALL,
)
_LITERAL = ("text", "escaped")
_COUNTED = ("repeat", "optional")

_Token = tuple[str, str]  # its kind, and its text without the escape


class PatternError(ValueError):
    pass


def split(source: str) -> tuple[list[str], list[str]]:
    """Return the pieces between `.*` gaps, and literals of which every match must contain one."""
    pieces, tokens, depth, begin = [], [], 0, 0
    for token in _TOKEN.finditer(source):
        kind = token.lastgroup or "other"
        depth += (kind in ("open", "look")) - (kind == "close")
        if depth == 0 and kind == "bar":
            raise PatternError("has | outside a group: give each alternative as its own pattern")
        if depth == 0 and kind == "gap":
            pieces.append(source[begin : token.start()])
            begin = token.end()
        tokens.append((kind, token[kind]))
    best = max(_runs(tokens), key=lambda run: (min(_RARE_ENOUGH, *map(len, run)), -len(run)))
    return [*pieces, source[begin:]], best


def _runs(tokens: list[_Token]) -> Iterator[list[str]]:
    """Find each stretch of plain text, alone and joined to the alternatives beside it."""
    run, at = [""], 0
    yield run
    while at < len(tokens):
        kind = tokens[at][0]
        if kind in _LITERAL:
            text, at = _text_at(tokens, at)
            run = [start + text for start in run]
            yield from ([text], run)
            continue
        heads, whole, at = (
            _group_at(tokens, at) if kind in ("open", "look") else ([], False, at + 1)
        )
        if kind != "open" or (at < len(tokens) and tokens[at][0] in _COUNTED):
            heads, whole = [""], False
        yield heads
        joined = [start + head for start in run for head in heads]
        run = joined if len(joined) <= _MAX_LITERALS else heads
        yield run
        run = run if whole else [""]


def _text_at(tokens: list[_Token], at: int) -> tuple[str, int]:
    """Return the plain text that starts here, less a last character that may be absent."""
    text = ""
    while at < len(tokens) and tokens[at][0] in _LITERAL:
        text += tokens[at][1]
        at += 1
    return text[:-1] if at < len(tokens) and tokens[at][0] in _COUNTED else text, at


def _group_at(tokens: list[_Token], at: int) -> tuple[list[str], bool, int]:
    """Return how each alternative begins, whether that is all of each, and where the group ends."""
    heads, whole, depth = [], True, 0
    while at < len(tokens):
        kind = tokens[at][0]
        depth += (kind in ("open", "look")) - (kind == "close")
        at += 1
        if depth == 0:
            break
        if depth == 1 and kind in ("open", "look", "bar"):
            text, at = _text_at(tokens, at)
            heads.append(text)
        else:
            whole = False
    return heads, whole, at


def check_speed(piece: str) -> None:
    repeats, previous = 0, None
    for token in _TOKEN.finditer(piece):
        kind = token.lastgroup
        if kind == "repeat" and previous in ("close", "shape"):
            raise PatternError("repeats a group, which can take exponential time")
        if re.match(r"\\[1-9]|\(\?P=", piece[token.start() :]):
            raise PatternError("has a back-reference")
        repeats += kind in ("repeat", "gap")
        previous = kind
    if repeats > MAX_REPEATS:
        raise PatternError(f"has more than {MAX_REPEATS} repeats between two .* gaps")
