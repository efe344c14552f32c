"""This module adds what the loaded libraries say about a death. It reads the disk."""

from collections.abc import Sequence

from ...diagnosis.libraries import library_in_path
from ...incidents.draft import IncidentDraft
from ...model import Culprit, Finding
from ...system.installs.numpy_builds import knows_only_numpy_1


def with_loaded(draft: IncidentDraft, mapped: Sequence[str]) -> IncidentDraft:
    evidence = draft.evidence
    return draft.with_evidence(
        loaded_libraries=tuple(dict.fromkeys(filter(None, map(library_in_path, mapped)))),
    ).with_findings(_built_for_numpy_1(evidence.culprit, mapped))


def _built_for_numpy_1(culprit: Culprit | None, mapped: Sequence[str]) -> Finding | None:
    has_numpy_2 = any("/numpy/_core/_multiarray_umath." in path for path in mapped)
    if has_numpy_2 and culprit and culprit.library and knows_only_numpy_1(culprit.library):
        text = f"{culprit.library} looks for numpy 1's C interface, and numpy 2 is loaded."
        return Finding("built-for-numpy-1", text)
    return None
