"""`jupyter kerneldoctor restore` brings a crashed kernel's variables back."""

import argparse
import sys

from .. import units
from ..diagnosis.parsing.terminal_text import one_line
from ..serial import Json
from .lookup import add_id_argument, find_stored, open_store
from .servers import ask, server_with_kernel
from .terminal import CommandError, add_json_flag, print_json, styled

_MOST_NAMED = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    store, wanted = open_store(), arguments.id
    if wanted is None:  # A later death may have left nothing.
        kept = (each for each in store.list(kind="death") if is_available(each))
        wanted = next((each["id"] for each in kept), None)
    incident = find_stored(store, wanted, ("death",))
    rescue = incident.get("rescue") or {}
    if not (server := server_with_kernel(incident["kernel"]["id"])):
        reason = rescue.get("reason") if rescue.get("state") != "restored" else None
        raise CommandError(reason or "no running server of yours has that kernel.")
    if is_available(incident) and not arguments.json:
        print(f"Restoring {amount(rescue)}...", file=sys.stderr)
    answer = ask(server, "POST", f"api/kerneldoctor/incidents/{incident['id']}/restore")
    if arguments.json:
        print_json(answer)
    else:
        _print_answer(answer)
    return 0


def is_available(incident: Json) -> bool:
    return bool((incident.get("rescue") or {}).get("state") == "available")


def amount(kept: Json) -> str:
    return f"{units.counted(kept['count'], 'variable')} ({units.size(kept['size'])})"


def _print_answer(answer: Json) -> None:
    names = answer["restored"]
    more = f", and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    listed = one_line(", ".join(names[:_MOST_NAMED]))
    print(f"{styled('Restored', 'green')} {listed or 'nothing'}{more}")
    for each in answer["skipped"]:
        print(styled("Skipped", "yellow"), one_line(f"{each['name']}: {each['reason']}"))
    if cells := answer.get("cells"):  # A server that was started before an upgrade gives none.
        print("These cells made or may have changed what is missing, in the order they ran:")
        for cell in cells:
            print(f"  {one_line(_cell_line(cell))}")
    if answer["note"]:
        print(one_line(answer["note"]))


def _cell_line(cell: Json) -> str:
    place = f"In [{cell['execution_count'] or ' '}] ({', '.join(cell['names'])})"
    fatal = "" if cell["finished"] else ", running when the kernel ended"
    return f"{place}{fatal}: {cell['code']}" if cell["code"] else f"{place}{fatal}"
