"""`jupyter kerneldoctor script` prints the cells that a dead kernel ran."""

import argparse

from ..incidents.report.script import NoScript, reproducer
from .lookup import find_incident
from .report import add_id_and_output as add_arguments
from .report import write_output
from .terminal import CommandError

__all__ = ["add_arguments", "run"]


def run(arguments: argparse.Namespace) -> int:
    try:
        script = reproducer(find_incident(arguments.id))
    except NoScript as reason:
        raise CommandError(str(reason)) from None
    write_output(script, arguments.output)
    return 0
