"""Words what a restore could not make as it was, outside the variables. It quotes no value."""

from collections.abc import Iterable, Mapping, Sequence

from ..diagnosis.parsing.terminal_text import one_line
from ..serial import Json

_MOST_NAMED, _LONGEST_NAME = 12, 200
_SENTENCES = {
    "interrupted": "The restore was interrupted, so options and random streams may not be back. "
    "Restore again to get them.",
    "folder-gone": "The working folder {} is gone, so relative paths now lead somewhere else.",
    "folder": "The working folder is now {}, as it was in the old kernel.",
    "version": "These packages have changed, and may give other results: {}.",
    "edited": "These modules were edited after their import, so their new code is used, with only "
    "the globals that had changed since: {}.",
    "other-class": "These classes have been defined differently since, and restored objects belong "
    "to their old definitions: {}.",
    "set-since": "You have set these since, so they were left as they are: {}.",
    "held": "These may be wrong, so they come back only with `%restore --all`: {}.",
    "not-restored": "These could not be restored: {}.",
    "as-imported": "These could not be saved, so they are as their import makes them: {}.",
    "unsettled": "The statement that was running had changed these, and they are as they were "
    "before it: {}.",
    "password": "These environment variables were typed at getpass, so they were not saved: {}.",
    "call": "What these calls set up does not come back, so run them again if you need it: {}.",
    "graph": "These hold tensors that have lost their autograd graph, so compute them again before "
    "you call backward: {}.",
    "frozen": "These hold copies of your functions, which no longer follow changes to your global "
    "variables: {}.",
    "numba-stream": "numba's own random stream does not come back, so seed it again if it matters.",
    "gpu-stream": "The GPU's random stream starts again from its seed.",
    "database": "Tables in an in-memory database do not come back: {}.",
    "thread": "Threads do not come back: {}.",
    "task": "Background tasks do not come back: {}.",
    "program": "Subprocesses do not come back: {}.",
    "outputs": "Earlier outputs, such as `Out[3]` and `_3`, do not come back.",
    "untracked": "You have many modules of your own, and the globals of {} of them were not saved.",
}


def sentences(notes: Iterable[Sequence[str]], upgraded: Mapping[str, Json]) -> list[str]:
    """Each note is a kind and a subject. `upgraded` has the changes of version, by package."""
    subjects: dict[str, list[str]] = {why: [] for why in _SENTENCES}
    for why, subject in notes:
        named = version_change(upgraded[subject]) if why == "version" else subject
        subjects[why].append(one_line(named)[:_LONGEST_NAME])
    return [_SENTENCES[why].format(listed(names)) for why, names in subjects.items() if names]


def listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f", and {more} more" if more > 0 else "")


def version_change(change: Json) -> str:
    is_known = change.get("old") and change.get("new")
    how = f"from {change['old']} to {change['new']}" if is_known else "installed again"
    return f"{change['subject']} ({how})"
