"""`jupyter kerneldoctor clear` deletes stored incidents."""

import argparse

from ..incidents.store.incidents import keeps_variables
from ..serial import Json
from ..units import counted
from .lookup import find_stored, open_store
from .servers import ask, server_with_kernel
from .terminal import CommandError, add_json_flag, print_error, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="only this incident (default: all)")
    parser.add_argument(
        "--discard-variables",
        action="store_true",
        help="also delete incidents whose variables are still kept, and discard those variables",
    )
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    store, deleted = open_store(), 0
    incidents = store.list() if arguments.id is None else [find_stored(store, arguments.id)]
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
        if keeps_variables(incident):
            _discard_variables(incident)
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


def _discard_variables(incident: Json) -> None:
    if server := server_with_kernel(incident["kernel"]["id"]):
        ask(server, "DELETE", f"api/kerneldoctor/incidents/{incident['id']}/restore")
    else:
        print_error(f"the server that keeps the variables of {incident['id']} cannot be reached.")
