"""`jupyter kerneldoctor restore` brings a crashed kernel's variables back."""

import argparse
import os
import sys

from ..incidents.report.restore_text import amount, format_restore
from ..incidents.store.saves import RescueError, Save
from ..model import KINDS_WITH_SAVES
from ..serial import Json
from .lookup import add_id_argument, find_stored, open_saves, open_store
from .servers import ask, running_kernels
from .terminal import CommandError, add_json_flag, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument(
        "--names", nargs="+", metavar="NAME", help="only these, even if they have been set since"
    )
    parser.add_argument("--all", action="store_true", help="also those that have been set since")
    parser.add_argument("--kernel-id", help="into this kernel (default: the notebook's)")
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    store, wanted = open_store(), arguments.id
    if wanted is None:  # A later death may have left nothing.
        saved = (each for each in store.list() if (each.get("rescue") or {}).get("save"))
        wanted = next((each["id"] for each in saved), None)
    incident = find_stored(store, wanted, KINDS_WITH_SAVES)
    try:
        save = open_saves(store).of_incident(incident)
    except RescueError as reason:
        raise CommandError(str(reason)) from None
    server = _server_for(save, arguments.kernel_id)
    if not arguments.json:
        print(f"Restoring from {amount(save.about.count, save.about.size)}...", file=sys.stderr)
    body = {"names": arguments.names, "all": arguments.all, "kernel_id": arguments.kernel_id}
    answer = ask(server, "POST", f"api/kerneldoctor/incidents/{incident['id']}/restore", body)
    if arguments.json:
        print_json(answer)
    else:
        print(format_restore(answer, f"jupyter kerneldoctor restore {save.about.id} --names"))
    return 0


def _server_for(save: Save, kernel_id: str | None) -> Json:
    """Return the server, or the editor's watcher, that has the notebook's kernel now."""

    def runs_notebook(server: Json, kernel: Json) -> bool:
        path = kernel["notebook"] and os.path.join(server.get("root_dir") or "", kernel["notebook"])
        return bool(path) and os.path.realpath(path) == save.about.notebook

    kernels = running_kernels()
    found = [] if kernel_id else [server for server, each in kernels if runs_notebook(server, each)]
    own = [server for server, each in kernels if each["id"] == (kernel_id or save.about.kernel_id)]
    if len(found) > 1 and not (own and own[0] in found):
        raise CommandError("several kernels run that notebook. Choose one with --kernel-id.")
    if found or own:
        return own[0] if own and (own[0] in found or not found) else found[0]
    if kernel_id:
        raise CommandError(f"there is no kernel {kernel_id!r}; `status --json` lists them.")
    raise CommandError(
        f"no running kernel has that notebook. Open it, and run `%restore --from {save.about.id}`."
    )
