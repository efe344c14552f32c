"""A kernel's history as top-level statements, each with the earlier ones that it depends on."""

import ast
import builtins
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..diagnosis.parsing.magics import plain_python
from ..diagnosis.parsing.names import ANY, Names, imported_paths, magic_of, read_names, words_in
from ..incidents.report.inside.shell import INSTALLS
from ..incidents.report.script import NoScript, check_history
from ..model import Incident, RanCell
from .refusal import NoTrials

MOST_STEPS = 5000
ONLY_IMPORTS = (
    "This system cannot keep a trial away from your files, so only imports are run. To run more, "
    "add --unprotected to the command `jupyter kerneldoctor minimize` or `find-fix`."
)
_ANY_CELL = "1 + 1"
_ALWAYS_THERE = {*vars(builtins), "get_ipython", "display"}
_IMPORTS = (ast.Import, ast.ImportFrom)
_RUNS = re.compile(r"(?i)\b(?:system|getoutput|popen|run|call|check_call|check_output)$")
_Parsed = tuple[str, range, ast.stmt | None]  # its source, its lines in the cell, and its tree


@dataclass(frozen=True)
class Step:
    """A step is one top-level statement. It refers to other steps by their `number`."""

    number: int
    cell: int  # its place in the history
    source: str
    needs: tuple[frozenset[int], ...] = ()  # for each name that it uses, what made its value
    could_use: tuple[frozenset[int], ...] = ()  # and all that had bound that name
    changes: frozenset[int] = frozenset()  # what made the objects that it may change
    is_setting: bool = False
    imports: tuple[str, ...] = ()
    is_fatal: bool = False  # Each statement of the cell is, if the line is not known.
    is_known_to_have_run: bool = True  # Of several fatal statements, only the first is.
    has_raised: bool = False
    is_endless: bool = False  # The user had to interrupt it.
    may_run: bool = True


def is_of_start(incident: Incident) -> bool:
    """Say whether the kernel failed before it had run any cell."""
    has_failed = incident.phase == "startup" and incident.kind == "death"
    return has_failed or (
        incident.diagnosis.cause == "handler-raised" and not incident.history.cells
    )


def steps_of(incident: Incident, only_imports: bool = False) -> list[Step]:
    """Return the statements that the kernel reached, or may have reached in its last moment."""
    if is_of_start(incident):
        return [Step(0, 0, _ANY_CELL, is_fatal=True)]
    _check(incident)
    reader, cells = _Reader(), incident.history.cells
    fatal_lines = _fatal_lines(incident)
    for at, ran in enumerate(cells):
        statements = list(_statements(ran))
        if ran.failed or ran.stopped_at:
            statements = _until_exception(statements, ran.stopped_at)
        fatal = (
            _candidates(statements, fatal_lines[at], incident) if at in fatal_lines else range(0)
        )
        if at == len(cells) - 1 and fatal:
            del statements[fatal.stop :]
        is_cut_short = at == len(cells) - 1 and incident.cell and not ran.failed
        for position, (source, _, node) in enumerate(statements):
            is_last = position == len(statements) - 1
            reader.add(
                at,
                source,
                node,
                is_fatal=position in fatal,
                is_known_to_have_run=not (is_cut_short and position in fatal[1:]),
                has_raised=is_last and ran.failed,
                is_endless=is_last and ran.interrupted,
                may_run=isinstance(node, _IMPORTS) if only_imports else not _installs(source, node),
            )
    if not any(step.is_fatal for step in reader.steps):
        raise NoTrials("The fatal statement was not kept: its cell was too long, or is not Python.")
    if not any(step.is_fatal and step.may_run for step in reader.steps):
        raise NoTrials(ONLY_IMPORTS if only_imports else "The fatal statement installs packages.")
    return reader.steps


def _until_exception(statements: list[_Parsed], line: int | None) -> list[_Parsed]:
    """Return the statements that surely began before an exception at that line."""
    return statements[: 1 + sum(lines.stop <= (line or 0) for _, lines, _ in statements)]


def _candidates(statements: list[_Parsed], line: int | None, incident: Incident) -> range:
    """Return the positions of the statements in which the kernel may have died."""
    if not line:
        return range(len(statements))
    found = [position for position, (_, lines, _) in enumerate(statements) if line in lines]
    if not any("importlib" in frame.file for frame in incident.python_stack):
        while len(found) > 1 and isinstance(statements[found[0]][2], _IMPORTS):
            del found[0]
    return range(found[0], found[-1] + 1) if found else range(0)


