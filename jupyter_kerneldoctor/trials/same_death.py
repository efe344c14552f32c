"""Says whether a trial died in the way that the user's kernel did."""

from ..model import Incident


def is_same_death(death: Incident, original: Incident) -> bool:
    if death.fingerprint == original.fingerprint:
        return True
    if original.culprit and original.culprit.function:
        return False
    # A fingerprint with no native function holds the cell's text, which the trial has changed.
    return _outline(death) == _outline(original) and (
        not (line := _fatal_line(original)) or _fatal_line(death) in line
    )


def _outline(incident: Incident) -> tuple[object, ...]:
    return incident.kind, incident.diagnosis.cause, incident.exit, incident.phase


def _fatal_line(incident: Incident) -> str:
    cell = incident.cell
    if not (cell and cell.source and cell.line) or incident.diagnosis.category == "out-of-memory":
        return ""
    return "".join(cell.source.split("\n")[cell.line - 1 : cell.line]).strip()
