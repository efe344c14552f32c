"""A draft is an incident that has not been diagnosed yet."""

from dataclasses import dataclass, field, replace

from ..model import Evidence, Finding, History, KernelRef, Output


@dataclass(frozen=True)
class IncidentDraft:
    """Flight records store a draft, so its fields are part of that format."""

    time: float
    kernel: KernelRef
    notebook: str | None
    evidence: Evidence
    output: Output = field(default_factory=Output)
    history: History = field(default_factory=History)
    native_stack_note: str | None = None
    complete: bool = True

    def with_evidence(self, **changes: object) -> "IncidentDraft":
        return replace(self, evidence=replace(self.evidence, **changes))  # type: ignore[arg-type]

    def with_findings(self, *findings: Finding | None) -> "IncidentDraft":
        return self.with_evidence(findings=(*self.evidence.findings, *filter(None, findings)))

    def without_source(self) -> "IncidentDraft":
        cell = self.evidence.cell and replace(self.evidence.cell, source=None)
        return replace(self.with_evidence(cell=cell), history=History(withheld=True))
