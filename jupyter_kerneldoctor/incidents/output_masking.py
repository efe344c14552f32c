"""This module masks credentials in a kernel's output, before it is diagnosed or stored."""

import functools
import os
import re
from collections.abc import Iterable, Iterator

from ..diagnosis.parsing.credentials import (
    REDACTED,
    credential_spans,
    credentials_in,
    credentials_in_environment,
)
from ..diagnosis.parsing.masking import KnownTexts, Mask, masked, merged

Pieces = list[tuple[float, str]]

_MAY_BE_CUT = 4_000  # characters; shorter output still has its beginning
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,32}[mK]")
_CUT_LOGIN = re.compile(r"[^\s@]{1,2048}(?=@\w)")
# When a command dies, bash repeats it with its arguments.
_SHELLS_NOTICE = re.compile(
    r"(?m)(?:: line \d+:|^ {3}) +\d+ [A-Z][\w /:-]{3,30}?"
    r"(?:(?: {2,}|(?<=point exception))(?:\(core dumped\) )?|\(core dumped\) )(\S[^\r\n]*)"
)


class OutputMasker:
    """A masker hides known patterns, the `secrets` given, and the credentials in `sources`."""

    def __init__(self, secrets: Iterable[str], sources: Iterable[str]) -> None:
        self._secrets, self._sources = secrets, sources

    @functools.cached_property
    def _known(self) -> KnownTexts:
        """The known secrets are collected only for a kernel that has written something."""
        secrets = [*self._secrets, *credentials_in_environment(os.environ)]
        secrets += (each for source in self._sources for each in _credentials_in_cell(source))
        return KnownTexts(dict.fromkeys(secrets, REDACTED))

    def text(self, text: str) -> str:
        return self.pieces([(0, text)])[0][1]

    def pieces(self, pieces: Pieces) -> Pieces:
        """Return the pieces with their secrets masked. A secret may span pieces. Its mark goes into
        the piece in which it begins."""
        plain = [(time, _COLOUR.sub("", text)) for time, text in pieces]
        whole = "".join(text for _, text in plain)
        if not (whole and (masks := merged(self._masks(whole))[::-1])):
            return pieces
        result, start = [], 0
        for time, text in plain:
            own, end = [], start + len(text)
            while masks and masks[-1].start < end:
                mask = masks.pop()
                own.append(Mask(mask.start - start, mask.end - start, mask.mark))
                if mask.end > end:
                    masks.append(Mask(end, mask.end, ""))
            result.append((time, masked(text, own)))
            start = end
        return result

    def _masks(self, text: str) -> Iterator[Mask]:
        yield from self._known.masks(text)
        spans = list(credential_spans(text))
        spans += (each.span(1) for each in _SHELLS_NOTICE.finditer(text))
        if len(text) >= _MAY_BE_CUT and (rest := _CUT_LOGIN.match(text)):
            spans.append(rest.span())
        yield from (Mask(start, end, REDACTED) for start, end in spans)


@functools.lru_cache(maxsize=512)
def _credentials_in_cell(source: str) -> tuple[str, ...]:
    """The result is cached, because each flight record has the same cells as the last."""
    return tuple(credentials_in(source, is_code=True))
