"""`jupyter kerneldoctor clear` deletes stored incidents."""

import argparse
import contextlib

from ..incidents.rescue_reasons import DISCARDED
from ..incidents.store.incidents import IncidentStore, keeps_variables
from ..incidents.store.saves import RescueError
from ..units import counted
from .lookup import find_stored, open_saves, open_store
from .servers import ask, server_with_kernel
from .terminal import CommandError, add_json_flag, print_error, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="only this incident (default: all)")
    parser.add_argument(
        "--discard-variables",
        action="store_true",
        help="also delete their saved variables, and the incidents that still have some to restore",
    )
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    store, deleted = open_store(), 0
    incidents = store.list() if arguments.id is None else [find_stored(store, arguments.id)]
    if arguments.discard_variables:
        _discard_variables(store, None if arguments.id is None else incidents[0]["id"])
    for incident in incidents:
        if keeps_variables(incident) and not arguments.discard_variables:
            message = (
                f"{incident['id']} was not deleted, because its variables are still kept. "
                "Restore them first, or add --discard-variables."
            )
            if arguments.id is not None:
                raise CommandError(message)
            print_error(message)
            continue
        try:
            store.delete(incident["id"])
        except OSError as error:
            raise CommandError(f"cannot delete {error.filename}: {error.strerror}") from None
        deleted += 1
    if arguments.json:
        print_json({"deleted": deleted})
    else:
        print(f"Deleted {counted(deleted, 'incident')}.")
    return 0


def _discard_variables(store: IncidentStore, incident_id: str | None) -> None:
    saves = open_saves(store)
    for save in saves.all():
        if incident_id not in (None, save.about.incident):
            continue
        # Its server does it if it can, so that open pages hear of it.
        if save.about.incident and (server := server_with_kernel(save.about.kernel_id)):
            with contextlib.suppress(CommandError):
                ask(server, "DELETE", f"api/kerneldoctor/incidents/{save.about.incident}/restore")
        try:
            saves.delete(save, DISCARDED)
        except RescueError as reason:
            raise CommandError(str(reason)) from None
