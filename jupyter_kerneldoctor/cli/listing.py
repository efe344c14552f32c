"""`jupyter kerneldoctor list` lists stored incidents."""

import argparse
from typing import get_args

from ..diagnosis.parsing.terminal_text import one_line
from ..incidents.store.incidents import parse_time
from ..model import Kind
from ..serial import Json
from .lookup import open_store
from .since import add_since_option
from .terminal import add_json_flag, print_json, styled


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kind", choices=get_args(Kind), help="only incidents of this kind")
    parser.add_argument("--notebook", help="only this notebook's, by its path in the server")
    parser.add_argument("--kernel-id", help="only this kernel's")
    parser.add_argument("--limit", type=_count, help="only this many of the newest")
    add_since_option(parser)
    parser.add_argument("--group", action="store_true", help="show repeats of a crash as one")
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    incidents = open_store().list(
        kernel_id=arguments.kernel_id,
        notebook=arguments.notebook,
        kind=arguments.kind,
    )
    if since := arguments.since:
        incidents = [each for each in incidents if parse_time(each["time"]) >= since]
    incidents = (_grouped(incidents) if arguments.group else incidents)[: arguments.limit]
    if arguments.json:
        print_json({"incidents": incidents})
    else:
        print("\n".join(map(format_entry, incidents)) or "No incidents.")
    return 0


def _grouped(incidents: list[Json]) -> list[Json]:
    """Return the newest incident of each crash, with the ids of its `repeats`."""
    groups: dict[str, list[Json]] = {}
    for incident in incidents:
        groups.setdefault(incident.get("fingerprint") or incident["id"], []).append(incident)
    return [first | {"repeats": [e["id"] for e in rest]} for first, *rest in groups.values()]


def format_entry(incident: Json) -> str:
    kind = styled(
        f"{one_line(incident['kind']):7}", "red" if incident["kind"] == "death" else "yellow"
    )
    where = incident.get("notebook") or incident["kernel"].get("name") or "a kernel"
    repeats = f" ({count} times)" if (count := incident.get("count", 1)) > 1 else ""
    repeats += f" (and {len(earlier)} earlier)" if (earlier := incident.get("repeats")) else ""
    what = one_line(f"{where}: {incident['diagnosis']['summary']}{repeats}")
    return f"{local_time(incident['time'])}  {kind}  {what}  {styled(incident['id'], 'dim')}"


def local_time(text: str) -> str:
    return f"{parse_time(text).astimezone():%Y-%m-%d %H:%M}"


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number, 1 or more")
    return int(text)
