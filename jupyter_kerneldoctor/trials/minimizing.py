"""Shrinks statements that crash to the fewest that still do, and writes them as a script."""

import ast
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..diagnosis.parsing.terminal_text import one_line, printable
from ..model import Reproducer
from ..serial import Json, to_json
from .refusal import NoTrials
from .reproducing import PATIENT_RUNS, Reproduction
from .slices import Program, without
from .steps import Step, is_of_start

MOST_RUNS = 300
_MEASURING_RUNS, _MOST_NAMED = 5, 20
_CHANCE_TO_KEEP_TOO_MUCH = 0.03  # for each statement, where the crash is a matter of luck
_JUMPS = (ast.Break, ast.Continue, ast.Return, ast.Raise)
_CHANGES_FILES = "# Careful: this script is not confined. It overwrites or deletes:\n"
_SHELL = "from IPython import InteractiveShell; get_ipython = InteractiveShell.instance"


def minimize(reproduction: Reproduction) -> Json:
    if is_of_start(reproduction.incident):
        raise NoTrials("Nothing can be shortened, because the kernel had not run any cell.")
    reproduction.ask([])
    if (program := reproduction.find()) is None:
        raise NoTrials(reproduction.why_not())
    program = _shortest(reproduction, program, None)
    whole = reproduction.slices[-1]
    # Without a line that set a path, the script could delete a file that the cells never touched.
    if reproduction.files_changed_by(program) and reproduction.has_died(whole, PATIENT_RUNS):
        expected = reproduction.files_changed_by(whole)
        if reproduction.files_changed_by(program) - expected:
            program = _shortest(reproduction, whole, expected)
    deaths, runs = _measure(reproduction, program)
    script, needs_kernel = _script(reproduction, program, 1 if deaths == runs else PATIENT_RUNS)
    note = f"It died the same way in {deaths} of {runs} runs on a kernel."
    if reproduction.incident.diagnosis.category == "out-of-memory":
        note += " A run that reached the trials' limit of memory counted as a death."
    elif needs_kernel and reproduction.incident.kind != "death":
        note += " It was not tried with plain Python."
    elif needs_kernel:
        note += " It did not with plain Python, so run it in a notebook's cell."
    if changed := sorted(reproduction.files_changed_by(program)):
        note += " It overwrites or deletes the files that its first lines name."
        changed[_MOST_NAMED:] = ["and more"] * (len(changed) > _MOST_NAMED)
        names = (f"#   {one_line(path)}\n" for path in changed)
        script = "".join([_CHANGES_FILES, *names, script])
    reproducer = to_json(Reproducer(script, note, deaths, runs))
    return {**reproducer, "trials": reproduction.launcher.runs}


def _shortest(reproduction: Reproduction, program: Program, may_change: set[str] | None) -> Program:
    program = _Shrinker(reproduction, program, 1, may_change).shrink()
    program = _Shrinker(reproduction, program, PATIENT_RUNS, may_change).drop_repeats()
    deaths, runs = _measure(reproduction, program)
    if deaths < runs:  # One run was then too few to show that a statement is needed.
        tries = math.log(_CHANCE_TO_KEEP_TOO_MUCH) / math.log(1 - deaths / runs)
        program = _Shrinker(reproduction, program, math.ceil(tries), may_change).shrink()
    return program


