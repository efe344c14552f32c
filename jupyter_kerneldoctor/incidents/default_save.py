"""Decides which save `%restore` means, when it is given none."""

from collections.abc import Sequence

from ..model import Runtime
from . import rescue_reasons as reasons
from .saves import choice
from .store.saves import RescueError, Save


def default_save(
    saves: Sequence[Save], kernel_id: str, notebook: str | None, runtime: Runtime
) -> Save:
    """`saves` are newest first, and `notebook` is a real path."""
    abouts = [(each, each.about) for each in saves if not each.about.notebook_deleted]
    for save, about in abouts:
        is_kernels = about.kernel_id == kernel_id and not (notebook and about.notebook)
        if is_kernels or (notebook and about.notebook == notebook):
            return save
    latest: dict[str, Save] = {}  # of each notebook or console
    for save, about in abouts:
        is_here = (about.cwd, about.interpreter) == (runtime.cwd, runtime.interpreter)
        if is_here and not (notebook and about.notebook):
            latest.setdefault(about.notebook or about.kernel_id, save)
    found = list(latest.values())
    # An editor's kernel has a new id after each restart, so restored saves are no rivals.
    if found and all(each.about.was_restored and not each.about.notebook for each in found[1:]):
        return found[0]
    raise RescueError(choice(reasons.AMBIGUOUS, found) if found else choice(reasons.NO_SAVE, saves))


def earlier_save(saves: Sequence[Save], latest: Save) -> Save | None:
    """Return the same notebook's previous save that was never restored, if there is one."""

    def is_relative(other: Save) -> bool:
        one, two = other.about, latest.about
        is_same = one.kernel_id == two.kernel_id or (one.notebook and one.notebook == two.notebook)
        return bool(is_same) and one.time < two.time and not one.was_restored

    return next(filter(is_relative, saves), None)
