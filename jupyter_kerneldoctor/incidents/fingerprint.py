"""Recognises the same crash on another day."""

import os
import re

from ..model import Diagnosis, Evidence, Kind
from .draft import IncidentDraft


def fingerprint(kind: Kind, diagnosis: Diagnosis, draft: IncidentDraft) -> str:
    """Hash what stays the same between two runs: no pids, addresses, sizes or cell numbers."""
    import hashlib  # Late, as it brings 3 MB of OpenSSL into a watcher.

    evidence = draft.evidence
    culprit = evidence.culprit
    place: list[object]
    if culprit and culprit.function:
        place = [culprit.package or os.path.basename(culprit.library or ""), culprit.function]
    elif diagnosis.category == "out-of-memory" and evidence.exit.signal != "SIGABRT":
        # The line that happened to be running differs from one time to the next.
        place = [evidence.cell.source if evidence.cell else None, draft.notebook]
    else:
        said = [clue.text for clue in diagnosis.evidence if clue.source in ("stderr", "stdout")]
        place = [
            [re.sub(r"(?i)0x[0-9a-f]+|[0-9a-f-]{32,}|\d+", "#", text) for text in said[:1]],
            [frame.function for frame in evidence.python_stack[:1]],
            _fatal_code(evidence) or [draft.kernel.name, evidence.phase],
        ]
    parts = (kind, diagnosis.cause, evidence.exit.signal, place)
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _fatal_code(evidence: Evidence) -> str | None:
    cell = evidence.cell
    if cell is None or cell.source is None:
        return None
    lines = cell.source.split("\n")[cell.line - 1 : cell.line] if cell.line else [cell.source]
    return "".join(lines).strip()
