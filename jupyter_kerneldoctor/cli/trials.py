"""Asks for consent, shows progress and stores the result, for `minimize` and `find-fix`."""

import argparse
import contextlib
import math
import sys

from ..diagnosis.parsing.terminal_text import one_line, printable
from ..incidents.trial_results import changes_from
from ..serial import Json
from ..system.memory.limits import parse_size
from ..trials.job import Goal, Job, Options
from .lookup import add_id_argument, find_stored, open_store
from .servers import ask_any
from .terminal import CommandError

_OUTCOMES = {"fixed": "fixed", "same": "no fix", "error": "error"}


def add_trial_arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument("--yes", action="store_true", help="run the code without asking")
    parser.add_argument("--timeout", type=_seconds, metavar="SECONDS", help="limit of one run")
    parser.add_argument("--memory", type=_size, metavar="SIZE", help="limit of one run, as 4G")
    parser.add_argument("--network", action="store_true", help="let the code use the network")
    parser.add_argument(
        "--unprotected", action="store_true", help="let rearranged code act on your real files"
    )


def run_trials(goal: Goal, arguments: argparse.Namespace) -> Json:
    store = open_store()
    incident = find_stored(store, arguments.id, ("death", "worker", "handler-raised"))
    known = ask_any(f"api/kerneldoctor/incidents/{incident['id']}/environment") or {}
    limits = arguments.timeout, arguments.memory
    options = Options(known.get("variables"), *limits, arguments.network, arguments.unprotected)
    with contextlib.closing(Job(goal, incident, options)) as job:
        for news in job.news():
            match news:
                case {"question": question}:
                    job.answer(_agrees(question, arguments.yes))
                case {"progress": text} if sys.stderr.isatty():
                    print(f"\r\x1b[K{one_line(text)[:70]}", end="", file=sys.stderr, flush=True)
                case {"trial": trial}:
                    _say(f"{_OUTCOMES[trial['outcome']]:7} {trial['change']}: {trial['detail']}")
                case {"refusal": {"message": message}}:
                    _say("", end="")
                    raise CommandError(message)
                case {"cancelled": _}:
                    raise CommandError("nothing more was run.")
                case {"result": result}:
                    _say("", end="")
                    if stored := store.get(incident["id"]):
                        store.update(incident["id"], changes_from(result, stored))
                    return dict(result)
    raise CommandError("the trials ended without a result.")


def _agrees(question: Json, is_agreed: bool) -> bool:
    _say(f"{question['text']}\n")
    for step in question["code"]:
        name = f"In [{step['execution_count'] or ' '}]"
        for line in printable(step["source"]).split("\n"):
            _say(f"  {name:9}| {line}")
            name = ""
    _say("\n".join(["", *map(one_line, question["notes"])]))
    if is_agreed:
        return True
    if not (sys.stdin and sys.stdin.isatty()):
        raise CommandError(
            "there is no terminal to ask on, so nothing was run. Add --yes to agree."
        )
    _say("Run it? [y/N] ", end="")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _say(text: str, end: str = "\n") -> None:
    over_progress = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(over_progress + printable(text), end=end, file=sys.stderr, flush=True)


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError("must be a number of seconds, above 0")


def _size(text: str) -> int:
    if size := parse_size(text):
        return size
    raise argparse.ArgumentTypeError("must be a size, such as 500M or 4G")
