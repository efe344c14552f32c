"""What may be wrong stays in the save until it is asked for."""

import platform

import pytest

from tests.harness import SEGFAULT
from tests.monitor.rescue.helpers import crash, reasons, rescue_of, restore
from tests.monitor.rescue.twins import kernel_beside

DATA = """\
import array, ctypes, numpy as np
grid = np.arange(5000.0); nested = {"rows": [grid[:3]]}; raw, typed = bytearray(9), array.array("i")
words, rate = ["a", "b"], 0.5"""
RAW = ["grid", "nested", "raw", "typed"]
DOUBLE_FREE = """\
libc = ctypes.CDLL(None); libc.malloc.restype = ctypes.c_void_p
block = ctypes.c_void_p(libc.malloc(64)); libc.free(block); libc.free(block)"""


def held(answer):
    return sorted(each["name"] for each in answer["skipped"] if each["held"])


@pytest.mark.parametrize(
    ("fatal", "words"),
    [("ctypes.memset(1 << 40, 0, 8)", "stray address"), (DOUBLE_FREE, "corrupted heap")],
    ids=["wild", "heap"],
)
def test_arrays_are_held_after_memory_may_have_been_overwritten(server, kernel, fatal, words):
    incident = crash(kernel, DATA, fatal)
    answer = restore(kernel, incident)
    assert held(answer) == RAW and words in reasons(answer)["grid"]
    kernel.run("assert (words, rate) == (['a', 'b'], 0.5) and 'grid' not in globals()")
    assert held(restore(kernel, incident)) == RAW
    assert "Restored grid" in kernel.run("%restore grid").stdout
    assert held(rescue_of(server, incident)) == RAW[1:]
    assert restore(kernel, incident, names=RAW[1:])["skipped"] == []
    kernel.run("grid[0] = 7; assert nested['rows'][0].tolist() == [7, 1, 2]")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="elsewhere the address is not read")
@pytest.mark.parametrize(
    "fatal",
    [SEGFAULT, "ctypes.c_int.from_address(24).value", "ctypes.CDLL(None).abort()",
     "ctypes.CDLL(None).exit(3)", "victim.allocate_too_much()", "victim.recurse(0)"],
    ids=["null", "field-of-null", "abort", "exit", "no-memory", "stack"],
)  # fmt: skip
def test_other_crashes_hold_nothing_back(kernel, load_victim, fatal):
    assert restore(kernel, crash(kernel, f"{load_victim}\n{DATA}", fatal))["skipped"] == []


def test_objects_of_an_upgraded_package_are_held(server):
    source = "__version__ = '1.0'\nclass Tree: pass\ndef grow(): return Tree()"
    kernel = kernel_beside(server, {"site-packages/forest/__init__.py": source})
    setup = """\
import sys; sys.path.append("site-packages")
import forest
from forest import Tree, grow
tree, plain = grow(), [1]; woods = {"oak": [tree]}"""
    incident = crash(kernel, setup)
    (kernel.folder / "site-packages/forest/__init__.py").write_text(source.replace("1.0", "1.10"))
    answer = restore(kernel, incident)
    assert held(answer) == ["tree", "woods"]
    assert "forest (from 1.0 to 1.10)" in reasons(answer)["tree"]
    assert "forest (from 1.0 to 1.10)" in answer["reset"][0]
    assert restore(kernel, incident, all=True)["skipped"] == []
    kernel.run("assert type(tree) is Tree is forest.Tree and woods['oak'][0] is tree")


def test_the_names_that_the_fatal_cell_was_changing_are_said(kernel):
    setup = "import ctypes\ntotals, limit = [], 3\ndef add(n): totals.append(n)\nother = [1]"
    fatal = "for n in range(9):\n    add(n)\n    if n == limit: ctypes.string_at(0)"
    note = restore(kernel, crash(kernel, setup, fatal))["note"]
    (sentence,) = [each for each in note.split(". ") if "half updated" in each]
    assert "totals" in sentence and "other" not in sentence and "limit" not in sentence


def test_what_the_user_has_set_since_stays_and_is_named(server):
    kernel = kernel_beside(server, {"a/x": "", "b/x": "", "conf.py": "RATE = 1\nNAME = 'a'"})
    setup = "import conf, os, numpy as np\nconf.RATE, conf.NAME = 2, 'b'\nnp.seterr(all='raise')"
    incident = crash(kernel, f"{setup}\n%cd a\nos.environ['THREADS'] = '8'")
    kernel.await_next_life(incident)
    kernel.run("import conf, os, numpy as np\nconf.RATE = 3\nnp.seterr(over='ignore')")
    kernel.run("%cd b\nos.environ['THREADS'] = '1'")
    (said,) = restore(kernel, incident)["reset"]
    for each in ("conf.RATE", "working folder", "THREADS", "over in numpy"):
        assert each in said
    look = (
        "print(conf.RATE, conf.NAME, os.getcwd()[-1], os.environ['THREADS'], *np.geterr().values())"
    )
    assert kernel.run(look).stdout == "3 b b 1 raise ignore raise raise\n"
    restore(kernel, incident, all=True)
    assert kernel.run(look).stdout == "2 b a 8 raise raise raise raise\n"


def test_a_module_that_was_mended_keeps_its_new_values(server):
    kernel = kernel_beside(server, {"job.py": "SIZE = 0\nDONE = []"})
    incident = crash(kernel, "import job; job.DONE.append(1)")
    (kernel.folder / "job.py").write_text("SIZE = 100\nDONE = []")
    assert "edited after their import" in restore(kernel, incident)["reset"][0]
    kernel.run("assert (job.SIZE, job.DONE) == (100, [1])")


def test_instances_of_a_class_that_was_changed_since_are_named(kernel):
    incident = crash(kernel, "class Box:\n    def size(self): return 1\nbox = Box()")
    kernel.await_next_life(incident)
    kernel.run("class Box:\n    def size(self): return 2")
    assert "old definitions: Box" in restore(kernel, incident)["reset"][0]
    kernel.run("assert (box.size(), Box().size()) == (1, 2)")
