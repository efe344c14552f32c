"""Which statements a crash may need: first the fewest, and then more and more."""

from collections.abc import Callable, Iterable, Sequence

from .steps import Step

Program = tuple[Step, ...]


def slices(steps: Sequence[Step]) -> list[Program]:
    """Return ever larger programs. The last has every statement that may be run."""

    def changes(step: Step, kept: set[int]) -> bool:
        return step.is_setting or bool(step.changes & kept)

    def mentions(step: Step, kept: set[int]) -> bool:
        values = {number for number in kept if not steps[number].imports}
        uses_one = any(makers & values for makers in step.needs)
        return bool(uses_one or step.imports or changes(step, kept))

    tests: list[Callable[[Step, set[int]], bool]] = [
        lambda step, kept: False,
        changes,
        mentions,
        lambda step, kept: True,
    ]
    kept, found = _with_needs(steps, {step.number for step in steps if step.is_fatal}), []
    for is_wanted in tests:
        while more := {s.number for s in steps if s.number not in kept and is_wanted(s, kept)}:
            kept = _with_needs(steps, kept | more)
        found.append(tuple(step for step in steps if step.number in kept and step.may_run))
    return list(dict.fromkeys(found))


def without(program: Program, unwanted: Iterable[Step]) -> Program:
    """Remove those statements, and each one that then lacks a name."""
    gone, kept = {step.number for step in unwanted}, list[Step]()
    present = {step.number for step in program}
    for step in program:
        if any(each & gone and not each & (present - gone) for each in step.could_use):
            gone.add(step.number)
        if step.number not in gone:
            kept.append(step)
    return tuple(kept)


def _with_needs(steps: Sequence[Step], numbers: set[int]) -> set[int]:
    kept = set(numbers)
    for step in reversed(steps):
        if step.number in kept:
            kept.update(*step.needs)
    return kept
