"""Finds known texts in other text, also encoded or cut short, and puts marks in their place."""

import base64
import bisect
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import quote, quote_plus

SHORTEST = 4  # A shorter text is found only between quotes.
_MOST_ENCODED = 512  # characters of a text whose encoded forms are sought too
_MOST_CUTS, _LONGEST_CUT = 100, 400

_CUT = re.compile(r"…|\.\.\.")
_QUOTED = re.compile(r"""(?<=(["']))[^"'\n]{1,64}(?=\1)""")
# Masking "test" or "root" in every sentence would spoil a text, and show what the secret is.
_COMMON = """
    admin administrator all anaconda analyst api_key app apple art base bill box build cell client
    cloud code colab compute conda core cpu cuda data database debian default demo desktop dev
    developer docker error false fedora file gpu grant guest home host hub ipython java job julia
    jupyter kernel key lab laptop lib linux local localhost login mac main mark master max memory
    min model mysql name node nobody none notebook null numpy nvidia owner page pandas pass
    password pip postgres public python pytorch ray root run runner runtime sandbox secret self
    server service shared spark stack string student sum system tensorflow test text token torch
    true ubuntu user username users value vscode web will windows work worker workspace
"""
COMMON_WORDS = frozenset(_COMMON.split())


class Mask(NamedTuple):
    start: int
    end: int
    mark: str


class KnownTexts:
    """`marks` has the mark for each text."""

    def __init__(self, marks: Mapping[str, str]) -> None:
        self._marks = marks
        self._forms = {
            form: mark
            for text, mark in marks.items()
            if len(text.strip()) >= SHORTEST and text.strip().lower() not in COMMON_WORDS
            for form in _forms(text)
            if re.search(r"\w", form)
        }
        self._forwards = sorted(self._forms)
        self._backwards = sorted(form[::-1] for form in self._forms)

    def masks(self, text: str) -> Iterator[Mask]:
        for match in _QUOTED.finditer(text):
            if mark := self._marks.get(match[0]):
                yield Mask(*match.span(), mark)
        # There may be thousands of forms, and their ends rule most of them out quickly.
        pieces = {text[at : at + SHORTEST] for at in range(len(text))} if self._forms else set()
        for form, mark in self._forms.items():
            if not (form[:SHORTEST] in pieces and form[-SHORTEST:] in pieces):
                continue
            end = 0
            while (start := text.find(form, end)) >= 0:
                end = start + len(form)
                if not _is_part_of_a_word(text, start, end):
                    yield Mask(start, end, mark)
        for cut in list(_CUT.finditer(text))[-_MOST_CUTS:]:
            before = text[max(cut.start() - _LONGEST_CUT, 0) : cut.start()]
            if found := _cut_form(before, self._forwards):
                yield Mask(cut.start() - found[0], cut.start(), self._forms[found[1]])
            after = text[cut.end() : cut.end() + _LONGEST_CUT]
            if found := _cut_form(after[::-1], self._backwards):
                yield Mask(cut.end(), cut.end() + found[0], self._forms[found[1][::-1]])


def merged(masks: Iterable[Mask]) -> list[Mask]:
    """Sort the masks, and join those that overlap. Of two equal ones, the first gives the mark."""
    result: list[Mask] = []
    for mask in sorted(masks, key=lambda each: (each.start, -each.end)):
        if result and mask.start < result[-1].end:
            result[-1] = result[-1]._replace(end=max(result[-1].end, mask.end))
        else:
            result.append(mask)
    return result


def masked(text: str, masks: Iterable[Mask], keep_lines: bool = False) -> str:
    """With `keep_lines`, a mask over several lines leaves as many, so line numbers hold."""
    pieces, done = [], 0
    for start, end, mark in merged(masks):
        pieces += [text[done:start], mark, "\n" * text.count("\n", start, end) * keep_lines]
        done = end
    return "".join(pieces) + text[done:]


def _cut_form(text: str, forms: Sequence[str]) -> tuple[int, str] | None:
    """Find the longest end of `text` that begins a form. Return its length, and that form."""
    for start in range(len(text) - SHORTEST + 1):
        if not (text[start - 1 : start].isalnum() and text[start].isalnum()):
            at = bisect.bisect_left(forms, text[start:])
            if at < len(forms) and forms[at].startswith(text[start:]):
                return len(text) - start, forms[at]
    return None


def _is_part_of_a_word(text: str, start: int, end: int) -> bool:
    piece, before, after = text[start:end], text[max(start - 2, 0) : start], text[end : end + 1]
    is_plain = len(piece) < 6 or (len(piece) < 8 and piece.isalpha())
    follows_letter = before[-1:].isalnum() and before[0] not in "-\\"  # and not -p or \n
    return is_plain and (follows_letter or after.isalnum())


def _forms(text: str) -> set[str]:
    forms = {text.strip()}
    if len(text) <= _MOST_ENCODED:
        data = text.encode(errors="replace")
        forms |= {quote(data, safe=""), quote(data), quote_plus(data)}
        forms |= {repr(text)[1:-1], repr(data)[2:-1], json.dumps(text)[1:-1]}
        forms.add(base64.b64encode(data).decode())
    # A program may print only some of the lines, or indent them.
    lines = (line.strip() for line in text.splitlines())
    return forms | {line for line in lines if len(line) >= 2 * SHORTEST}
