"""Finds what one statement does with the kernel's names."""

import ast
import re
import symtable
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

ANY = "*"  # what `from x import *` binds
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_ONLY_SHOW = ("print", "display", "len", "type", "repr", "help", "head", "tail", "describe", "info")
_SETS_UP = re.compile(r"chdir|putenv|load_dotenv|addsitedir|(?:set|use|enable|disable|seed)\w*")
_SETTING_MAGICS = ("env", "set_env", "cd", "load_ext", "matplotlib", "gui")
_WORD = re.compile(r"[^\W\d]\w*")


@dataclass
class Names:
    uses: set[str] = field(default_factory=set)
    binds: set[str] = field(default_factory=set)
    replaces: set[str] = field(default_factory=set)  # those that it binds for certain
    changes: set[str] = field(default_factory=set)  # those whose objects it may change or free
    # A wider set: also those that it calls, passes on, loops over or enters, whatever the purpose.
    may_change: set[str] = field(default_factory=set)
    is_setting: bool = False  # It changes the whole process, as `%env` does.

    def add(self, called: "Names") -> None:
        self.uses |= called.uses
        self.binds |= called.binds
        self.changes |= called.changes
        self.may_change |= called.may_change


def read_names(statement: ast.stmt, imports: Mapping[str, str]) -> tuple[Names, Names]:
    """Return what a statement does at once, and what its functions do when they are called."""
    now, later = Names(), Names()
    for node, is_deferred in _walk(statement, False):
        names = later if is_deferred else now
        _note(node, names, imports)
        names.may_change |= _handed_over(node)
    for table in _scopes(statement):
        names = later if isinstance(statement, _DEFINITIONS) else now
        for symbol in table.get_symbols():
            is_top = table.get_type() == "module"
            if is_top or symbol.is_global():
                if symbol.is_referenced():
                    (now if is_top else names).uses.add(symbol.get_name())
                if symbol.is_assigned() or symbol.is_imported():
                    (now if is_top else names).binds.add(symbol.get_name())
    if isinstance(statement, ast.ClassDef):  # Its body runs at once.
        now.uses |= later.uses
    elif not isinstance(statement, _DEFINITIONS):
        later.uses |= (
            now.uses if any(deferred for _, deferred in _walk(statement, False)) else set()
        )
    later.changes &= later.uses
    now.changes -= {each for each in now.changes if each not in now.uses | now.binds}
    for names in (now, later):
        names.may_change = (names.may_change | names.changes) & names.uses
    now.replaces = now.binds & _bound_for_certain(statement)
    return now, later


