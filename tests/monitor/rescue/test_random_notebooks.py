"""Random notebooks give what their twins give. A failure prints the notebook, and its seed repeats
it. Each statement works on whatever the statements before it have made."""

import random

import pytest

from tests.monitor.rescue.twins import Case, restored_output, twins_output

FILES = {
    "store.py": """\
import numpy as np
TABLE, ITEMS, GRID, NOTHING, LEVEL = {}, [], np.zeros(12), object(), 0
class Record:
    shared = []
""",
    "looking.py": '''\
import enum, numpy as np
def describe(value, seen):
    """Writes a value out, with a number in place of each object that has been seen."""
    if isinstance(value, (int, float, str, type(None))): return value
    if isinstance(value, tuple): return [describe(each, seen) for each in value]
    if id(value) in seen: return f"#{seen[id(value)][0]}"
    seen[id(value)] = len(seen), value
    if isinstance(value, np.ndarray):
        arrays = [pair for pair in seen.values() if isinstance(pair[1], np.ndarray)]
        return value.tolist(), [at for at, other in arrays if np.shares_memory(value, other)]
    if isinstance(value, list): return [describe(each, seen) for each in value]
    if isinstance(value, dict): return {key: describe(each, seen) for key, each in value.items()}
    if isinstance(value, enum.Enum): return value.name, describe(type(value), seen)
    if isinstance(value, type): return value.__name__, describe(getattr(value, "shared", 0), seen)
    if callable(value): return "function", describe(value(), seen)
    return describe(type(value), seen), describe(getattr(value, "__dict__", None), seen)
''',
}
TOP = """\
import dataclasses, enum, random, numpy as np, looking, store
class Colour(enum.Enum): RED = 1; BLUE = 2
class Node:
    shared = []
@dataclasses.dataclass(eq=False)
class Pair:
    left: object
    right: object
def holding(value): return lambda: value"""
# A statement sets `new` to a value of its kind. Its other fields are names of those kinds.
MAKE = [
    ("list", "{new} = [{any}, {number}]"),
    ("list", "from store import ITEMS as {new}"),
    ("list", "{new} = {list}"),
    ("list", "{new} = type({node}).__dict__.get('shared', [])"),
    ("dict", "{new} = {{'a': {any}, 'b': {any}}}"),
    ("dict", "from store import TABLE as {new}"),
    ("dict", "{new} = vars({node})"),
    ("node", "{new} = Node()"),
    ("node", "{new} = Pair({any}, {any})"),
    ("node", "{new} = store.Record()"),
    ("node", "class Made{number}(Node): shared = [{any}]\n{new} = Made{number}()"),
    ("array", "{new} = np.arange(24.0)"),
    ("array", "{new} = np.zeros(10_000)[5000:5020]"),
    ("array", "from store import GRID as {new}"),
    ("array", "{new} = {array}[::-1]"),
    ("array", "{new} = {array}[len({array}) // 3 :]"),
    ("array", "{new} = {array}.copy()"),
    ("other", "{new} = ({any}, Colour.RED, store.NOTHING)"),
    ("other", "{new} = holding({any})"),
    ("other", "{new} = np.broadcast_to({array}, (2, len({array}))).T"),
    ("other", "{new} = random.random(), np.random.rand()"),
]
CHANGE = [
    "{list}.append({any})",
    "{list}[:1] = []",
    "{dict}['k{number}'] = {any}",
    "{node}.link = {any}",
    "{array}[-1] += {number}",
    "{array}[0] = random.randrange(99)",
    "store.LEVEL += {number}",
    "store.EXTRA = {any}",
    "store.ITEMS = [{any}]",
    "store.Record.shared.append({any})",
    "Node.shared.append({any})",
]


class Author:
    def __init__(self, seed):
        self.random, self.names, self.count = random.Random(seed), {}, 0

    def __getitem__(self, kind):
        if kind == "number":
            return self.count
        if kind == "new":
            return f"v{self.count}"
        fitting = [name for name, its_kind in self.names.items() if kind in ("any", its_kind)]
        return self.chosen.setdefault(kind, self.random.choice(fitting))

    def statement(self):
        while True:
            self.count, self.chosen, luck = self.count + 1, {}, self.random.random()
            if luck < 0.08 and self.names:
                name = self["any"]
                del self.names[name]
                return f"del {name}"
            kind, text = self.random.choice(MAKE if luck < 0.6 else [(None, e) for e in CHANGE])
            try:
                text = text.format_map(self)
            except IndexError:  # There is no name of that kind yet.
                continue
            self.names |= {self["new"]: kind} if kind else {}
            return text

    def cell(self):
        return "\n".join(self.statement() for _ in range(10))

    def look(self):
        of_store = "{k: v for k, v in sorted(vars(store).items()) if k.isupper()}"
        values = ", ".join([*self.names, of_store, "Node, Pair, Colour, store.Record"])
        return f"print(*looking.describe([{values}], {{}}), sep='\\n')"


def check_notebook(server, seed):
    author = Author(seed)
    cells = [TOP, "random.seed(0); np.random.seed(0)", *(author.cell() for _ in range(4))]
    after = [author.look(), author.cell(), author.cell(), author.look()]
    way, run_first = [("crash", ()), ("crash", (0,)), ("restart", ()), ("twice", ())][seed % 4]
    case = Case(cells, after, FILES, run_first)
    print(*cells, f"# {way}, after running {run_first} again", *after, sep="\n\n")
    expected = twins_output(server, case)
    assert [errors for _, errors in expected if errors] == []
    output, answer = restored_output(server, case, way)
    assert (answer["skipped"], answer["reset"]) == ([], [])
    assert output == expected


@pytest.mark.parametrize("seed", range(4))
def test_a_few(server, seed):
    check_notebook(server, seed)


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(4, 60))
def test_many(server, seed):
    check_notebook(server, seed)
