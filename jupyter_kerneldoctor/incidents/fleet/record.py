"""Writes an incident as one line for the server's log, with no source, output or value."""

import contextlib
import getpass
import json
import os
import re
from dataclasses import dataclass

from ...model import Incident
from ...probe.mark import MARK
from ...serial import to_json

VERSION = 1
_LONGEST_VALUE = 200
_NOT_IN_A_VALUE = re.compile(r'[{}"\\\x00-\x1f]')  # so that a record ends at the first brace


@dataclass(frozen=True, slots=True)
class Record:
    id: str
    time: str
    kind: str
    cause: str
    user: str | None = None
    image: str | None = None
    category: str | None = None
    confidence: str | None = None
    package: str | None = None
    version: str | None = None
    fingerprint: str | None = None
    peak: int | None = None
    limit: int | None = None
    asked: int | None = None


def record_of(incident: Incident) -> Record:
    diagnosis, culprit, memory = incident.diagnosis, incident.culprit, incident.memory
    return Record(
        incident.id,
        incident.time,
        incident.kind,
        diagnosis.cause,
        user=_user(),
        image=incident.runtime.image,
        category=diagnosis.category,
        confidence=diagnosis.confidence,
        package=culprit.package if culprit else None,
        version=culprit.version if culprit else None,
        fingerprint=incident.fingerprint,
        peak=memory.peak,
        limit=memory.limit,
        asked=memory.asked,
    )


def line_of(record: Record) -> str:
    fields = {
        name: _NOT_IN_A_VALUE.sub("?", value)[:_LONGEST_VALUE] if isinstance(value, str) else value
        for name, value in to_json(record).items()
    }
    return json.dumps({MARK: VERSION, **fields}, separators=(",", ":"))


def _user() -> str | None:
    with contextlib.suppress(KeyError, OSError):  # A container's uid may have no name.
        return os.environ.get("JUPYTERHUB_USER") or getpass.getuser()
    return None
