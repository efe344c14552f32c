"""What comes back is what was there. These also run on the oldest and newest Python."""

from tests.harness import SEGFAULT
from tests.monitor.rescue.helpers import crash, reasons, rescue_of, restore


def test_data_modules_functions_and_classes_come_back(server, kernel):
    incident = crash(
        kernel,
        """\
import numpy as np, pandas as pd, xml.dom.minidom
from collections import Counter
table = pd.DataFrame({"n": range(1000), "word": ["a", "b"] * 500})
array = np.arange(2_000_000.0)
rate, _private = 2, "kept"
def scaled(x): return x * rate
class Point:
    def __init__(self, x): self.x = x
    def scaled(self): return scaled(self.x)
class Pixel(Point):
    def __init__(self): super().__init__(7)
pixel = Pixel()
1 + 1""",
    )
    rescue = incident["rescue"]
    assert (rescue["state"], rescue["reason"], rescue["count"]) == ("available", None, 13)
    assert rescue["variables"][0] == {"name": "array", "type": "ndarray", "size": 16_000_000}
    assert incident["exit"]["signal"] == "SIGSEGV"
    answer = restore(kernel, incident)
    assert sorted(answer["restored"]) == sorted(each["name"] for each in rescue["variables"])
    assert answer["skipped"] == []
    assert answer["note"] == "The values are as of the crash, in the middle of In [2]."
    kernel.run(
        """\
assert table.equals(pd.DataFrame({"n": range(1000), "word": ["a", "b"] * 500}))
assert (array == np.arange(2_000_000.0)).all() and array.flags.writeable
assert type(pixel) is Pixel and isinstance(pixel, Point) and Pixel().x == 7
assert xml.dom.minidom.parseString("<a/>") and Counter("aa")["a"] == 2 and _private == "kept"
rate = 10
assert pixel.scaled() == 70
import inspect, sys
assert inspect.getsource(scaled) == "def scaled(x): return x * rate\\n"
assert not [name for name in sys.modules if "kerneldoctor" in name]"""
    )
    assert rescue_of(server, incident)["state"] == "restored"
    assert kernel.status()["copy"] is None


def test_what_was_shared_still_is(kernel):
    setup = """\
import numpy as np, threading
first = second = [1]
bad = [first, threading.Lock()]
holder = {"list": first}
cycle = []; cycle.append(cycle)
grid = np.zeros((300, 400)); row = grid[2]; corner = grid.T[1:3, ::-1]
def counter():
    count = 0
    def up():
        nonlocal count
        count += 1
    return up, lambda: count
up, read = counter(); up()
names, shell = globals(), get_ipython()"""
    assert list(reasons(restore(kernel, crash(kernel, setup)))) == ["bad[1]"]
    kernel.run(
        """\
assert first is second is holder["list"] is bad[0] and cycle[0] is cycle
row[1] = 5
assert grid[2, 1] == 5 and corner[0, -3] == 5
up()
assert read() == 2 and names is globals() and shell is get_ipython()"""
    )


def test_the_ways_in_which_people_define_things(kernel):
    setup = """\
import abc, collections, dataclasses, enum, functools, typing
@dataclasses.dataclass(frozen=True)
class Config:
    depth: int = 3
    tags: typing.List[str] = dataclasses.field(default_factory=list)
class Colour(enum.Enum):
    RED = 1
Pair = collections.namedtuple("Pair", "a b")
class Shape(abc.ABC):
    @abc.abstractmethod
    def area(self): ...
class Square(Shape):
    __slots__ = ("side",)
    def area(self): return self.side ** 2
    @property
    def twice(self): return 2 * self.side
    @classmethod
    def unit(cls): return cls()
class Failure(Exception): pass
@functools.lru_cache(maxsize=None)
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
class Late:
    def __setstate__(self, state): self.size = len(zz_table)
late = Late(); late.size = 0; zz_table = list(range(1000))
square = Square(); square.side = 3
things = [Config(), Colour.RED, Pair(1, 2), Failure("x"), collections.defaultdict(lambda: 4)]
def options(a, b=2, *, c=3): return a + b + c"""
    assert restore(kernel, crash(kernel, setup))["skipped"] == []
    kernel.run(
        """\
assert things[0] == Config() and dataclasses.replace(things[0], depth=1).depth == 1
assert things[1] is Colour.RED and things[2] == Pair(1, 2) and isinstance(things[3], Failure)
assert things[4]["new"] == 4 and fib(50) == 12586269025 and options(1) == 6 and late.size == 1000
assert isinstance(square, Shape) and (square.area(), square.twice) == (9, 6) and Square.unit()"""
    )


