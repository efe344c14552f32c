"""This module reads the cells for what they did to libraries, which leaves no other trace."""

from __future__ import annotations

import ast
import contextlib
import re
import sys
import types
import warnings
from typing import Any

from ..paths import SHELL

_MOST_CHARACTERS = 300_000
_SETS_UP = re.compile(
    r"set|use|update|apply|install|activate|umask|tzset|signal|extension|output_notebook|pandas"
    r"|set(?:_|[A-Z]|default|rlimit|trace|profile|switch)\w*|\w*seed\w*"
    r"|(?:enable|disable|register|configure|init|patch|use_)\w*"
)
_CARRIED_ELSEWHERE = (
    r"(logging|warnings|os\.environ|sys\.path|faulthandler)\..*|.*register_\w*magic\w*"
)
_HANDLES = {
    "descriptor": re.compile(
        r"os\.(open|dup|pipe2?|openpty|memfd_create|eventfd)|(.*\.)?(mkstemp|fileno|openpty|detach)"
    ),
    "process": re.compile(r"os\.(fork|spawn\w+|posix_spawnp?)|.*\.pid"),
}


class CellText:
    def __init__(self, shell: Any, changes: Any) -> None:
        self._shell, self._changes = shell, changes
        rows = [*changes.libraries.OPTIONS.values(), *changes.libraries.STREAMS.values()]
        self._covered = re.compile("|".join([_CARRIED_ELSEWHERE, *(each.covers for each in rows)]))
        # These two have a module's name, and a path from there.
        self.assigned = dict.fromkeys(map(tuple, changes.carried.get("assigned", ())))
        self.setting_calls: dict[str, None] = {}
        self.handles: dict[str, str] = {}  # the names of numbers that stand for something
        self.compiles_random_numbers = False
        cells, room = [], _MOST_CHARACTERS
        for cell in dict.fromkeys(reversed(shell.history_manager.input_hist_parsed)):
            room -= len(cell)
            cells += [cell] if room >= 0 else []
        self.text = "\n".join(reversed(cells))
        self.words = set(re.findall(r"\w+", self.text))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for cell in reversed(cells):
                with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
                    self._read(ast.parse(cell))

    def _read(self, tree: ast.AST) -> None:
        for node in ast.walk(tree):
            if isinstance(node, ast.Assign):
                for target in node.targets:
                    self._read_assignment(target, node.value)
            elif isinstance(node, (ast.AugAssign, ast.AnnAssign)) and node.value:
                self._read_assignment(node.target, node.value)
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                self._read_call(node.value.func)
            elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
                self._read_decorators(node)

    def _read_decorators(self, node: ast.FunctionDef | ast.ClassDef) -> None:
        for each in node.decorator_list:
            decorator = each.func if isinstance(each, ast.Call) else each
            self._read_call(decorator)
            if _dotted(decorator).endswith("jit") and "random" in ast.dump(node):
                self.compiles_random_numbers = True

    def _read_assignment(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, (ast.Tuple, ast.List)):
            for each in target.elts:
                self._read_assignment(each, value)
        elif isinstance(target, ast.Name):
            source = _dotted(value.func if isinstance(value, ast.Call) else value)
            self.handles.pop(target.id, None)
            self.handles.update((target.id, k) for k, v in _HANDLES.items() if v.fullmatch(source))
        else:
            while isinstance(target, ast.Subscript):
                target = target.value
            place = self._in_library(target)
            if place and isinstance(target, ast.Attribute) and not self._is_covered(place):
                self.assigned[place] = None

    def _read_call(self, function: ast.expr) -> None:
        place = self._in_library(function)
        sets_up = place and _SETS_UP.fullmatch(place[1].rpartition(".")[2])
        if place and sets_up and not self._is_covered(place):
            self.setting_calls[_dotted(function)] = None

    def _is_covered(self, place: tuple[str, str]) -> bool:
        return bool(self._covered.fullmatch(".".join(place)))

    def _in_library(self, node: ast.expr) -> tuple[str, str] | None:
        """Return the module and the path behind an expression, unless they are the user's."""
        name, _, rest = _dotted(node).partition(".")
        root = self._shell if name == SHELL else self._shell.user_ns.get(name)
        if root is self._shell:
            return SHELL, rest
        if isinstance(root, types.ModuleType):
            module, path = root.__name__, rest
        elif issubclass(type(root), (type, types.FunctionType, types.BuiltinFunctionType)):
            module, path = root.__module__, f"{root.__qualname__}.{rest}".rstrip(".")
        else:
            return None
        while f"{module}.{path.partition('.')[0]}" in sys.modules and "." in path:
            module, path = f"{module}.{path.partition('.')[0]}", path.partition(".")[2]
        is_library = module in sys.modules and module not in (
            "__main__",
            *self._changes.own_modules,
        )
        return (module, path) if is_library and path and "<" not in path else None


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "get_ipython":
        return SHELL
    return node.id if isinstance(node, ast.Name) else "?"
