"""Reads from the cells which library each name comes from, and what the fatal line calls."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..model import Cell, RanCell
from .parsing.statements import Statement, block_of, statements

# Of a longer history, only the import lines of the older cells are read.
READ_CHARACTERS = 50_000
# Code that is reached through these can write to any address.
UNCHECKED = ("numba", "ctypes", "cffi", "cython")

_IMPORT_LINE = re.compile(r"^(?:import|from) .{1,200}", re.MULTILINE)
_CYTHON_FUNCTION = re.compile(r"^(?:cp)?def [^(\n]{0,200}?(\w+) ?\(", re.MULTILINE)
_CLASS = re.compile(r"^[A-Z]\w|_(?:matrix|array)$")
_COLLECTING = {"append", "extend", "concat", "concatenate", "vstack", "hstack", "add", "update"}


@dataclass(frozen=True)
class NameSource:
    """This says where a name's value came from. `maker` is the class that was called for it."""

    library: str
    maker: str | None = None
    compiled: str | None = None  # the user's own compiled function that calling it reaches
    made_by: tuple[str, ...] = ()  # the calls in the statement that gave the name its value


@dataclass(frozen=True)
class LibraryCall:
    execution_count: int | None
    source: NameSource


class Code:
    def __init__(self, earlier: Sequence[RanCell], cell: Cell | None) -> None:
        self._sources: dict[str, NameSource] = {}
        self.imported: list[str] = []  # before the fatal line, the latest last
        self.earlier_calls: list[LibraryCall] = []  # likewise
        self.unchecked_calls: list[LibraryCall] = []
        for count, source in _within_limit(earlier):
            if source.lstrip().startswith("%%cython"):
                names = _CYTHON_FUNCTION.findall(source)
                self._sources |= {name: NameSource("cython", compiled=name) for name in names}
            self._follow(statements(source), count)

        line = cell.line if cell else None
        self._cell = statements((cell.source or "")[:READ_CHARACTERS]) if cell else []
        on_line = [each for each in self._cell if line in each.lines]
        self.fatal = on_line or self._cell
        before = self._cell[: self._cell.index(on_line[0])] if on_line else self._cell
        self._follow(before, cell.execution_count if cell else None)
        # A line of several statements can itself define what its last one uses.
        self._follow(on_line[:-1] * (not self.imports()), cell.execution_count if cell else None)

    def sources(self) -> list[NameSource]:
        return [source for statement in self.fatal for source in self._known(statement)]

    def calls(self) -> list[str]:
        called = [name for statement in self.fatal for name in statement.calls]
        makers = [source.maker for source in self.sources() if source.maker]
        made_by = [f"made:{name}" for source in self.sources() for name in source.made_by]
        return [*called, *makers, *made_by]

    def compiled_call(self) -> NameSource | None:
        calls = (self._unchecked(statement) for statement in self.fatal)
        return next((source for source in calls if source and source.compiled), None)

    def imports(self) -> list[str]:
        """Return the modules being imported, if nothing but an import can have been running."""
        modules = [[module for _, module in statement.imports()] for statement in self.fatal]
        return [module for each in modules for module in each] if all(modules) else []

    def loop(self) -> list[Statement]:
        """Return the outermost loop or comprehension that holds the fatal line."""
        for statement in self._cell:
            is_heading = statement.words[0] in ("for", "while")
            body = block_of(statement, self._cell) if is_heading else [statement]
            if (is_heading or "for" in statement.words) and set(body) & set(self.fatal):
                return body
        return []

    def _follow(self, cell: list[Statement], count: int | None) -> None:
        function, function_indent, decorator = None, 0, None
        for statement in cell:
            words = statement.words
            if statement.indent <= function_indent:
                function = None
            for name, module in statement.imports():
                self._sources[name] = NameSource(module)
                self.imported.append(module)
            if words[0] == "@":
                decorator = decorator or self._unchecked_name(statement.names[:1])
            elif words[0] == "def" and len(words) > 1 and not function:
                function, function_indent = words[1], statement.indent
                self._sources.pop(function, None)
                if decorator:
                    self._sources[function] = NameSource(decorator.library, compiled=function)
                decorator = None
            elif function:
                if called := self._unchecked(statement):
                    self._sources.setdefault(function, called)
            else:
                if called := self._unchecked(statement):
                    self.unchecked_calls.append(LibraryCall(count, called))
                if "(" in words and words[0] not in ("import", "from"):
                    self.earlier_calls += [
                        LibraryCall(count, each) for each in self._known(statement)
                    ]
                self._assign(statement)

    def _known(self, statement: Statement) -> list[NameSource]:
        return [self._sources[name] for name in _read_names(statement) if name in self._sources]

    def _assign(self, statement: Statement) -> None:
        if not (targets := _targets(statement)):
            return
        source = next(iter(self._known(statement)), None)
        maker = next((name for name in statement.calls if _CLASS.search(name)), None)
        for target in targets:
            self._sources.pop(target, None)
            if source and not source.compiled:
                compiled = target if source.library == "numba" else None
                made = (maker or source.maker, compiled, tuple(statement.calls))
                self._sources[target] = NameSource(source.library, *made)

    def _unchecked(self, statement: Statement) -> NameSource | None:
        """Find a call of a compiled function, or into a library that was loaded by hand."""
        if statement.words[0] in ("@", "def", "import", "from") or "(" not in statement.words:
            return None
        source = self._unchecked_name(_read_names(statement))
        return source if source and (source.compiled or source.library != "numba") else None

    def _unchecked_name(self, names: Sequence[str]) -> NameSource | None:
        sources = (self._sources[name] for name in names if name in self._sources)
        return next((source for source in sources if source.library in UNCHECKED), None)


def _within_limit(cells: Sequence[RanCell]) -> Iterator[tuple[int | None, str]]:
    from_here = sum(len(cell.source) for cell in cells)
    for cell in cells:
        is_recent, from_here = from_here <= READ_CHARACTERS, from_here - len(cell.source)
        imports = "\n".join(_IMPORT_LINE.findall(cell.source)[:50])
        yield cell.execution_count, cell.source if is_recent else imports


def _targets(statement: Statement) -> list[str]:
    words = statement.words
    left = words[: words.index("=")] if "=" in words else ()
    is_plain = all(word == "," or word.isidentifier() for word in left)
    return [word for word in left if word != ","] if is_plain else []


def _read_names(statement: Statement) -> list[str]:
    return statement.names[len(_targets(statement)) :]


def collects(statement: Statement) -> bool:
    text = " ".join(statement.words)
    return (
        "for" in statement.words[1:]
        or bool(_COLLECTING.intersection(statement.calls))
        or "] =" in text
        or "+=" in text
    )