def test_values_are_as_of_the_crash_and_newer_ones_stay(kernel):
    incident = crash(kernel, "step, mine = 0, 'old'", f"step = 1\n{SEGFAULT}\nstep = 2")
    kernel.await_next_life(incident)
    kernel.run("mine = 'new'\nimport ctypes")
    answer = restore(kernel, incident)
    assert (answer["restored"], list(reasons(answer))) == (["ctypes", "step"], ["mine"])
    assert (answer["skipped"][0]["cell"], answer["skipped"][0]["held"]) == (None, True)
    assert (
        kernel.run("print(step, mine, get_ipython().execution_count < 4)").stdout == "1 new True\n"
    )
    answer = restore(kernel, incident, names=["mine"])
    assert (answer["restored"], answer["restored_count"], answer["count"]) == (["mine"], 3, 3)
    assert kernel.run("print(mine)").stdout == "old\n"


def test_paths_environment_and_mapped_files_that_cells_set_up(kernel, tmp_path):
    (tmp_path / "my_models.py").write_text("import os\nclass Model: mode = os.environ['MY_MODE']")
    setup = f"""\
import os, sys, numpy as np
sys.path.append({str(tmp_path)!r}); os.environ["MY_MODE"] = "fast"
from my_models import Model
model = Model()
mapped = np.memmap({str(tmp_path / "data")!r}, "u1", "w+", shape=(100,)); part = mapped[10:]"""
    assert restore(kernel, crash(kernel, setup))["skipped"] == []
    kernel.run("assert model.mode == 'fast'\npart[0] = 9; mapped.flush()")
    assert (tmp_path / "data").read_bytes()[10] == 9


def test_a_second_crash_loses_nothing_either(kernel):
    restore(kernel, crash(kernel, "import xml.dom.minidom\nclass A: pass\na = A()"))
    restore(kernel, kernel.die(SEGFAULT))
    kernel.run("assert isinstance(a, A) and xml.dom.minidom")


def test_numpy_views_still_share_their_array(kernel):
    restore(
        kernel, crash(kernel, "import numpy as np; a = np.arange(1e5); b, c = a[:90_000], a[::2]")
    )
    kernel.run("assert (b[-1], c[-1]) == (89_999, 99_998)")
    kernel.run("assert np.shares_memory(a, b) and np.shares_memory(a, c)")


def test_arrays_of_every_kind(kernel):
    make = """\
import numpy as np
def make():
    days = np.arange(50_000).astype("M8[D]")
    fixed = np.arange(1e5); fixed.flags.writeable = False
    mixed = np.array([1, "a", [2]], object)
    rows = np.zeros(20_000, [("n", "i4"), ("word", "U3")])
    return [days, days - days[0], days[::3], fixed, np.eye(300).T, mixed, rows, np.float32(2)]"""
    assert restore(kernel, crash(kernel, f"{make}\narrays = make()"))["skipped"] == []
    kernel.run(
        """\
for back, new in zip(arrays, make()):
    assert back.dtype == new.dtype and np.array_equal(back, new), new
assert not arrays[3].flags.writeable"""
    )


def test_names_that_come_one_by_one_share_what_they_did(server, kernel):
    setup = """\
import numpy as np
class Point: pass
point, rows = Point(), [[1], [2]]
index = {"first": rows[0], "padding": list(range(100))}
grid = np.zeros((500, 500)); line = grid[3]; same = grid"""
    incident, back = crash(kernel, setup), 0
    for name in ("index", "line", "point", "rows", "Point", "same"):
        answer = restore(kernel, incident, names=[name])
        assert (answer["restored"], answer["skipped"]) == ([name], [])
        assert answer["restored_count"] == (back := back + 1)
    rescue = rescue_of(server, incident)
    assert (rescue["state"], rescue["restored_count"]) == ("available", 6)
    answer = restore(kernel, incident)
    assert (sorted(answer["restored"]), answer["skipped"]) == (["ctypes", "grid", "np"], [])
    assert rescue_of(server, incident)["restored_count"] == answer["count"] == 9
    kernel.run("assert index['first'] is rows[0] and type(point) is Point and same is grid")
    kernel.run("line[0] = 7; assert grid[3, 0] == 7")

    kernel.run("rows.clear(); del point")
    assert restore(kernel, incident)["restored"] == ["point"]
    kernel.run("assert rows == [] and type(point) is Point")
    assert len(restore(kernel, incident, all=True)["restored"]) == 9
    kernel.run("assert rows == [[1], [2]] and index['first'] is rows[0]")


def test_a_partial_restore_keeps_nothing_alive(kernel):
    setup = "class Big: pass\nfirst = [Big(), bytes(2_000_000)]; second = [first] * 300_000"
    setup += "\nimport numpy; array = numpy.ones(10**6); view = array[1:]"
    incident = crash(kernel, setup)
    kernel.await_next_life(incident)
    kernel.run("import gc; gc.disable()")
    restore(kernel, incident, names=["first"])
    kernel.run("import weakref; big = weakref.ref(first[0]); del first")
    kernel.run("assert big() is None")
    restore(kernel, incident, names=["view"])
    kernel.run("memory = weakref.ref(view.base); del view")
    kernel.run("assert memory() is None")
