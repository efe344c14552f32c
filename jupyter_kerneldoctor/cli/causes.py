"""`jupyter kerneldoctor causes` prints the catalogue, one cause in full, or a docs page."""

import argparse
import difflib
from collections.abc import Iterator, Sequence

from ..diagnosis import wording
from ..diagnosis.catalogue import Cause
from ..diagnosis.facts import OF_A_KERNEL
from ..diagnosis.loading import CATEGORIES
from ..diagnosis.operator_files import load_catalogue
from ..diagnosis.parsing.terminal_text import one_line
from ..incidents.report.text import format_fixes
from ..model import Evidence, Fix
from .terminal import CommandError, add_json_flag, print_error, print_json, styled

_PAGE_HEAD = """# Known causes

<!-- Generated: jupyter kerneldoctor causes --markdown > docs/causes.md -->

Is your error here? Search this page for its message. Kernel Doctor knows these {count} causes,
and `jupyter kerneldoctor causes ID` prints the explanation and the fixes for any of them.

A diagnosis gives the id in its `cause` field, and the ids stay the same between releases.
A cause that is marked "also survived" is also reported when it only makes a cell raise an
exception. An example that begins with `finding:`, `exit:` or `phase:` is not a message, but
something that Kernel Doctor observed.
[Adding causes](adding-causes.md) says how a cause is chosen, and how to add your own."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="ID|CATEGORY", help="show only this")
    add_json_flag(parser)
    parser.add_argument("--markdown", action="store_true", help="print a page of tables")


def run(arguments: argparse.Namespace) -> int:
    problems: list[str] = []
    causes = _select(load_catalogue(problems.append).causes, arguments.name)
    if arguments.json:
        print_json({"causes": [_as_json(cause) for cause in causes]})
    elif arguments.markdown:
        print(markdown(causes))
    elif len(causes) == 1:
        print("\n".join(_in_full(causes[0])))
    else:
        print("\n".join(_listing(causes)))
    # Last, so that they do not scroll away; the status lets an operator check files in a script.
    for problem in problems:
        print_error(problem)
    return 1 if problems else 0


def markdown(causes: Sequence[Cause]) -> str:
    lines = [_PAGE_HEAD.format(count=len(causes))]
    for category, members in _by_category(causes):
        lines += ["", f"## {category}", "", "| Id | Cause | Example |", "|---|---|---|"]
        for cause in members:
            title = f"[{cause.title}]({cause.docs})" if cause.docs else cause.title
            title += " (also survived)" * cause.survivable
            sample = _sample(cause).replace("`", "'")
            cells = (f"`{cause.id}`", title, sample and f"`{sample}`")
            lines.append("| " + " | ".join(one_line(c).replace("|", r"\|") for c in cells) + " |")
    return "\n".join(lines)


def _select(causes: Sequence[Cause], name: str | None) -> Sequence[Cause]:
    if name is None:
        return causes
    if chosen := [c for c in causes if name == c.id] or [c for c in causes if name == c.category]:
        return chosen
    close = difflib.get_close_matches(name, [*CATEGORIES, *(cause.id for cause in causes)])
    hint = f"Did you mean {' or '.join(close)}?" if close else "Leave it out to list them all."
    raise CommandError(f"no cause or category is called {name!r}. {hint}")


def _by_category(causes: Sequence[Cause]) -> Iterator[tuple[str, list[Cause]]]:
    for category in CATEGORIES:
        if members := [cause for cause in causes if cause.category == category]:
            yield category, members


def _listing(causes: Sequence[Cause]) -> Iterator[str]:
    width = max(len(cause.id) for cause in causes)
    for category, members in _by_category(causes):
        yield styled(category)
        for cause in members:
            origin = f" (from {cause.origin})" if cause.origin else ""
            yield f"  {cause.id:{width}}  {one_line(cause.title + origin)}"
    yield f"\n{len(causes)} causes. `jupyter kerneldoctor causes ID` shows one in full."


def _in_full(cause: Cause) -> Iterator[str]:
    yield styled(one_line(cause.title))
    yield one_line(f"({cause.category}; {cause.id}; {cause.origin or 'built in'})")
    yield "\n" + one_line(_explanation(cause))
    yield from format_fixes(_fixes(cause), styled)
    if sample := _sample(cause):
        yield f"\n{styled('Example')}\n  {one_line(sample)}"
    if cause.docs:
        yield f"\nMore: {one_line(cause.docs)}"


def _as_json(cause: Cause) -> dict[str, object]:
    return {
        "id": cause.id,
        "category": cause.category,
        "title": cause.title,
        "explanation": _explanation(cause),
        "fixes": [vars(fix) for fix in _fixes(cause)],
        "docs": cause.docs,
        "survivable": cause.survivable,
        "file": cause.origin,
    }


def _explanation(cause: Cause) -> str:
    return (
        wording.fill(cause.explanation, {"python": "python", "place": "", **OF_A_KERNEL})
        or cause.title
    )


def _fixes(cause: Cause) -> list[Fix]:
    return list(wording.fixes(cause.fixes, {"python": "python"}, Evidence()))


def _sample(cause: Cause) -> str:
    """Return the first example's message, or else its finding or exit status."""
    lines = cause.examples[0].split("\n") if cause.examples else []
    lines.sort(key=lambda line: (line.startswith("phase: "), line.startswith("exit: ")))
    line = lines[0].strip() if lines else ""
    return line if len(line) <= 110 else line[:109] + "…"
