"""This module finds the cells that made, or may have changed, variables that did not return."""

import ast
import itertools
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ...diagnosis.parsing.magics import plain_python
from ...diagnosis.parsing.names import ANY, Names, read_names, words_in
from ...diagnosis.parsing.statements import statements
from ...model import Cell, SourceCell
from ..state.cell_log import Run

_MOST_NAMES, _LONGEST_TEXT = 10, 200
_FILE = "kerneldoctor-cell"
# Python warns of such things as a bad escape in a string, and the kernel has done so already.
warnings.filterwarnings("ignore", module=f"{_FILE}$")


@dataclass
class _Value:
    """This is what is known of a name's value. Runs are named by their place in the history."""

    lines: dict[int, range] = field(default_factory=dict)  # a run's first statement to touch it
    when_called: Names = field(default_factory=Names)
    is_class: bool = False
    is_module: bool = False


class Origins:
    """This class reads the cells of one life. It goes by their text, and so lists a cell when in
    doubt."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = runs
        self._values: dict[str, _Value] = {}
        self._makers: dict[str, Run] = {}
        self._running: list[tuple[range, Names]] = []  # the statements of cells that never ended
        self._unfinished = {run.source for run in runs if run.end is None}
        for at, run in enumerate(runs):
            for lines, node, now, later in _read(run):
                self._follow(at, lines, node, now, later)

    def maker(self, name: str) -> Cell | None:
        """Return the last cell to set the name, but never one that may have killed the kernel."""
        run = self._makers.get(name)
        return Cell(run.id, run.execution_count) if run else None

    def was_changing(self, name: str) -> bool:
        """Return whether a cell that never ended sets the name, or may change its object."""
        lines = self._values[name].lines if name in self._values else {}
        return any(self._runs[at].end is None for at in lines)

    def running_statement(self, line: int | None) -> Names:
        """Return what the statement on that line does, or the whole cell if there is none."""
        found, there = Names(), [names for lines, names in self._running if line in lines]
        for names in there or [names for _, names in self._running]:
            found.add(names)
        return found

    def cells(self, names: Collection[str], with_source: bool) -> list[SourceCell]:
        """Return the cells in the order in which they ran. Repeats in a row count as one."""
        touched: dict[int, dict[str, range]] = {}
        for name in names:
            # A name that no cell spells came from `%run`, `exec` or `import *`.
            value = self._values.get(name) or self._values.get(ANY) or _Value()
            for at, lines in value.lines.items():
                touched.setdefault(at, {})[name] = lines
        repeats = itertools.groupby(
            sorted(touched), lambda at: (self._runs[at].id, self._runs[at].source, [*touched[at]])
        )
        latest = (max(group) for _, group in repeats)
        return [_entry(self._runs[at], touched[at], with_source) for at in latest]

    def _follow(
        self, at: int, lines: range, node: ast.stmt | None, now: Names, later: Names
    ) -> None:
        run, known = self._runs[at], self._values
        given = self._plain_value(node)
        made_from = self._class_called(node)
        self._add_calls(now)
        self._running += [(lines, now)] if run.end is None else []
        for name in now.may_change & known.keys():
            if name in now.changes or not known[name].is_module:
                known[name].lines.setdefault(at, lines)
        for name in now.may_change - known.keys():  # `%run` or an earlier life made it.
            known[name] = _Value({**known.get(ANY, _Value()).lines, at: lines})
        # A cell that failed, or never ended, may not have come as far as this statement.
        has_run = run.end is not None and not (run.failed or run.interrupted)
        for name in now.binds:
            is_new = has_run and name in now.replaces and name not in now.uses
            earlier = {} if is_new or name not in known else known[name].lines
            value = _Value(
                earlier, later, isinstance(node, ast.ClassDef), isinstance(node, ast.Import)
            )
            if source := given or made_from:
                value.when_called = source.when_called
            if given and is_new:
                value = given  # Both names stand for one object.
            value.lines.setdefault(at, lines)
            known[name] = value
            if run.source not in self._unfinished:
                self._makers[name] = run

    def _add_calls(self, names: Names) -> None:
        """Add what the cells' own functions do, for each that is called or passed on."""
        pending = list(names.may_change)
        for name in pending:
            if value := self._values.get(name):
                pending += value.when_called.may_change - names.may_change
                names.add(value.when_called)

    def _plain_value(self, node: ast.stmt | None) -> _Value | None:
        match node:
            case ast.Assign(targets=[ast.Name()], value=ast.Name(id=name)):
                return self._values.get(name)
        return None

    def _class_called(self, node: ast.stmt | None) -> _Value | None:
        match node:
            case ast.Assign(value=ast.Call(func=ast.Name(id=name))) if name in self._values:
                return self._values[name] if self._values[name].is_class else None
        return None


def _read(run: Run) -> Iterable[tuple[range, ast.stmt | None, Names, Names]]:
    """Return each statement's lines and tree, what it does now, and what its functions do."""
    source = plain_python(run.source)
    try:
        found = [(_lines(n), n, *read_names(n, {})) for n in ast.parse(source, _FILE).body]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # Unless it failed in the kernel too, it was cut short or is for a newer Python.
        return () if run.failed and not run.cut else _read_roughly(run.source)
    for _, node, now, _ in found:
        if ast.unparse(node).startswith("get_ipython().run_cell_magic"):
            now.binds.discard(ANY)  # `%%bash` and the like set only names that they spell.
    return found


def _lines(node: ast.stmt) -> range:
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or first) + 1)


def _read_roughly(source: str) -> Iterator[tuple[range, None, Names, Names]]:
    inside_from: int | None = None  # the indent of the definition that we are in
    for statement in statements(source):
        if inside_from is None or statement.indent <= inside_from:
            inside_from = statement.indent if statement.defines else None
            names = Names(binds=set(statement.binds()), may_change=set(statement.names))
            yield statement.lines, None, names, Names()


def _entry(run: Run, touched: dict[str, range], with_source: bool) -> SourceCell:
    first = min(touched.values(), key=lambda lines: lines.start)
    lines = run.source.replace("\r\n", "\n").split("\n")[first.start - 1 : first.stop - 1]
    spelled = (line for line in lines if words_in(line) & touched.keys())
    code = next(itertools.chain(spelled, lines), "").strip()[:_LONGEST_TEXT]
    names = tuple(name[:_LONGEST_TEXT] for name in sorted(touched)[:_MOST_NAMES])
    return SourceCell(
        run.id, run.execution_count, names, code if with_source else None, run.end is not None
    )