class _Shrinker:
    """Removes halves, then quarters and so on. What lacks a name is never tried."""

    def __init__(
        self, reproduction: Reproduction, program: Program, tries: int, may_change: set[str] | None
    ) -> None:
        """`may_change` are the only files that a shorter program may change. None means any."""
        self._reproduction, self._program, self._tries = reproduction, program, tries
        self._may_change = may_change

    def shrink(self) -> Program:
        for narrower in self._reproduction.slices:
            self._remove([step for step in self._program if step not in narrower], split=False)
        self._remove(self._program[:-1], split=True)
        self._remove(self._program[-1:], split=False)
        # Without a line that stood inside a block, the rest could act on other files.
        if self._reproduction.launcher.confinement.is_confining:
            for position in range(len(self._program)):
                while any(map(self._take, self._with_less_inside(position))):
                    pass
        return self._program

    def drop_repeats(self) -> Program:
        """Keep once a cell that was run until it crashed. Its repeats hide how much is luck."""
        fatal = {step.source for step in self._program if step.is_fatal}
        repeats = [step for step in self._program if step.source in fatal and not step.is_fatal]
        self._remove(repeats, split=False)
        return self._program

    def _remove(self, steps: Sequence[Step], split: bool) -> None:
        steps = [step for step in steps if step in self._program and self._can_go(step)]
        if steps and not self._take(without(self._program, steps)) and split and len(steps) > 1:
            self._remove(steps[len(steps) // 2 :], split)
            self._remove(steps[: len(steps) // 2], split)

    def _can_go(self, step: Step) -> bool:
        return any(each.is_fatal for each in without(self._program, [step]))

    def _take(self, program: Program) -> bool:
        reproduction = self._reproduction
        if reproduction.launcher.runs >= MOST_RUNS or not any(step.is_fatal for step in program):
            return False
        if not reproduction.has_died(program, self._tries):
            return False
        if (
            self._may_change is not None
            and reproduction.files_changed_by(program) - self._may_change
        ):
            return False
        self._program = program
        return True

    def _with_less_inside(self, position: int) -> Iterator[Program]:
        program = self._program
        for source in _shorter(program[position].source):
            step = replace(program[position], source=source)
            yield (*program[:position], step, *program[position + 1 :])


def _shorter(source: str) -> Iterator[str]:
    """Yield the source less one inner statement that has its lines to itself.

    A `while` might then never end. A guard stays, since the kernel may never have run what it
    guards."""
    try:
        pending: list[ast.AST] = [*ast.parse(source).body]
    except (SyntaxError, ValueError, RecursionError):
        return
    lines = source.split("\n")
    for node in pending:
        blocks = (getattr(node, name, ()) for name in ("body", "orelse", "finalbody"))
        for block in () if isinstance(node, ast.While) else blocks:
            pending += block
            for inner in reversed(block if len(block) > 1 else ()):
                first = min(each.lineno for each in (inner, *getattr(inner, "decorator_list", ())))
                rest = [*lines[: first - 1], *lines[inner.end_lineno :]]
                starts = [each.lineno for each in block if each is not inner]
                is_guard = inner not in block[-1:] and any(
                    isinstance(each, _JUMPS) for each in ast.walk(inner)
                )
                shares_line = {first, inner.end_lineno} & {*starts, getattr(node, "lineno", 0)}
                if not (shares_line or is_guard):
                    yield "\n".join(rest)


def _measure(reproduction: Reproduction, program: Program) -> tuple[int, int]:
    deaths, runs = reproduction.deaths, reproduction.runs
    while runs[program] < (_MEASURING_RUNS if deaths[program] == runs[program] else PATIENT_RUNS):
        reproduction.dies(program, 1)
    return deaths[program], runs[program]


def _script(reproduction: Reproduction, program: Program, tries: int) -> tuple[str, bool]:
    """Return the script, and whether it needs a kernel."""
    incident, launcher = reproduction.incident, reproduction.launcher
    code = printable("\n".join(step.source for step in program)) + "\n"
    script = f"{_SHELL}\n{code}" if "get_ipython()" in code else code
    if incident.diagnosis.category == "out-of-memory":
        return script, False
    for _ in range(tries if incident.kind == "death" else 0):
        reproduction.user.tell(progress=f"Run {launcher.runs + 1}: with no kernel")
        ending, wanted = launcher.run_script(script), incident.exit
        if ending.signal == wanted.signal and (ending.signal or ending.code == wanted.code):
            return script, False
    return code, True
