"""After a restore, later cells give what they give in a kernel that never died."""

import pytest

from tests.monitor.rescue.twins import Case, check

SHOP = """\
import random, threading, uuid
RUN = uuid.uuid4().hex
TAX, OLD = 0.1, 1
LIMITS = {"items": 3, "inner": {"lock": threading.Lock(), "seen": []}}
NOTHING = object()
DICE = random.Random(1)
class Basket:
    made = 0
    kinds = []
    def __init__(self): Basket.made += 1
def total(price, limits=LIMITS, calls=[]):
    calls.append(price)
    with limits["inner"]["lock"]:
        return price * (1 + TAX) * limits["items"], len(calls), limits["inner"]["seen"]
def pick(value=NOTHING): return "default" if value is NOTHING else "given"
def _counter():
    count = 0
    def step():
        nonlocal count
        count += 1
        return count
    return step
ticket = _counter()
"""
CASES = {
    "folders": Case(
        [
            "import top, os\nos.environ['KEPT'] = 'yes'; del os.environ['JUPYTER_CONFIG_DIR']",
            "%cd -q deep\nfrom tools.cut import Saw\nsaw = Saw()",
        ],
        [
            "print(open('data.txt').read(), saw.teeth, top.WHERE)",
            "print(os.getenv('KEPT'), os.getenv('JUPYTER_CONFIG_DIR'))",
        ],
        {
            "data.txt": "outer",
            "top.py": "WHERE = open('data.txt').read()",
            "deep/data.txt": "inner",
            "deep/tools/__init__.py": "",
            "deep/tools/cut.py": "class Saw: teeth = 7",
        },
    ),
    "own module": Case(
        [
            "import shop\nfrom shop import LIMITS, NOTHING, DICE, Basket, total, ticket",
            "LIMITS['items'] = 5; seen = LIMITS['inner']['seen']; shop.TAX = 0.5; del shop.OLD",
            "Basket(); Basket.kinds.append('red'); Basket.size = lambda self: 4\nrun = shop.RUN",
            "total(1); ticket(); DICE.random(); held = [NOTHING]; shop.EXTRA = held",
        ],
        [
            "seen.append(1); print(total(2), run == shop.RUN, hasattr(shop, 'OLD'))",
            "LIMITS['items'] = 1; print(total(2), shop.pick(held[0]), shop.EXTRA is held)",
            "print(Basket().size(), Basket.made, Basket.kinds, ticket(), shop.ticket())",
            "print(DICE.random(), shop.DICE.random())",
        ],
        {"shop.py": SHOP},
        run_first=(0,),
    ),
    "only imports": Case(
        [
            "import csv, decimal, random, sys, warnings, numpy as np, pandas as pd",
            "random.seed(3); np.random.seed(4); random.gauss(0, 1); np.random.randn()",
            "np.seterr(over='raise'); np.set_printoptions(precision=2, formatter={'int': hex})",
            "pd.options.display.max_rows = 4; "
            "pd.set_option('display.float_format', '{:.1f}'.format)",
            "decimal.getcontext().prec = 4; sys.setrecursionlimit(4321); csv.field_size_limit(9)",
            "warnings.filterwarnings('error', 'stale')",
        ],
        [
            "print(random.gauss(0, 1), random.random(), np.random.randn(2), np.arange(2))",
            "np.float32(1e38) * np.float32(1e38)",
            "print(pd.Series(range(9)) / 3, decimal.Decimal(1) / 3)",
            "print(sys.getrecursionlimit(), csv.field_size_limit())",
            "warnings.warn('stale data')",
        ],
    ),
    "libraries' objects": Case(
        [
            "from random import choice, random as draw\nfrom os import environ\n"
            "from sys import path",
            "from dataclasses import MISSING\nfrom mimetypes import suffix_map\n"
            "from numpy.random import rand",
            "import json, string, mimetypes\nsuffix_map['.z9'] = '.zip'; marks = [MISSING]",
            "string.digits = '01'; json.JSONEncoder.default = lambda self, it: 'odd'",
            "get_ipython().ast_node_interactivity = 'all'",
        ],
        [
            "import dataclasses, os, random, sys, numpy\nrandom.seed(1); numpy.random.seed(1)",
            "print(choice(range(10**6)), draw(), rand(), marks[0] is dataclasses.MISSING)",
            "environ['A'] = 'b'; print(os.getenv('A'), path is sys.path)",
            "print(suffix_map is mimetypes.suffix_map, mimetypes.suffix_map['.z9'])",
            "print(string.digits, json.dumps(json), get_ipython().ast_node_interactivity)",
        ],
        run_first=(0,),
    ),
    "logging": Case(
        [
            "import logging, sys\n"
            "logging.basicConfig(stream=sys.stdout, format='%(name)s: %(message)s')",
            "log = logging.getLogger('work'); log.setLevel('INFO')\nimport noisy",
            "file = logging.FileHandler('work.log', 'w'); log.addHandler(file); log.info('first')",
        ],
        [
            "log.info('second'); log.debug('hidden'); noisy.log.warning('once')",
            "log.removeHandler(file); log.info('third'); print(open('work.log').read())",
        ],
        {
            "noisy.py": "import logging, sys\n"
            "log = logging.getLogger('noisy'); log.propagate = False\n"
            "log.addHandler(logging.StreamHandler(sys.stdout))"
        },
        run_first=(0,),
    ),
    "magics": Case(
        [
            "%load_ext autoreload\n%autoreload 2\n%precision 1\n%alias greet echo hello",
            "import os\nfrom edited import f, Box\nbox = Box()",
            "def shout(line): print(line.upper())\nget_ipython().register_magic_function(shout)",
            "def edit(value):\n    text = f'def f(): return {value}\\nclass Box:\\n"
            " def g(self): return {value}'\n"
            "    open('edited.py', 'w').write(text); os.utime('edited.py', (0, 2e9 + value))",
            "edit(2)",
            "f()",
        ],
        [
            "edit(30)",
            "print(f(), box.g(), Box().g())",
            "print(get_ipython().display_formatter.format(1 / 3)[0])\n%shout quiet\n%greet",
        ],
        {"edited.py": "def f(): return 1\nclass Box:\n def g(self): return 1"},
    ),
    "views": Case(
        [
            "import numpy as np\nfrom numpy.lib.stride_tricks import as_strided",
            "def halves(): hidden = np.arange(8); return {'low': hidden[:5], 'high': hidden[3:]}\n"
            "parts = halves()",
            "big = np.zeros((200, 200)); steps = as_strided(big, (3, 2), (8, 8)); "
            "flipped = big[::-1]",
            "raw = bytearray(16); typed = np.frombuffer(raw, 'i4'); masked = np.ma.array(big[0])",
            "cube = np.zeros((2, 3, 4)).transpose(1, 2, 0).copy('K'); face = cube[0]",
            "things = np.array([1, 'a', None]); some = things[1:]; alone = np.arange(20_000)",
            "locked = np.zeros(4); open_part = locked[2:]; locked.flags.writeable = False",
        ],
        [
            "parts['low'][4] = 40; big[0, 1] = 7; raw[0] = 9; face[0, 0] = 3; some[0] = 'b'",
            "print(parts['high'], steps, flipped[-1, 1], masked[1], typed, cube.sum(), things)",
            "open_part[0] = 1; print(locked, locked.flags.writeable, flipped.base is big)",
            "alone.resize(2, refcheck=False); print(alone)",
        ],
    ),
    "lazy copies": Case(
        [
            "import numpy as np, pandas as pd\n"
            "table = pd.DataFrame({'a': [1, 2, 3], 'b': [4.0, 5, 6]})",
            "column, top, same = table['a'], table.head(2), table.copy(deep=False)",
            "keyed = table.set_index('a'); grid = np.zeros((2, 2)); "
            "over = pd.DataFrame(grid, copy=False)",
        ],
        [
            "table.loc[0, 'a'] = 10; same.loc[1, 'b'] = 0; grid[0, 0] = 1",
            "print(table, column, top, same, keyed, over)",
        ],
    ),
    "classes run again": Case(
        [
            "import collections, dataclasses, enum\n"
            "class Size(enum.Enum):\n    SMALL = (1, 's'); TINY = (1, 's'); LARGE = (2, 'l')\n"
            "    def __init__(self, rank, letter): self.letter = letter\n"
            "@dataclasses.dataclass\nclass Order:\n    size: Size\n    count = 0\n"
            "    class Note: pass\n"
            "Pair = collections.namedtuple('Pair', 'a b')\ndef price(order, unit=2): return unit",
            "orders = [Order(Size.TINY)]; Order.count = 5; note = Order.Note(); pair = Pair(1, 2)",
            "class Rush(Order): pass\nrush = Rush(Size.LARGE); steps = [price]",
        ],
        [
            "print(orders == [Order(Size.SMALL)], Order.count, isinstance(note, Order.Note))",
            "print(isinstance(pair, Pair), isinstance(rush, Order), rush.size.letter, "
            "steps[0] is price)",
        ],
        run_first=(0,),
    ),
    "classes with hooks": Case(
        [
            "plugins, made = [], []\nclass Counted(type):\n"
            "    def __init__(cls, *more, **options): made.append(cls.__name__)\n"
            "class Plugin(metaclass=Counted):\n"
            "    def __init_subclass__(cls, rank): plugins.append((cls, rank))\n"
            "class Csv(Plugin, rank=1): pass",
            "class Point:\n    __slots__ = ('x', '__y')\n"
            "    def __init__(self): self.x = self.__y = 1\n"
            "point = Point()",
        ],
        [
            "class Tsv(Plugin, rank=2): pass\nprint(plugins, made, plugins[0][0] is Csv)",
            "print(point._Point__y); point.z = 1",
        ],
    ),
    "finalizers": Case(
        [
            "import os, tempfile, weakref\nclass Work:\n"
            "    def __init__(self, name): self.name = name; os.mkdir(name)\n"
            "    def __del__(self): os.rmdir(self.name)\n"
            "class Fragile(Work):\n    def __setstate__(self, state):\n"
            "        vars(self).update(state); raise ValueError",
            "work, inner = Work('work'), Work('inner'); "
            "broken = [Work('beside'), Fragile('fragile')]",
            "class Watched: pass\nwatched = Watched(); os.mkdir('watched')\n"
            "weakref.finalize(watched, os.rmdir, 'watched'); "
            "scratch = tempfile.TemporaryDirectory()",
        ],
        [
            "import gc; gc.collect(); print(sorted(filter(os.path.isdir, os.listdir())))",
            "del work; print(os.path.isdir('work'), os.path.isdir(scratch.name)); "
            "scratch.cleanup()",
        ],
        named=("broken",),
    ),
    "views of containers": Case(
        [
            "import argparse, collections, functools, types, weakref\nages = {'a': 1}; "
            "raw = bytearray(8)",
            "names, fixed, numbers = ages.keys(), types.MappingProxyType(ages), "
            "memoryview(raw).cast('i')",
            "order = collections.OrderedDict(b=1, c=2); pairs = order.items()",
            "given = argparse.Namespace(rate=1); options = vars(given)",
            "alive = weakref.WeakValueDictionary(given=given)",
            "@functools.singledispatch\ndef show(it): return 'any'\nshow.register(int, hex); "
            "show(1)",
        ],
        [
            "ages['z'] = 2; raw[4] = 3; order.move_to_end('b'); options['rate'] = 4",
            "print(names, fixed, numbers.tolist(), pairs, given, alive['given'] is given)",
            "show.register(str, len); print(show(16), show('ab'), show(1.0))",
        ],
    ),
    "native libraries": Case(
        ["import ctypes\nmaths = ctypes.CDLL('libm.so.6'); maths.cbrt.restype = ctypes.c_double"],
        ["print(maths.cbrt(ctypes.c_double(8)), maths.ilogb(ctypes.c_double(8)))"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_after_a_crash(server, name):
    check(server, CASES[name], ["crash"])


def test_restart_and_keep_variables_runs_no_finalizer(server):
    check(server, CASES["finalizers"], ["restart"])


@pytest.mark.heavy
@pytest.mark.parametrize("name", CASES)
def test_after_a_restart_and_after_two_crashes(server, name):
    check(server, CASES[name], ["restart", "twice"])
