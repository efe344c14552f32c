"""Diagnoses a draft, and so makes an incident of it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone
from typing import Literal

from ..config import KernelDoctor
from ..diagnosis.catalogue import Catalogue
from ..diagnosis.code import READ_CHARACTERS
from ..diagnosis.engine import diagnose, diagnose_error
from ..diagnosis.hang_and_worker_details import with_hang_or_worker_details
from ..diagnosis.memory_details import with_memory_details
from ..diagnosis.python_frames import users_file
from ..model import Cell, Diagnosis, Evidence, Hang, Incident, Kind, Rescue
from ..system.installs.disk import read_text
from ..system.installs.duplicates import runtime_copies
from . import rescue_reasons
from .draft import IncidentDraft
from .fingerprint import fingerprint
from .store.incidents import new_id

_CHANGES_KEPT = 20


def build_incident(
    kind: Kind,
    draft: IncidentDraft,
    settings: KernelDoctor,
    catalogue: Catalogue,
    life_id: str | None,
    mapped_files: Sequence[str] | None,
) -> Incident:
    if not settings.store_source:
        draft = draft.without_source()
    time = datetime.fromtimestamp(draft.time, timezone.utc)
    incident_id, cells = new_id(time, life_id), draft.history.cells
    evidence = replace(
        draft.evidence,
        incident_id=incident_id,
        users_file=_users_file(draft.evidence) if settings.store_source else None,
        kernel_name=draft.kernel.name,
        earlier_cells=cells[:-1] if draft.evidence.cell and not draft.evidence.origin else cells,
    )
    diagnosis = (kind == "error" and diagnose_error(evidence, catalogue)) or diagnose(
        evidence, catalogue
    )
    if kind == "death" and (runtime := _duplicated_runtime(diagnosis)):
        copies = runtime_copies(runtime, mapped_files, evidence.runtime)
        evidence = replace(evidence, runtime_copies=copies)
        diagnosis = diagnose(evidence, catalogue)
    diagnosis = with_memory_details(diagnosis, evidence, settings.memory_advice)
    incident = Incident(
        id=incident_id,
        time=time.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        kind=kind,
        kernel=draft.kernel,
        diagnosis=with_hang_or_worker_details(diagnosis, evidence),
        complete=draft.complete,
        fingerprint=fingerprint(kind, diagnosis, draft),
        notebook=draft.notebook,
        phase=evidence.phase,
        exit=evidence.exit,
        cell=evidence.cell,
        origin=evidence.origin,
        python_stack=evidence.python_stack,
        native_stack=evidence.native_stack,
        native_stack_note=draft.native_stack_note,
        culprit=evidence.culprit,
        runtime_copies=evidence.runtime_copies,
        runtime=evidence.runtime,
        memory=evidence.memory,
        output=draft.output,
        history=draft.history,
        arguments=evidence.arguments,
        changes=evidence.changes[:_CHANGES_KEPT],
        worker=evidence.worker_death.worker if evidence.worker_death else None,
        hang=Hang("stuck") if kind == "hang" else None,
        activity=evidence.activity,
    )
    if kind == "death" and draft.complete:
        reason = (
            rescue_reasons.never_held(incident) if settings.rescue else rescue_reasons.TURNED_OFF
        )
        return replace(incident, rescue=Rescue("none", reason))
    return incident


def _users_file(evidence: Evidence) -> Cell | None:
    """Read the user's file for the diagnosis. It is not stored."""
    if not (frame := users_file(evidence.python_stack)):
        return evidence.users_file
    source = read_text(os.path.join(evidence.runtime.cwd or "", frame.file), READ_CHARACTERS)
    has_line = source and frame.line and frame.line <= source.count("\n") + 1
    return Cell(source=source, line=frame.line) if has_line else None


def _duplicated_runtime(diagnosis: Diagnosis) -> Literal["openmp", "qt"] | None:
    words = diagnosis.cause.split("-") if diagnosis.category == "runtime-conflict" else []
    return "openmp" if "openmp" in words else "qt" if "qt" in words else None
