"""Diagnoses a draft, and so makes an incident of it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone
from typing import Literal

from ..config import KernelDoctor
from ..containment import contained
from ..diagnosis.catalogue import Catalogue
from ..diagnosis.code import READ_CHARACTERS
from ..diagnosis.engine import diagnose, diagnose_error
from ..diagnosis.hang_and_worker_details import with_hang_or_worker_details
from ..diagnosis.memory_details import with_memory_details
from ..diagnosis.package_details import with_package_details
from ..diagnosis.python_frames import users_file
from ..model import Cell, Diagnosis, Evidence, Hang, Incident, Kind, Rescue
from ..system.installs.disk import read_text
from ..system.installs.duplicates import runtime_copies
from ..system.memory.shm import leftovers_in_shm
from . import rescue_reasons
from .draft import IncidentDraft
from .fingerprint import fingerprint
from .installed import Past, with_packages, with_suspects
from .store.incidents import new_id

_CHANGES_KEPT = 50


def build_incident(
    kind: Kind,
    draft: IncidentDraft,
    settings: KernelDoctor,
    catalogue: Catalogue,
    life_id: str | None,
    mapped_files: Sequence[str] | None,
    past: Past | None,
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
    if kind not in ("warning", "shutdown") and evidence.exit.signal != "SIGKILL":
        with contained("looking at what is installed"):
            evidence = with_packages(evidence)
            if past and draft.complete:
                evidence = with_suspects(evidence, past, draft.time)
    diagnosis = _diagnose(kind, evidence, catalogue)
    if kind == "death" and (runtime := _duplicated_runtime(diagnosis)):
        copies = runtime_copies(runtime, mapped_files, evidence.runtime)
        evidence = replace(evidence, runtime_copies=copies)
        diagnosis = diagnose(evidence, catalogue)
    if diagnosis.cause == "shared-memory-full" and (leftovers := leftovers_in_shm()):
        evidence = replace(evidence, findings=(*evidence.findings, leftovers))
        diagnosis = _diagnose(kind, evidence, catalogue)
    diagnosis = with_memory_details(diagnosis, evidence, settings.memory_advice)
    diagnosis = with_package_details(diagnosis, evidence)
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
        caller=evidence.caller,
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


def _diagnose(kind: Kind, evidence: Evidence, catalogue: Catalogue) -> Diagnosis:
    survived = diagnose_error(evidence, catalogue) if kind == "error" else None
    return survived or diagnose(evidence, catalogue)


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
