"""`jupyter kerneldoctor status` shows running servers, their kernels, and recent deaths."""

import argparse

from .. import units
from ..diagnosis.parsing.terminal_text import one_line
from ..incidents.rescue_reasons import save_line
from ..incidents.store.incidents import IncidentStore
from ..serial import Json, to_json
from ..standalone import enabling
from ..version import __version__
from .listing import format_entry
from .lookup import latest, open_saves, open_store
from .servers import running_servers
from .terminal import add_json_flag, print_json, styled

_RECENT_DEATHS, _RECENT_INCIDENTS = 5, 50
_ENABLED = {
    True: "kerneldoctor is enabled",
    False: "kerneldoctor has moved or been removed: run `jupyter kerneldoctor enable` again",
    None: "through `run`",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    found, store = running_servers(), open_store()
    servers = [server for server in found if server["url"]]
    alone = [kernel for each in found if not each["url"] for kernel in each["kernels"]]
    if arguments.json:
        own = {kernel["id"] for kernel in alone}
        kernels = [
            each for server in servers for each in server["kernels"] if each["id"] not in own
        ]
        kernels += alone
        incidents = store.list(limit=_RECENT_INCIDENTS)
        print_json(
            {"version": __version__, "kernels": kernels, "servers": servers, "incidents": incidents}
        )
        return 0
    for server in servers:
        _print_server(server)
    if not servers:
        print("No Jupyter server is running.\n")
    _print_standalone(alone)
    _print_saves(store)
    if deaths := latest(store, _RECENT_DEATHS):
        print(
            styled("Recent deaths and hangs"),
            *(f"  {format_entry(death)}" for death in deaths),
            sep="\n",
        )
        print("\n`jupyter kerneldoctor show` explains the latest.")
    else:
        print("No kernel has died.")
    return 0


def _print_server(server: Json) -> None:
    is_on = server["extension"] == "on"
    state = styled(f"kerneldoctor is {server['extension']}", "green" if is_on else "yellow")
    print(f"{styled(one_line(server['url']))}  {state}")
    _print_kernels(server["kernels"])
    if not server["kernels"]:
        print(f"  {one_line(server['problem'] or 'No kernels.')}")
    print()


def _print_standalone(kernels: list[Json]) -> None:
    works = enabling.works()
    if kernels or works is not None:
        print(f"{styled('Editors and other launchers')}  {_ENABLED[works]}")
        _print_kernels(kernels)
        print("" if kernels else "  No kernels.\n")


def _print_saves(store: IncidentStore) -> None:
    manager = open_saves(store)
    manager.delete_expired()
    if saves := manager.all():
        total = units.size(sum(each.bytes_written() for each in saves))
        print(f"{styled('Saved variables')}  {units.counted(len(saves), 'save')}, {total} on disk")
        print(*(save_line(to_json(each.about)) for each in saves[:_RECENT_DEATHS]), "", sep="\n")


def _print_kernels(kernels: list[Json]) -> None:
    for kernel in kernels:
        facts = [kernel["notebook"] or kernel["id"], kernel["name"], kernel.get("state")]
        facts += [_memory(kernel["memory"]), f"watch: {kernel['watch']}"]
        print("  " + "  ".join(one_line(fact) for fact in facts if fact))
        if kernel.get("watch_reason"):
            print(f"    {styled(one_line(kernel['watch_reason']), 'dim')}")


def _memory(memory: Json) -> str | None:
    if not (memory["used"] and memory["limit"]):
        return None
    text = (
        f"{units.size(memory['used'])} of {units.size(memory['limit'])} ({memory['limit_source']})"
    )
    if memory.get("gpu_used"):
        text += f", GPU {units.size(memory['gpu_used'])} of {units.size(memory['gpu_limit'])}"
    return text
