"""`jupyter kerneldoctor enable` has every IPython kernel watched, in any editor."""

import argparse
from collections.abc import Callable
from pathlib import Path

from ..diagnosis.parsing.terminal_text import one_line
from ..standalone import enabling
from .terminal import print_error


def run(arguments: argparse.Namespace) -> int:
    def enable(path: Path) -> None:
        enabling.enable(path)
        print(f"Wrote a marked block to {one_line(str(path))}")

    if status := change_each_file(enable):
        return status
    print(
        "Each IPython kernel that you start from now on is watched, in any editor or environment."
    )
    print("Restart the ones that are running. `jupyter kerneldoctor disable` undoes this.")
    return 0


def change_each_file(change: Callable[[Path], None]) -> int:
    status = 0
    for path in enabling.config_files():
        try:
            change(path)
        except (OSError, ValueError) as error:
            print_error(f"left {path} as it is: {getattr(error, 'strerror', None) or error}")
            status = 1
    return status
