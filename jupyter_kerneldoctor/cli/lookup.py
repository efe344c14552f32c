"""Finds stored incidents, for the commands that need no server."""

import argparse
import math
import sys
from typing import TYPE_CHECKING

from ..incidents.store.flights import flights_folder
from ..incidents.store.incidents import IncidentStore
from ..model import Incident
from ..serial import Json, from_json
from .terminal import CommandError, print_error

if TYPE_CHECKING:
    from ..incidents.saves import SaveManager

SERIOUS_KINDS = ("death", "worker", "hang")


def open_store() -> IncidentStore:
    """Return the store, once the deaths that took their server or watcher with them are in it."""
    store = IncidentStore(print_error)
    if any(flights_folder().glob("*.json")):
        from ..incidents.flight_recovery import FlightRecovery  # It is slow to load.

        saves = open_saves(store)
        FlightRecovery(saves.incidents, saves, print_error).look(())
    return store


def open_saves(store: IncidentStore) -> "SaveManager":
    from ..config import config_from_files, read_settings
    from ..incidents.manager import IncidentManager
    from ..incidents.saves import SaveManager

    settings = read_settings([config_from_files()], print_error)
    # A server's own settings are not known here, so nothing is pruned by these.
    settings.max_incidents, settings.max_store_bytes = sys.maxsize, sys.maxsize
    settings.max_age_days = math.inf
    return SaveManager(settings, IncidentManager(settings, print_error, [], store=store))


def add_id_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "id", nargs="?", metavar="ID", help="an id, or its start or end (default: the latest death)"
    )


def latest(store: IncidentStore, count: int, kinds: tuple[str, ...] = SERIOUS_KINDS) -> list[Json]:
    """`kinds` may also name a cause."""
    named = ((each, {each["kind"], each["diagnosis"]["cause"]}) for each in store.list())
    return [incident for incident, names in named if not names.isdisjoint(kinds)][:count]


def find_stored(
    store: IncidentStore, wanted: str | None, kinds: tuple[str, ...] = SERIOUS_KINDS
) -> Json:
    if wanted is None:
        ids = [incident["id"] for incident in latest(store, 1, kinds)]
    elif exact := store.get(wanted):
        return exact
    else:
        ids = [incident["id"] for incident in store.list()] if wanted else []
        ids = [each for each in ids if each.startswith(wanted) or each.endswith(wanted)]
    if len(ids) > 1:
        raise CommandError(f"{wanted!r} fits {len(ids)} incidents; give more of the id.")
    if found := ids and store.get(ids[0]):
        return found
    if wanted is None:
        raise CommandError(
            "no kernel death is stored. To diagnose a saved log, use `explain FILE`."
        )
    raise CommandError(f"there is no incident {wanted!r}; `list` shows the stored ones.")


def find_incident(wanted: str | None) -> Incident:
    return from_json(Incident, find_stored(open_store(), wanted))
