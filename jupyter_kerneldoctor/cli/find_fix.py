"""`jupyter kerneldoctor find-fix` runs a crash again with each remedy, until one works."""

import argparse

from ..diagnosis.parsing.terminal_text import one_line
from .terminal import add_json_flag, print_json, styled
from .trials import add_trial_arguments, run_trials


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trial_arguments(parser)
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    result = run_trials("find-fix", arguments)
    if (fix := result["fix"]) and fix["risk"]:  # So that whatever shows the text shows the risk.
        fix["text"] += f" Risk: {fix['risk']}"
    if arguments.json:
        print_json(result)
        return 0
    for skipped in result["skipped"]:
        print(one_line(f"Not tried: {skipped['change']}. {skipped['reason']}"))
    print(styled(one_line(result["summary"])))
    if fix:
        print(f"{one_line(fix['text'])}\n    {one_line(fix['command'])}")
    return 0
