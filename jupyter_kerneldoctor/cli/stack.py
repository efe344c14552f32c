"""`jupyter kerneldoctor stack` shows what a busy kernel is doing."""

import argparse

from ..diagnosis.parsing.terminal_text import one_line
from ..incidents.report.text import format_line
from ..model import Activity
from ..serial import Json, from_json
from .servers import ask, running_kernels
from .stack_text import activity_sections, print_sections
from .terminal import CommandError, add_json_flag, print_json, styled


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "kernel",
        nargs="?",
        metavar="KERNEL",
        help="the start of a kernel's id, or its notebook (default: the busy one)",
    )
    parser.add_argument("--all", action="store_true", help="show Jupyter's own threads too")
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    server, kernel = _choose(running_kernels(), arguments.kernel)
    answer = ask(server, "GET", f"api/kerneldoctor/kernels/{kernel['id']}/activity")
    if arguments.json:
        print_json(answer)
        return 0
    activity = from_json(Activity, answer)
    lines = (styled(one_line(activity.summary)), format_line(activity.cell), activity.note)
    print(*filter(None, lines), sep="\n")
    print_sections(activity_sections(activity, arguments.all))
    return 0


def _choose(kernels: list[tuple[Json, Json]], wanted: str | None) -> tuple[Json, Json]:
    def fits(kernel: Json) -> bool:
        if wanted is None:
            return kernel["state"] in ("busy", "starting")
        return kernel["id"].startswith(wanted) or f"/{kernel['notebook']}".endswith(f"/{wanted}")

    if not kernels:
        raise CommandError("no kernel of yours is running under kerneldoctor's watch.")
    fitting = [each for each in kernels if fits(each[1])] or (kernels if wanted is None else [])
    if len(fitting) == 1:
        return fitting[0]
    choices = (
        f"{each['id'][:8]} ({each['notebook'] or each['name']}, {each['state']})"
        for _, each in fitting or kernels
    )
    problem = "say which kernel" if fitting else f"there is no kernel {wanted!r}; there are"
    raise CommandError(f"{problem}: {', '.join(choices)}.")
