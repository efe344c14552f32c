"""`jupyter kerneldoctor summary` counts what kills kernels, from many servers' logs."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from typing import get_args

from .. import units
from ..diagnosis.parsing.terminal_text import one_line
from ..incidents.fleet.reading import records_in
from ..incidents.fleet.record import Record, record_of
from ..incidents.fleet.summary import summarise
from ..model import Incident, Kind
from ..serial import Json, from_json
from ..units import counted
from .listing import local_time
from .lookup import SERIOUS_KINDS, open_store
from .since import add_since_option
from .terminal import CommandError, add_json_flag, print_json, styled

_MOST_ROWS, _MOST_NAMED = 15, 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="logs, or - for stdin (default: your own incidents)",
    )
    add_since_option(parser)
    parser.add_argument(
        "--kind", choices=get_args(Kind), help="only this kind (default: death, worker and hang)"
    )
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    found = _in_logs(arguments.files) if arguments.files else _in_store()
    summary = summarise(
        found, [arguments.kind] if arguments.kind else SERIOUS_KINDS, arguments.since
    )
    if arguments.json:
        print_json(summary)
    else:
        print("\n".join(_lines(summary, from_logs=bool(arguments.files))))
    return 0


def _in_logs(files: Sequence[str]) -> Iterator[Record | None]:
    for file in files:
        try:
            with sys.stdin.buffer if file == "-" else open(file, "rb") as stream:
                yield from records_in(stream)
        except (OSError, ValueError) as error:
            raise CommandError(f"cannot read {file}: {getattr(error, 'strerror', error)}") from None


def _in_store() -> Iterator[Record]:
    store = open_store()
    whole = filter(None, (store.get(each["id"]) for each in store.list()))
    return (record_of(from_json(Incident, each)) for each in whole)


def _lines(summary: Json, from_logs: bool) -> Iterator[str]:
    source = "" if from_logs else ", in your own store"
    yield f"{counted(summary['count'], 'incident')} of {counted(summary['users'], 'user')}{source}."
    if from_logs and not (summary["count"] or summary["left_out"]):
        yield "These logs have no record of ours. Are they those of the single-user servers?"
    notes = {
        "left_out": "Of another kind, or from before that time",
        "repeated": "Seen again, and counted once",
        "unreadable": "Unreadable lines of ours, cut short or from a newer release",
    }
    yield from (f"{text}: {summary[name]}." for name, text in notes.items() if summary[name])
    yield from _table("Causes", [(each, _cause(each)) for each in summary["causes"]])
    yield from _table("Packages", [(each, _release(each)) for each in summary["packages"]])
    yield from _table("Images", [(each, each["image"]) for each in summary["images"]])
    for image in summary["images"][:_MOST_ROWS]:
        title = f"New in {image['image']}, which followed {image['follows']}"
        rows = [(e, " in ".join(filter(None, (e["cause"], e["package"])))) for e in image["new"]]
        yield from _table(f"{title} on {local_time(image['first_seen'])}", rows)
    yield from _table("Out of memory", [(each, _shortfall(each)) for each in summary["memory"]])


def _table(title: str, rows: Sequence[tuple[Json, str]]) -> Iterator[str]:
    if rows:
        yield f"\n{styled(one_line(title))}\n  count  users"
    for size, text in rows[:_MOST_ROWS]:
        yield f"{size['count']:7}{size['users']:7}  {one_line(text)}"
    if len(rows) > _MOST_ROWS:
        yield f"{'':16}and {len(rows) - _MOST_ROWS} more, which --json lists"


def _cause(cause: Json) -> str:
    behind = [f"{_release(each)}: {each['count']}" for each in cause["packages"][:_MOST_NAMED]]
    behind += [f"{each['image']}: {each['count']}" for each in cause["images"][:_MOST_NAMED]]
    return f"{cause['cause']} ({', '.join(behind)})" if behind else str(cause["cause"])


def _release(package: Json) -> str:
    return f"{package['package']} {package['version'] or ''}".strip()


def _shortfall(group: Json) -> str:
    text = f"at a limit of {units.size(group['limit'])}: "
    if not (short := group["short_by"]):
        return text + "none showed how much more it needed"
    median, most = units.size(short["median"]), units.size(short["most"])
    return text + f"{group['measured']} asked for more, by {median} (median) and up to {most}"
