"""Words a diagnosis for a log, which other people read and keep.

A stored diagnosis may quote output, paths and names. This one is built again from the catalogue's
templates, numbers and the name of an installed package, so nothing needs to be filtered out."""

from dataclasses import replace

from ...diagnosis import facts, wording
from ...diagnosis.catalogue import Catalogue
from ...diagnosis.memory_details import with_memory_details
from ...diagnosis.package_templates import PACKAGE_COMMAND
from ...model import (
    Cell,
    Clue,
    Culprit,
    Diagnosis,
    Evidence,
    Incident,
    Runtime,
    Worker,
    WorkerDeath,
)

_WAITS_THAT_NAME_A_PLACE = {"socket": "waiting on a socket", "file": "waiting for a file"}


def diagnosis_for_log(incident: Incident, catalogue: Catalogue) -> Diagnosis:
    stored, evidence = incident.diagnosis, _without_text(incident)
    bare = Diagnosis(stored.category, stored.cause, stored.confidence, "", "", _doing(incident))
    cause = next((each for each in catalogue.causes if each.id == stored.cause), None)
    if cause is None:  # Another server, with other causes, filed it.
        return bare
    values = facts.gather(evidence, {})
    templates = (stored.confidence == "likely" and cause.likely_summary) or cause.summary
    if incident.kind == "error":
        templates = cause.survived_summary or templates
    advice = [*cause.fixes, *(fix for remedy in catalogue.remedies for fix in remedy.fixes)]
    ours = set(wording.fixes(advice, values, evidence))
    # Which tool changes a package is not known here, but such a command names only listed ones.
    of_packages = [each for each in advice if PACKAGE_COMMAND.fullmatch(each.command or "")]
    texts = {fix.text for fix in wording.fixes(of_packages, values, evidence) if fix.command}
    diagnosis = replace(
        bare,
        summary=wording.summary(templates, values) or f"{cause.title}.",
        explanation=wording.fill(cause.explanation, values) or "",
        fixes=tuple(fix for fix in stored.fixes if fix in ours or fix.text in texts),
        docs=cause.docs,
    )
    return with_memory_details(diagnosis, evidence)


def _without_text(incident: Incident) -> Evidence:
    cell, culprit, runtime = incident.cell, incident.culprit, incident.runtime
    worker = incident.memory.worker and replace(incident.memory.worker, name=None)
    return Evidence(
        exit=incident.exit,
        phase=incident.phase,
        cell=cell and Cell(execution_count=cell.execution_count, line=cell.line),
        origin=incident.origin,
        culprit=Culprit(culprit.package, culprit.version, None) if culprit else None,
        # The interpreter and its folder are needed for a command that installs a package.
        runtime=Runtime(
            os=runtime.os,
            language=runtime.language,
            interpreter=runtime.interpreter,
            prefix=runtime.prefix,
            installer=runtime.installer,
            needs_uv=runtime.needs_uv,
        ),
        memory=replace(incident.memory, variables=(), neighbours=(), worker=worker),
        incident_id=incident.id,
        worker_death=WorkerDeath(Worker(None, "")) if incident.worker else None,
    )


def _doing(incident: Incident) -> tuple[Clue, ...]:
    """Return what a stuck kernel's cell is doing, without a library, path or address."""
    if not (incident.activity and incident.activity.threads):
        return ()
    thread, line = incident.activity.threads[0], incident.cell and incident.cell.line
    doing = _WAITS_THAT_NAME_A_PLACE.get(thread.state, thread.doing)
    if thread.state in ("computing", "lock", "unknown"):
        doing = doing.partition(" in ")[0]
    return (Clue("stack", f"{f'line {line}' if line else 'the kernel'} is {doing}."),)
