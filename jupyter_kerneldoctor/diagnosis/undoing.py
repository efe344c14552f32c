"""Words a change of packages, and asks for the releases from before it."""

from collections.abc import Iterable, Sequence

from ..model import Change
from .package_commands import Request

_MOST_NAMED = 4


def undo_request(changes: Iterable[Change]) -> Request:
    """A package that is merely new is left alone, since the user installed it for a reason."""
    return Request("install", tuple(filter(None, map(undoing, changes))), is_settled=True)


def undoing(change: Change) -> str | None:
    if not change.previous:
        return None
    version, _, build = change.previous.partition("=")
    needs_build = build and change.version in (None, version)
    return f"{change.package}={change.previous}" if needs_build else f"{change.package}=={version}"


def described(changes: Sequence[Change]) -> str:
    parts = [one_described(each) for each in changes[:_MOST_NAMED]]
    more = len(changes) - len(parts)
    return ", ".join(parts) + f", and {more} more" * (more > 0)


def one_described(change: Change) -> str:
    name, before = change.package, (change.previous or "").partition("=")[0]
    if not before:
        return f"{name} {change.version or ''} is new".replace("  ", " ")
    if not change.version:
        return f"{name} {before} was removed"
    if before == change.version:
        return f"{name} {before} is another build"
    return f"{name} went from {before} to {change.version}"
