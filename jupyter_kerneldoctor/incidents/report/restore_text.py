"""Writes the answer of a restore as plain text, for a cell or a terminal."""

from collections.abc import Iterator

from ... import units
from ...diagnosis.parsing.terminal_text import one_line
from ...serial import Json
from .text import wrapped

_MOST_NAMED, _MOST_LINES = 30, 50


def format_restore(answer: Json, command: str, must_wrap: bool = False) -> str:
    """`command` brings the names that are written after it."""
    lines = (
        "\n".join(wrapped(line)) if must_wrap and command not in line else one_line(line)
        for line in _lines(answer, command)
    )
    return "\n".join(lines).replace("\nIn [", "\n  In [")


def amount(count: int, size: int) -> str:
    return f"{units.counted(count, 'variable')} ({units.size(size)})"


def _lines(answer: Json, command: str) -> Iterator[str]:
    names, back, skipped = answer["restored"], answer["restored_count"], answer["skipped"]
    more = f", and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    yield f"Restored {', '.join(names[:_MOST_NAMED]) or 'nothing'}{more}"
    if not len(names) == back == answer["count"]:
        yield f"{back} of the {units.counted(answer['count'], 'variable')} are back."
    for each in skipped[:_MOST_LINES]:
        yield f"{'Held back' if each['held'] else 'Skipped'} {each['name']}: {each['reason']}"
    if len(skipped) > _MOST_LINES:
        yield f"{len(skipped) - _MOST_LINES} more did not come back."
    if held := [each["name"] for each in skipped if each["held"]][:_MOST_NAMED]:
        yield f"To take the saved values instead: {command} {' '.join(held)}"
    yield from answer["reset"]
    if answer["cells"]:
        yield "These cells made or may have changed what is missing, in the order they ran:"
        yield from map(_cell_line, answer["cells"][:_MOST_LINES])
    if answer["note"]:
        yield answer["note"]


def _cell_line(cell: Json) -> str:
    place = f"In [{cell['execution_count'] or ' '}] ({', '.join(cell['names'])})"
    fatal = "" if cell["finished"] else ", running when the kernel ended"
    return f"{place}{fatal}: {cell['code']}" if cell["code"] else f"{place}{fatal}"
