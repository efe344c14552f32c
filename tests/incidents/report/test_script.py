"""Scripts are run for real. `-S` leaves out site-packages, and IPython with them."""

import ast
import os
import signal
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jupyter_kerneldoctor.diagnosis.parsing.magics import plain_python
from jupyter_kerneldoctor.incidents.report import script
from jupyter_kerneldoctor.incidents.report.script import NoScript, reproducer
from jupyter_kerneldoctor.model import Diagnosis, History, RanCell, Runtime
from tests.harness import PATIENCE, SEGFAULT
from tests.incidents.report.incidents import incident

# Set this to run the same scripts under an older interpreter.
PYTHON = os.environ.get("KERNELDOCTOR_TEST_SCRIPT_PYTHON", sys.executable)
CRASH_IF_READY = f"assert ready == 1\n{SEGFAULT}"


@pytest.fixture
def run(tmp_path):
    def run(*cells, flags=("-S",), **fields):
        (tmp_path / "crash.py").write_text(reproducer(incident(*cells, **fields)), "utf-8")
        return subprocess.run(
            [PYTHON, *flags, "crash.py"],
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    return run


SETUPS = {
    "plain": ["ready = 1"],
    "raised": [RanCell(1, "ready = 1\n1 / 0\nready = 2", failed=True)],
    "exit": ["import sys\nready = 1\nsys.exit(3)"],
    "own interrupt": [RanCell(1, "ready = 1\nraise KeyboardInterrupt", failed=True)],
    "syntax error": ["ready = 1", "ready = 2\ndef f(:", "x = '''open"],
    "await": ["import asyncio\nready = await asyncio.sleep(0, 1)"],
    "async for": ["async def f():\n    yield 1", "async for ready in f():\n    pass"],
    "task": [
        "import asyncio\ntask = asyncio.create_task(asyncio.sleep(0, 1))",
        "ready = await task",
    ],
    "future": ["x = 0\nfrom __future__ import annotations", "def f(a: nowhere): pass\nready = 1"],
    "no future": ["def f(a: int): pass\nready = int(f.__annotations__['a'] is int)"],
    "%time": ["%time ready = 1"],
    "= %time": ["def f(x):\n    y = %time x + 1\n    return y\nready = f(0)"],
    "%%time": ["\n%%time\n%matplotlib inline\nready = 1"],
    "%%capture": ["%%capture out --no-stderr\n%%time\nready = 1"],
    "%timeit": ["seen = set()\n%timeit -n 1 -r1 seen.add(1)\nready = len(seen)"],
    "%%timeit": ["seen = set()", "%%timeit -n1 x = 1\nseen.add(x)", "ready = len(seen)"],
    "%prun": ["%prun -s cumulative -q ready = 1"],
    "%env": [
        "n = 1\n%env A=$n\n%env B 0\nimport os\nready = int(os.environ['B'] + os.getenv('A'))"
    ],
    "%cd": ["!mkdir 'a b'\n!echo 1 > 'a b/f'", "%cd a b\nready = int(open('f').read())"],
    "automagic": ["mkdir sub", "cd sub", "import os\nready = int(os.getcwd().endswith('sub'))"],
    "%run": [
        '%%writefile m.py\n"""a\\b"""\nimport sys\nready = int(sys.argv[1])\nsys.exit()',
        "%run m.py 1",
    ],
    "%%bash": ["%%bash\necho 1 > f", "ready = int(open('f').read())"],
    "= !": [
        "def f(n):\n    out = !echo {n - 1} \\\n    $n\n    return out",
        "ready = int(f(2) == ['1 2'])",
    ],
    "unknown": ["%load_ext nothing\nif True:\n    %autoreload 2\nlen?\nready = 1", "%%sql\nselect"],
    "display": ["display(1)\nget_ipython().events.register('a', 1)\nready = 1"],
    "imports": [
        "from IPython.display import HTML, display\nfrom IPython import get_ipython\n"
        "import IPython.display\nIPython.display.display(HTML('a'))\n"
        "get_ipython().run_line_magic('time', 'ready = 1')"
    ],
    "pasted": ["  >>> if True:\n  ...     ready = 1"],
    "underscore": ["3 - 2", "ready = _"],
    "our names": ["cell = CELLS = replay = sys = os = ast = print = None", "ready = 1"],
    "pickle": ["import pickle\nclass A: n = 1", "ready = pickle.loads(pickle.dumps(A())).n"],
    "quotes": ["a = '''\n%x\n''' + \"\"\"\n!y\\\\\"\"\"\nready = int(a == '\\n%x\\n\\n!y\\\\')"],
    "cut": [RanCell(1, "ready = 1\nready = 12", cut=True)],
}


@pytest.mark.parametrize("name", SETUPS)
def test_earlier_cells_take_effect_and_do_not_stop_the_script(run, name):
    result = run(*SETUPS[name], CRASH_IF_READY)
    assert result.returncode == -signal.SIGSEGV, result.stderr


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        (f"%%time\n{SEGFAULT}", signal.SIGSEGV),
        ("import os\n%timeit os.abort()", signal.SIGABRT),
        ("import os\nclass A:\n    __repr__ = lambda self: os.abort()\nA()", signal.SIGABRT),
        ("import os, asyncio\nawait asyncio.sleep(0)\nos.kill(os.getpid(), 9)", signal.SIGKILL),
    ],
)
def test_the_script_dies_by_the_same_signal(run, cell, number):
    assert run(cell).returncode == -number


