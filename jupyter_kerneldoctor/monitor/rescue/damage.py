"""This module judges whether a crash may have written over the kernel's arrays. Each answer is the
kind of reason for holding them back, or None."""

from collections.abc import Sequence

from ...diagnosis.situation import is_in_allocator
from ...model import Finding, Incident

_EXPLAIN_A_FAULT = ("stack-exhausted", "truncated-mapping", "shm-full", "library-overwritten")


def damage_from_fault(is_wild: bool | None, findings: Sequence[Finding]) -> str | None:
    if is_wild is False or any(each.kind in _EXPLAIN_A_FAULT for each in findings):
        return None
    return "wild-fault" if is_wild else "unread-fault"


def damage_in(incident: Incident | None, from_fault: str | None) -> str | None:
    """The diagnosis knows more than the address does."""
    if incident is None:
        return from_fault
    category = incident.diagnosis.category
    is_in_heap = category == "memory-fault" and is_in_allocator(incident.native_stack)
    if incident.diagnosis.cause == "heap-corruption" or is_in_heap:
        return "heap-error"
    return None if category in ("out-of-memory", "stack-overflow") else from_fault
