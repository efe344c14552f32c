"""Keeps what trials have shown about a crash with its incident, and with later ones like it."""

from collections.abc import Iterable
from dataclasses import replace

from ..model import Fix, Incident
from ..serial import Json, from_json, to_json


def changes_from(result: Json, stored: Json) -> Json:
    """`result` is that of `minimize` or of `find-fix`."""
    if "script" in result:
        return {"reproducer": {name: result[name] for name in result if name != "trials"}}
    if not result["fix"]:
        return {}
    others = [fix for fix in stored["diagnosis"]["fixes"] if fix != stored.get("proven_fix")]
    diagnosis = stored["diagnosis"] | {"fixes": [result["fix"], *others]}
    return {"proven_fix": result["fix"], "diagnosis": diagnosis}


def with_proven_fix(incident: Incident, earlier: Iterable[Json]) -> Incident:
    """Add an earlier proven fix, unless it is for another environment or version, or has failed."""
    cells = [cell.source for cell in incident.history.cells]
    for other in earlier:
        fix = from_json(Fix, other["proven_fix"])
        is_same_install = (
            other.get("runtime", {}).get("prefix") == incident.runtime.prefix
            and other.get("culprit") == to_json(incident.culprit)
            and _changed(other.get("changes", ())) == _changed(to_json(incident.changes))
        )
        was_in_use = any(fix.command and fix.command in source for source in cells)
        if is_same_install and not was_in_use:
            diagnosis = replace(incident.diagnosis, fixes=(fix, *incident.diagnosis.fixes))
            return replace(incident, proven_fix=fix, diagnosis=diagnosis)
    return incident


def _changed(changes: Iterable[Json]) -> set[tuple[str, str | None]]:
    return {(each["package"], each["version"]) for each in changes if each.get("is_involved")}
