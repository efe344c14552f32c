"""This module collects the secrets that one kernel's output may contain."""

import functools
import itertools

from ...diagnosis.parsing.commands import arguments_in
from ...incidents.output_masking import OutputMasker
from ..state.snapshot import Snapshot


def masker_for(snapshot: Snapshot, command: str = "") -> OutputMasker:
    """`command` is the line of the command whose death is being filed."""
    sources = [run.source for run in (*snapshot.inherited_runs, *snapshot.runs)]
    commands = (*snapshot.dead_commands, (command, "".join(sources[-1:])))
    arguments = (each for dead in commands for each in _expanded_arguments(*dead))
    return OutputMasker(
        itertools.chain(snapshot.launch.secrets, snapshot.secrets, arguments), sources
    )


@functools.lru_cache(maxsize=128)
def _expanded_arguments(command: str, source: str) -> tuple[str, ...]:
    """Return the arguments that were not typed in the cell, and so came from a variable."""
    return tuple(each for each in arguments_in(command) if each not in source)
