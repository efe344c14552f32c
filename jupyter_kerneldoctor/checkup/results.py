"""Defines what a checkup finds."""

from dataclasses import dataclass
from typing import Literal

from ..model import Diagnosis, Fix, Runtime

# A fault was seen to fail, or cannot work. A warning may never bite.
CheckStatus = Literal["ok", "skipped", "warning", "fault"]


@dataclass(frozen=True)
class Check:
    id: str
    status: CheckStatus
    summary: str
    evidence: tuple[str, ...] = ()
    fixes: tuple[Fix, ...] = ()
    diagnosis: Diagnosis | None = None
    same_as: str | None = None  # the id of the check that reports this finding to people


@dataclass(frozen=True)
class KernelCheckup:
    name: str
    runtime: Runtime
    checks: tuple[Check, ...]

    def count(self, status: CheckStatus) -> int:
        return sum(check.status == status and not check.same_as for check in self.checks)


def fixes_from(diagnosis: Diagnosis) -> tuple[Fix, ...]:
    """Return the fixes, without the advice to run a checkup or to get a script of the cells."""
    ours = "jupyter kerneldoctor"
    return tuple(fix for fix in diagnosis.fixes if not (fix.command or "").startswith(ours))
