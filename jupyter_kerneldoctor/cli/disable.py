"""`jupyter kerneldoctor disable` removes the block that `enable` wrote."""

import argparse
from pathlib import Path

from ..diagnosis.parsing.terminal_text import one_line
from ..standalone import enabling
from .enable import change_each_file


def run(arguments: argparse.Namespace) -> int:
    changed = []

    def disable(path: Path) -> None:
        if enabling.disable(path):
            changed.append(path)
            print(f"Removed our block from {one_line(str(path))}")

    status = change_each_file(disable)
    if not status:
        print("Running kernels stay watched until they end." if changed else "It was not enabled.")
    return status