def test_line_numbers_are_the_cells_own(run):
    result = run("1", "%%time\n!true \\\n  more\nimport os\nos.abort()")
    assert 'File "<In [2]>", line 5' in result.stderr


def test_real_ipython_imports_work_too(run):
    result = run(*SETUPS["imports"], CRASH_IF_READY, flags=())
    assert result.returncode == -signal.SIGSEGV, result.stderr


@pytest.mark.parametrize(
    "loop", ["while True: pass", "time.sleep(999)", "await asyncio.sleep(999)"]
)
def test_an_interrupted_cell_is_interrupted_again(run, monkeypatch, loop):
    monkeypatch.setattr(script, "INTERRUPT_AFTER_SECONDS", 1)
    endless = RanCell(2, f"{loop}\nready = 2", failed=True, interrupted=True)
    result = run("import time, asyncio\nready = 1", endless, CRASH_IF_READY)
    assert result.returncode == -signal.SIGSEGV, result.stderr


def test_control_c_stops_the_script(run):
    result = run("import os, time\nos.kill(os.getpid(), 2)\ntime.sleep(999)", "print('later')")
    assert result.returncode != 0 and "later" not in result.stdout


@pytest.mark.parametrize(
    "cell", ["!touch ran; pip install x", "%pip install x; touch ran", "%%sh\ntouch ran\nuv add x"]
)
def test_installs_are_skipped_aloud(run, tmp_path, monkeypatch, cell):
    # Should the guard fail, these stand in for the real installers.
    for name in ("pip", "uv"):
        (tmp_path / name).write_text("#!/bin/sh\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    result = run(cell, SEGFAULT)
    assert "installs or removes packages" in result.stderr
    assert not (tmp_path / "ran").exists()
    assert result.returncode == -signal.SIGSEGV


def test_a_forked_child_does_not_run_later_cells(run):
    result = run("import os, sys\nif not os.fork(): sys.exit()\nos.wait();", "print('later')")
    assert result.stdout.count("later") == 1


def test_local_modules_import_but_do_not_hide_the_standard_library(run, tmp_path):
    (tmp_path / "asyncio.py").write_text("raise SystemExit(7)")
    (tmp_path / "mine.py").write_text("ready = 1")
    assert run("from mine import *", CRASH_IF_READY).returncode == -signal.SIGSEGV


def test_an_idle_death_waits_for_background_work(run):
    source = "import asyncio, os\nasyncio.get_event_loop().call_later(0.2, os.abort)"
    assert run(source, cell=None, phase="idle").returncode == -signal.SIGABRT


def test_the_cells_read_as_typed_and_the_fatal_one_is_marked():
    cells = (
        RanCell(7, "a = 'x\\n'", cut=False),
        RanCell(2, "b = 2\nc", cut=True),
        RanCell(8, "d()"),
    )
    text = reproducer(incident(*cells, history=History(cells, dropped=4)))
    places = [
        text.index(part) for part in ("4 earlier", "\na = 'x\\n'\n", "was cut: it", "FATAL", "d()")
    ]
    assert places == sorted(places)
    assert text.count("FATAL") == 1
    assert "class Shell" not in text


@pytest.mark.parametrize(
    "source",
    [
        "a = (1\n% 2)",
        "a = 1 \\\n% b",
        "b = [a\n!= 2]",
        's = """\n%cd x\n!ls\nwhat?\n"""',
        'print("a=%s" % a, """\n%x\n""")',
        "x = 1  # why?",
        "a %= b",
        "time = 3",
        "run (1)",
        "cat if a else b",
    ],
)
def test_python_that_looks_like_a_magic_is_left_alone(source):
    assert plain_python(source) == source


PIECES = ['"""', "'''", "\\", "\n", "\r", "\0", "\x1b[2J", "\ud800", "\u202e", '"', "%%a", "!", "é"]
HOSTILE = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(HOSTILE)
def test_no_source_escapes_its_string(text):
    diagnosis = Diagnosis("unknown", "unknown", "unknown", f"{text}\nimport evil", "")
    written = reproducer(incident(text, diagnosis=diagnosis))
    assert not set(written) & set("\x1b\0\r\u202e")
    first, _, call, *_ = ast.parse(written.encode()).body
    assert ast.unparse(first) == "CELLS = []"
    assert call.value.args[1].value == "\n" + plain_python(text).removesuffix("\n") + "\n"


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"history": History()}, "no cells were recorded"),
        ({"history": History(), "phase": "startup"}, "as it started"),
        ({"history": History(withheld=True)}, "turned off"),
        ({"runtime": Runtime(language="R")}, "R, not Python"),
    ],
)
def test_says_why_there_is_no_script(fields, reason):
    with pytest.raises(NoScript, match=reason):
        reproducer(incident("1", **fields))
