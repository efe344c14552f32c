"""This module gives the kernel `%restore`, unless the user has a magic of that name."""

from __future__ import annotations

import sys
from typing import Any, Callable

_NAME = "restore"
_USAGE = "%restore [NAME ...] [--all] [--from ID]"
_LONGEST_LINE = 100_000


def usage_error(message: str) -> Exception:
    error: Exception = sys.modules["IPython.core.error"].UsageError(message)
    return error


def add_restore_magic(shell: Any, run: Callable[[dict[str, Any]], None]) -> None:
    def restore(line: str) -> None:
        """Bring back the variables that Kernel Doctor saved when a kernel crashed.

        %restore            takes this notebook's latest save, and keeps names that you set since.
        %restore NAME ...   takes only these, even if you have set them since.
        %restore --all      takes all of them, even those that you have set since.
        %restore --from ID  takes another save. The id is the end of its incident's id.
        """
        run(_parse(line))

    magics = shell.magics_manager
    if _NAME not in (*magics.magics["line"], *getattr(magics, "lazy_magics", ())):
        shell.register_magic_function(restore, "line", _NAME)
        shell.prefilter_manager.register_checker(_NotWithoutPercent(shell, restore))


def _parse(line: str) -> dict[str, Any]:
    words = line.partition("#")[0].replace(",", " ").replace("--from=", "--from ").split()
    asked: dict[str, Any] = {"names": [], "all": False, "save": None}
    rest = iter(words)
    for word in rest:
        if word == "--all":
            asked["all"] = True
        elif word == "--from":
            asked["save"] = next(rest, "")
        else:
            asked["names"].append(word)
    is_odd = asked["save"] == "" or any(name.startswith("-") for name in asked["names"])
    if is_odd or len(line) > _LONGEST_LINE:
        raise usage_error(f"Write it as {_USAGE}")
    return asked


class _NotWithoutPercent:
    """IPython would run the magic for `restore(model)` too, where Python raises a NameError."""

    priority, enabled = 699, True  # It comes just before IPython's own check.

    def __init__(self, shell: Any, magic: object) -> None:
        self._shell, self._magic = shell, magic

    def check(self, line: Any) -> object:
        if line.ifun == _NAME and self._shell.magics_manager.magics["line"][_NAME] is self._magic:
            return self._shell.prefilter_manager.get_handler_by_name("normal")
        return None
