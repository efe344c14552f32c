"""Decides which of a log's lives ended in a death, and has each one diagnosed."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import IO

from ...model import Diagnosis, Evidence, Exit, Finding
from ...probe.mark import MARK
from ..catalogue import Catalogue
from ..engine import diagnose
from ..parsing.exit_status import on_system
from .blocks import BLOCK, blocks_of
from .context import home_of, python_stack_of, runtime_of, system_of, typed_code
from .decoding import read_text
from .errors import EmptyLogError
from .lives import Life, split_lives
from .own_verdicts import is_own_line, own_verdicts
from .reading import read_lines
from .sifting import sift
from .stamps import gap
from .status import stated_exit

MAX_DEATHS = 10
MAX_EVIDENCE = 256 * 1024  # for one death
_READ_WHOLE = 256 * 1024  # at each end of a log
_LIVES_EXAMINED = 60  # of those that end with no notice of a death
_LOOP_KEPT = 10
_REJOINED_LINES = 40
_TERMINAL_WIDTHS = range(50, 133)
_LATE_OUTPUT = 10.0
_SMALL_BLOCK = re.compile(rb".{0,8191}\n|.{1,8192}", re.DOTALL)
# The catalogue passes over these as noise, since they name no cause.
_SAYS_IT_DIED = re.compile(r"(?i)kernel (?:is unresponsive|died|is dead)|Canceled future for")
_LAST_WORDS = re.compile(
    r"(?i:fatal|segmentation fault|core dumped|\babort|terminat(?:e called|ing)|panic|"
    r"illegal instruction|bus error|check failed|assertion|culling|oom.?kill)|\bKilled\b|\bSIG[A-Z]"
    r"|OMP: Error|LLVM ERROR|No module named '?ipykernel|ipykernel_launcher\.py"
)


@dataclass(frozen=True)
class Explanation:
    """An explanation has the latest death, and the earlier ones from newest to oldest."""

    diagnosis: Diagnosis
    others: tuple[Diagnosis, ...] = ()


def explain_text(
    text: str, exit: Exit, catalogue: Catalogue, on_our_server: bool = False
) -> Explanation:
    """`exit` belongs to the latest death. With one, the text may be empty."""
    text = text.removeprefix("\ufeff")
    pieces = (text[at : at + BLOCK] for at in range(0, len(text), BLOCK))
    return _explain(pieces, exit, catalogue, exit != Exit(), on_our_server)


def explain_stream(stream: IO[bytes], exit: Exit, catalogue: Catalogue) -> Explanation:
    return _explain(read_text(stream), exit, catalogue, may_be_empty=False, on_our_server=False)


def _explain(
    pieces: Iterable[str],
    exit: Exit,
    catalogue: Catalogue,
    may_be_empty: bool,
    on_our_server: bool,
) -> Explanation:
    keywords = (*catalogue.keywords(), MARK)
    data = sift(blocks_of(pieces), keywords, ends=_READ_WHOLE, middle=_READ_WHOLE)
    if not may_be_empty and not data.strip():
        raise EmptyLogError
    lives = split_lives(read_lines(data))
    if ours := list(islice(own_verdicts(lives, catalogue), MAX_DEATHS)):
        return Explanation(ours[0], tuple(ours[1:]))
    verdicts = _VerdictCache(catalogue, lives, on_our_server)
    # How the server was stopped afterwards matters only when nothing else is known.
    shutdowns = [life for life in lives if life.is_shutdown]
    lives = [life for life in lives if not life.is_shutdown]
    deaths = list(islice(_deaths(lives, verdicts), MAX_DEATHS))
    latest, *earlier = deaths or [_likeliest([*shutdowns, *lives], verdicts)]
    return Explanation(verdicts(latest, exit), tuple(map(verdicts, earlier)))


class _VerdictCache:
    def __init__(self, catalogue: Catalogue, lives: Sequence[Life], on_our_server: bool) -> None:
        self._catalogue = catalogue
        whole = "\n".join(_lines(lives))
        self._on_our_server = on_our_server or "kerneldoctor" in whole
        self._os, self._home = system_of(whole[-MAX_EVIDENCE:]), home_of(whole)
        self._verdicts: dict[tuple[object, ...], Diagnosis] = {}

    def __call__(self, lives: Sequence[Life], exit: Exit | None = None) -> Diagnosis:
        given = None if exit == Exit() else exit
        key = (given, *map(id, lives))
        if key not in self._verdicts:
            self._verdicts[key] = self._diagnose(self._evidence(lives, given))
        return self._verdicts[key]

    def _diagnose(self, evidence: Evidence) -> Diagnosis:
        """A narrow terminal can have broken the fatal message over two lines."""
        found = diagnose(evidence, self._catalogue)
        pairs = pairwise(evidence.log.split("\n")[-_REJOINED_LINES:])
        rejoined = [f"{one} {other}" for one, other in pairs if len(one) in _TERMINAL_WIDTHS]
        if found.category == "unknown" and rejoined:
            again = diagnose(
                replace(evidence, log="\n".join([evidence.log, *rejoined])), self._catalogue
            )
            return found if again.category == "unknown" else again
        return found

    def knows(self, life: Life) -> bool:
        return self([life]).category != "unknown"

    def _evidence(self, lives: Sequence[Life], given: Exit | None) -> Evidence:
        said = (line.text for life in lives for line in life.lines if not is_own_line(line))
        text = self._bounded("\n".join(said))
        lines = text.split("\n")
        os = system_of(text) or self._os
        exit = on_system(given, os) if given else stated_exit(lines, os)
        has_died = any(life.died for life in lives) or _SAYS_IT_DIED.search(text)
        return Evidence(
            log=text,
            exit=exit,
            findings=() if has_died or exit != Exit() else (Finding("nothing-fatal", ""),),
            on_our_server=self._on_our_server,
            phase="startup" if any(life.never_ready for life in lives) else "unknown",
            users_file=typed_code(lines),
            python_stack=python_stack_of(text),
            runtime=runtime_of(lines, os, self._home),
        )

    def _bounded(self, text: str) -> str:
        data = text.encode(errors="replace")
        if len(data) > MAX_EVIDENCE:
            blocks, eighth = _SMALL_BLOCK.findall(data), MAX_EVIDENCE // 8
            data = sift(blocks, self._catalogue.keywords(), ends=eighth, middle=3 * eighth)
        return data[-MAX_EVIDENCE:].decode(errors="ignore")


def _lines(lives: Sequence[Life]) -> list[str]:
    return [line.text for life in lives for line in life.lines]


def _deaths(lives: Sequence[Life], verdicts: _VerdictCache) -> Iterator[Sequence[Life]]:
    """Yield the deaths lazily, newest first, because a log may hold thousands."""
    examined = 0
    end = len(lives)
    while end:
        start, life = end - 1, lives[end - 1]
        if life.died or _is_late_output(lives, start, verdicts):
            start = _start_of_loop(lives, start if life.died else start - 1, verdicts)
            yield lives[max(start, end - _LOOP_KEPT) : end]
        elif examined < _LIVES_EXAMINED and _LAST_WORDS.search("\n".join(_lines([life]))):
            examined += 1
            if verdicts.knows(life):
                yield [life]
        elif end == len(lives) > 1 and _is_cut_short(lives[-2], life, verdicts):
            yield [life]
        end = start


def _is_cut_short(previous: Life, last: Life, verdicts: _VerdictCache) -> bool:
    """A sure cause at the log's end is a death, unless it follows one that is explained."""
    return verdicts([last]).confidence == "confirmed" and not (
        previous.died and verdicts.knows(previous)
    )


