"""`jupyter kerneldoctor minimize` finds the shortest script that dies the same way."""

import argparse
import os
import sys

from .report import write_output
from .terminal import CommandError
from .trials import add_trial_arguments, run_trials


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trial_arguments(parser)
    parser.add_argument("-o", "--output", metavar="FILE", help="write to FILE, not to stdout")


def run(arguments: argparse.Namespace) -> int:
    file = arguments.output
    if file and (os.path.isdir(file) or not os.access(os.path.dirname(file) or ".", os.W_OK)):
        raise CommandError(f"cannot write {file}: give a file in a folder that you may write to.")
    result = run_trials("minimize", arguments)
    write_output(result["script"], file)
    print(f"{result['note']} That took {result['trials']} trials.", file=sys.stderr)
    return 0
