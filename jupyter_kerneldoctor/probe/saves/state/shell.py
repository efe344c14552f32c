"""This module carries over IPython's extensions and magics, and pyplot's open figures."""

from __future__ import annotations

import contextlib
import io
import sys
from typing import Any

from ..objects.definitions import autoreloader
from ..paths import ABSENT

_OF_AUTORELOAD = ("enabled", "check_all", "autoload_obj", "modules", "skip_modules")


def extensions(shell: Any) -> list[str]:
    order = {name.rpartition("extensions.")[2]: at for at, name in enumerate(list(sys.modules))}
    return sorted(shell.extension_manager.loaded, key=lambda name: order.get(name, 0))


def read_autoreload() -> Any:
    reloader = autoreloader()
    return (
        {k: getattr(reloader, k) for k in _OF_AUTORELOAD if hasattr(reloader, k)}
        if reloader
        else ABSENT
    )


def write_autoreload(values: dict[str, Any]) -> None:
    reloader = autoreloader()
    vars(reloader).update(values)
    reloader.check(check_all=True, do_reload=False)  # An edit counts from now.


def read_own_magics(shell: Any) -> Any:
    found = {
        (kind, name): magic
        for kind, magics in shell.magics_manager.magics.items()
        for name, magic in magics.items()
        if getattr(magic, "__module__", None) == "__main__"
    }
    return found or ABSENT


def write_own_magics(shell: Any, magics: dict[tuple[str, str], Any]) -> None:
    for (kind, name), magic in magics.items():
        shell.magics_manager.magics[kind][name] = magic


def run_magic(shell: Any, name: str, line: str) -> None:
    if name == "pylab":  # The names that it would set are variables.
        name, line = "matplotlib", " ".join(e for e in line.split() if not e.startswith("-"))
    with contextlib.redirect_stdout(io.StringIO()):
        shell.run_line_magic(name, line)


def open_figures() -> list[Any]:
    """Return pyplot's figures, with the current one last."""
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return [each.canvas.figure for each in helpers.Gcf.figs.values()] if helpers else []


def read_figures() -> Any:
    """The inline backend closes all figures at the end of a cell."""
    figures = open_figures()
    backend = figures and dict.get(sys.modules["matplotlib"].rcParams, "backend")
    return ABSENT if not figures else [] if "inline" in str(backend) else figures


def write_figures(figures: list[Any], set_since: list[Any]) -> None:
    """A figure joins pyplot as it is unpickled."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    for figure in open_figures() if pyplot else ():
        if figure not in (*figures, *set_since):
            pyplot.close(figure)  # type: ignore[union-attr]
    for figure in figures:
        sys.modules["matplotlib._pylab_helpers"].Gcf.set_active(figure.canvas.manager)