def imported_paths(statement: ast.stmt) -> Iterator[tuple[str, str]]:
    """Return each name that the statement imports, with the dotted path behind it."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (top, top)
        elif isinstance(node, ast.ImportFrom):
            yield from ((a.asname or a.name, f"{node.module}.{a.name}") for a in node.names)


def magic_of(call: ast.Call) -> str | None:
    if isinstance(call.func, ast.Attribute) and re.fullmatch(r"run_\w+_magic", call.func.attr):
        return str(getattr(call.args[0], "value", "?")) if call.args else None
    return None


def words_in(text: str) -> set[str]:
    return set(_WORD.findall(text))


def _bound_for_certain(statement: ast.stmt) -> set[str]:
    targets: list[ast.expr] = []
    match statement:
        case ast.Import() | ast.ImportFrom():
            return {name for name, _ in imported_paths(statement)} - {ANY} - _packages_in(statement)
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return {statement.name}
        case ast.Assign():
            targets = statement.targets
        case ast.AnnAssign(value=ast.expr()):
            targets = [statement.target]
        case ast.With() | ast.AsyncWith():
            targets = [item.optional_vars for item in statement.items if item.optional_vars]
    nodes = (node for target in targets for node in ast.walk(target))
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def _handed_over(node: ast.AST) -> set[str]:
    """Return the names whose objects this node gives to code that may change them."""
    match node:
        case ast.Call() if _spells_code(node):
            return _words_in_arguments(node)
        case ast.Call(func=ast.Name(id=function) | ast.Attribute(attr=function)) if (
            function in _ONLY_SHOW and not any(each.arg == "file" for each in node.keywords)
        ):
            return _root(node.func) if function == "info" else set()  # A logger's `info` writes.
        case ast.Call():
            return _roots_in([node.func, *node.args, *(each.value for each in node.keywords)])
        case ast.For(iter=value) | ast.AsyncFor(iter=value) | ast.comprehension(iter=value):
            return _roots_in([value])
        case ast.withitem(context_expr=value) | ast.Await(value=value) | ast.YieldFrom(value=value):
            return _roots_in([value])
        case ast.Starred(value=value) | ast.Assign(targets=[ast.Tuple() | ast.List()], value=value):
            return _root(value)
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return _roots_in(node.decorator_list)
    return set()


def _roots_in(values: Iterable[ast.expr]) -> set[str]:
    """Return the names behind the values, and behind what a list, tuple or dict of them holds."""
    found: set[str] = set()
    for value in values:
        if isinstance(value, (ast.List, ast.Tuple, ast.Set)):
            found |= _roots_in(value.elts)
        else:
            found |= _roots_in(value.values) if isinstance(value, ast.Dict) else _root(value)
    return found


def _packages_in(statement: ast.stmt) -> set[str]:
    """`import a.b` adds to what an earlier `import a.c` bound."""
    aliases = statement.names if isinstance(statement, ast.Import) else []
    return {alias.name.partition(".")[0] for alias in aliases if not alias.asname}


def _scopes(statement: ast.stmt) -> Iterator[symtable.SymbolTable]:
    if isinstance(statement, ast.ImportFrom) and statement.module == "__future__":
        return
    text = re.sub(r"\b(?:await|async) ", "", ast.unparse(statement))  # A cell may, at its top.
    tables = [symtable.symtable(text, "cell", "exec")]
    for table in tables:
        tables += table.get_children()
        yield table


def _walk(node: ast.AST, is_deferred: bool) -> Iterator[tuple[ast.AST, bool]]:
    yield node, is_deferred
    is_function = isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda))
    for name, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST):
                yield from _walk(child, is_deferred or (is_function and name == "body"))


def _note(node: ast.AST, names: Names, imports: Mapping[str, str]) -> None:
    match node:
        case ast.AugAssign(target=target):
            names.uses |= _root(target)
            names.changes |= _root(target)
        case (
            ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del())
        ):
            names.changes |= _root(node)
            names.is_setting |= bool(_root(node) & imports.keys())
        case (
            ast.Name(id=name, ctx=ast.Del())
            | ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=None))
        ):
            names.changes.add(name)
            names.uses |= {name} if isinstance(node, ast.Name) else set()
        case ast.ImportFrom(names=aliases, module=module):
            names.binds |= {ANY} & {alias.name for alias in aliases}
            names.is_setting |= module == "__future__"
        case ast.Expr(value=ast.Call() as call):
            _note_call_for_its_own_sake(call, names, imports)
        case ast.Call():
            _note_code_in_text(node, names)


def _note_call_for_its_own_sake(call: ast.Call, names: Names, imports: Mapping[str, str]) -> None:
    function = ast.unparse(call.func).rpartition(".")[2]
    if function not in _ONLY_SHOW:
        objects = [call.func, *call.args, *(each.value for each in call.keywords)]
        names.changes |= {name for each in objects for name in _root(each)} - imports.keys()
    if _root(call.func) & imports.keys():
        is_of_a_list = re.match(r"sys\.path\.|os\.environ\.", ast.unparse(call.func))
        names.is_setting |= bool(is_of_a_list or _SETS_UP.fullmatch(function))


def _note_code_in_text(call: ast.Call, names: Names) -> None:
    """A magic or a shell command can use any name that it spells."""
    function, magic = ast.unparse(call.func), magic_of(call)
    if _spells_code(call):
        names.uses |= _words_in_arguments(call)
        names.is_setting |= magic in _SETTING_MAGICS
        if magic == "run" or function == "exec" or function.endswith("run_cell_magic"):
            names.binds.add(ANY)


def _spells_code(call: ast.Call) -> bool:
    function = ast.unparse(call.func)
    return function.startswith("get_ipython().") or function in ("exec", "eval")


def _words_in_arguments(call: ast.Call) -> set[str]:
    return words_in(" ".join(str(getattr(each, "value", "")) for each in call.args))


def _root(node: ast.AST) -> set[str]:
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Starred)):
        node = node.value
    return {node.id} if isinstance(node, ast.Name) else set()