def _installs(source: str, node: ast.stmt | None) -> bool:
    """Say whether the statement runs an installer, and does not merely mention one."""
    for call in ast.walk(node) if node else ():
        if isinstance(call, ast.Call) and (magic_of(call) or _RUNS.search(ast.unparse(call.func))):
            texts = (each.value for each in ast.walk(call) if isinstance(each, ast.Constant))
            if INSTALLS.search(" ".join(map(str, texts))):
                return True
    return node is None and bool(INSTALLS.search(source))


def _check(incident: Incident) -> None:
    if incident.kind not in ("death", "worker"):
        raise NoTrials("Only the death of a kernel or of a worker can be tried again.")
    try:
        check_history(incident)
    except NoScript as reason:
        raise NoTrials(str(reason).replace("There is no script", "Nothing can be run")) from None


def _fatal_lines(incident: Incident) -> dict[int, int | None]:
    """Return the fatal line by the cell's place. Between cells, the last cell is the best guess."""
    cell, last = incident.cell, len(incident.history.cells) - 1
    if cell and not incident.origin:
        file = f"<cell {cell.execution_count}>"
        frames = [f for f in incident.python_stack if (f.file, f.function) == (file, "<module>")]
        # A worker may have been started by any statement of the cell.
        is_exact = frames and incident.kind == "death"
        return {last: frames[-1].line if is_exact else None}
    counts = [ran.execution_count for ran in incident.history.cells]
    holder = counts.index(cell.execution_count) if cell and cell.execution_count in counts else last
    return {last: None, holder: cell.line if cell and holder != last else None}


def _statements(ran: RanCell) -> Iterator[_Parsed]:
    source = plain_python(ran.source.rpartition("\n")[0] if ran.cut else ran.source)
    lines = source.split("\n")
    try:
        body = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError):
        if not (ran.failed or ran.cut):  # The kernel's Python may be newer than ours.
            yield source, range(1, len(lines) + 1), None
        return
    for node in body[: -1 if ran.cut else None]:
        first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
        text = "\n".join([*lines[first - 1 : node.lineno - 1], _segment(lines, node)])
        yield text, range(first, (node.end_lineno or first) + 1), node


def _segment(lines: list[str], node: ast.stmt) -> str:
    """Return the node's text. `ast.get_source_segment` would split the cell for each node."""
    own = [line.encode(errors="replace") for line in lines[node.lineno - 1 : node.end_lineno]]
    own[-1] = own[-1][: node.end_col_offset]
    return b"\n".join(own)[node.col_offset :].decode()


class _Reader:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._makers: dict[str, frozenset[int]] = {}
        self._binders: dict[str, frozenset[int]] = {}
        self._when_called: dict[str, Names] = {}
        self._imports: dict[str, str] = {}

    def add(self, cell: int, source: str, node: ast.stmt | None, **facts: bool) -> None:
        if (number := len(self.steps)) == MOST_STEPS:
            raise NoTrials(f"The kernel had run more than {MOST_STEPS:,} statements.")
        names, later = self._read(source, node)
        self._follow_calls(names, later)
        used = [name if name in self._makers else ANY for name in names.uses - _ALWAYS_THERE]
        used += names.uses & _ALWAYS_THERE & self._makers.keys()
        used = [name for name in set(used) if name in self._makers]
        needs = [self._makers[name] for name in used]
        step = Step(
            number,
            cell,
            source,
            needs=tuple(needs),
            could_use=tuple(self._binders[name] for name in used),
            changes=frozenset(n for name in names.changes for n in self._makers.get(name, ())),
            is_setting=names.is_setting,
            imports=tuple(_modules(node)),
            **facts,
        )
        self.steps.append(step)
        for name in names.binds:
            earlier = () if name in names.replaces else self._makers.get(name, ())
            self._makers[name] = frozenset([*earlier, number])
            self._binders[name] = self._binders.get(name, frozenset()) | {number}
            self._when_called[name] = later

    def _read(self, source: str, node: ast.stmt | None) -> tuple[Names, Names]:
        if node:
            paths = dict(imported_paths(node))
            self._imports |= paths
            try:
                names, later = read_names(node, self._imports)
            except (SyntaxError, ValueError, RecursionError):
                pass
            else:
                for name in names.replaces - paths.keys():
                    self._imports.pop(name, None)
                return names, later
        return Names(words_in(source), words_in(source)), Names()

    def _follow_calls(self, names: Names, later: Names) -> None:
        """Add what the functions that a statement mentions do, since it may call them."""
        pending = list(names.uses)
        for name in pending:
            if called := self._when_called.get(name):
                pending += called.uses - names.uses
                names.add(called)
                later.add(called)


def _modules(node: ast.stmt | None) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        yield node.module