def _is_late_output(lives: Sequence[Life], at: int, verdicts: _VerdictCache) -> bool:
    """Tell whether the log's last lines belong to the death before them."""
    life, death = lives[at], lives[at - 1]
    if at + 1 < len(lives) or not life.follows_death or not verdicts.knows(life):
        return False
    if verdicts.knows(death):
        return verdicts([death]).cause == verdicts([life]).cause and death.repeats
    clues = [clue.text for clue in verdicts([life]).evidence if clue.source == "log"]
    for line in life.lines:
        if (gap(death.stamp, line.stamp) or 0) > _LATE_OUTPUT:
            return False
        if any(clue[:40] in line.text for clue in clues):
            break
    return True


def _start_of_loop(lives: Sequence[Life], last: int, verdicts: _VerdictCache) -> int:
    """A restart loop is one death, unless its rounds died of different things."""
    first = last
    categories = {verdicts([lives[last]]).category}
    while first and lives[first].repeats and lives[first - 1].died:
        if last - first < _LOOP_KEPT:
            categories.add(verdicts([lives[first - 1]]).category)
            if len(categories - {"unknown"}) > 1:
                break
        first -= 1
    return first


def _likeliest(lives: Sequence[Life], verdicts: _VerdictCache) -> Sequence[Life]:
    """Pick the life that the user most likely asks about, in a log that shows no death."""
    recent = reversed(lives[-_LIVES_EXAMINED:])
    return next(([life] for life in recent if verdicts.knows(life)), lives[-1:])
