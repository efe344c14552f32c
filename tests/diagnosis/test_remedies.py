"""The first fix is chosen by what is known of this death."""

import re
from dataclasses import replace

import pytest

from jupyter_kerneldoctor.diagnosis.checks import check_remedy
from jupyter_kerneldoctor.diagnosis.engine import diagnose
from jupyter_kerneldoctor.diagnosis.libraries import library_in_message, library_of
from jupyter_kerneldoctor.model import (
    Argument,
    Cell,
    Culprit,
    Evidence,
    Memory,
    NativeFrame,
    PythonFrame,
    RanCell,
    Runtime,
)

from .examples import CATALOGUE, evidence_of, verdict

KILLED = "finding: oom-confirmed\nphase: executing"
CRASHED = "exit: SIGSEGV\nphase: executing"
CORRUPT = "free(): invalid pointer\nexit: SIGABRT\nphase: executing"


def after(cells, example, line=1, **fields):
    *earlier, fatal = cells
    history = tuple(RanCell(count, source) for count, source in enumerate(earlier, 1))
    cell = Cell("c", len(cells), fatal, line)
    return verdict(example, cell=cell, earlier_cells=history, **fields)


def inside(library, *functions):
    """A stack from a cell into a library, outermost call first."""
    frames = [PythonFrame(f"/e/site-packages/{library}/a.py", 1, name) for name in functions]
    return (*reversed(frames), PythonFrame("<cell 1>", 1, "<module>"))


@pytest.mark.parametrize("remedy", CATALOGUE.remedies, ids=lambda remedy: remedy.id)
def test_each_remedy_is_valid_and_wins_on_its_example(remedy):
    check_remedy(remedy, CATALOGUE.causes)
    assert [each.id for each in CATALOGUE.remedies].count(remedy.id) == 1
    without = replace(CATALOGUE, remedies=tuple(r for r in CATALOGUE.remedies if r is not remedy))
    (example,) = remedy.examples
    evidence = evidence_of(example)
    library = remedy.libraries[0] if remedy.libraries else "pyarrow"
    if evidence.cell and not (evidence.earlier_cells or "import" in evidence.cell.source):
        evidence = replace(evidence, python_stack=inside(library, "_run"))
    found = diagnose(evidence, CATALOGUE)
    assert found.fixes[:3] != diagnose(evidence, without).fixes[:3]
    assert not re.search("[{}]", found.summary + found.explanation + found.fixes[0].text)


@pytest.mark.parametrize(
    ("cells", "first_fix"),
    [
        (["import pandas as pd\na = pd.read_csv(f)", "a.merge(b, on='k')"], "duplicate keys"),
        (["import polars as pl\na = pl.read_csv(f)", "a.join(b, on='k')"], "validate='m:1' to"),
        (["from sklearn.cluster import DBSCAN\nm = DBSCAN()", "m.fit(X)"], "eps"),
        (["import duckdb\nc = duckdb.connect()", "%time c.sql(q).df()"], "memory_limit = '512MB'"),
        (["import xarray as xr\nd = xr.open_dataset(f)", "d.sst.values"], "chunks"),
        (["import pandas as pd\na = pd.read_csv(f)\na = mine()", "a.merge(b)"], "Work on less"),
        (["import pandas as pd", "print('pd.merge(a, b)')  # pd.merge"], "Work on less"),
    ],
)
def test_the_library_and_the_call_are_read_from_the_cells(cells, first_fix):
    assert first_fix in after(cells, KILLED, memory=Memory(limit=1 << 30)).fixes[0].text


def test_the_stack_says_which_call_of_a_chain_was_running():
    cells = ["import pandas as pd", "(pd.read_csv(f)\n  .merge(b)\n  .pivot_table(index='a'))"]
    stack = inside("pandas", "wrapper", "pivot_table", "groupby", "concat")
    assert "long form" in after(cells, KILLED, 3, python_stack=stack).fixes[0].text
    assert (
        "usecols" in after(cells, KILLED, python_stack=inside("pandas", "read_csv")).fixes[0].text
    )


@pytest.mark.parametrize(
    ("source", "line", "is_loop"),
    [
        ("for f in files:\n    a = np.ones(n)\n    kept.append(a)", 2, True),
        ("kept = [np.ones(n) for f in files]", 1, True),
        ("for f in files:\n    kept.append(f)\na = np.ones(n)", 3, False),
        ("a = np.ones(n)", 1, False),
    ],
)
def test_a_loop_is_blamed_only_where_there_is_one(source, line, is_loop):
    found = after(["import numpy as np", source], f"{KILLED}\ngrowth: steady", line)
    assert ["Look for a loop" in fix.text for fix in found.fixes].count(True) == is_loop
    assert found.fixes[0].text.startswith("Look for a loop") == is_loop


def test_heap_corruption_names_the_earlier_cell_that_ran_unchecked_code():
    cells = [
        "from numba import njit\n@njit(cache=True)\ndef smooth(x):\n    x[9] = 1",
        "def run(x):\n    smooth(x)",
        "run(a)",
        "import pandas as pd\ndf = pd.DataFrame(a)",
        "df.describe()",
    ]
    found = after(cells, CORRUPT, culprit=Culprit("numpy", "2", "/e/a.so"))
    assert "smooth" in found.summary and "In [3]" in found.summary
    assert "NUMBA_BOUNDSCHECK" in found.fixes[0].text
    without_numba = after(cells[3:], CORRUPT, loaded_libraries=("pandas",))
    assert "probably earlier" in without_numba.explanation
    assert "first at In [1]" in without_numba.explanation and "numba" not in str(without_numba)


def test_a_crash_inside_a_numba_function_is_not_put_on_its_earlier_call():
    cells = ["import numba\n@numba.njit\ndef f(a): pass\nf(good)", "f(bad)"]
    found = after(cells, CRASHED, native_stack=(NativeFrame(None, None),))
    assert "numba function f" in found.summary and "In [1]" not in str(found)


def test_an_earlier_traceback_is_no_suspect_for_a_signal():
    log = '  File "/e/site-packages/pandas/a.py", line 1, in f\nKeyError: 1\nSegmentation fault'
    assert "pandas" not in str(verdict(log))


def test_a_crash_in_another_library_is_not_put_on_a_numba_function():
    cells = ["import numba\n@numba.njit\ndef f(): pass\nf()", "solve(f())"]
    found = after(cells, CRASHED, culprit=Culprit("scipy", "1", "/e/a.so", "lu"))
    assert "numba" not in str(found)


def test_a_crash_on_an_import_names_the_pair_and_is_never_about_the_data():
    cells = ["import os, onnx\nimport grpc_tools\nimport json\nfrom ortools.sat import cp"]
    fields = {"loaded_libraries": ("onnx", "grpc_tools", "ortools")}
    found = after(cells, CORRUPT, 4, **fields)
    assert "import ortools before grpc_tools" in found.fixes[0].text
    assert "shapes" not in str(found)
    on_stack = after(cells, CORRUPT, 4, native_stack=(NativeFrame("f", "/e/a", "onnx"),), **fields)
    assert "import ortools before onnx" in on_stack.fixes[0].text


def test_a_refused_allocation_on_an_import_is_not_put_on_the_data():
    found = after(["import solver"], "what():  std::bad_alloc\nexit: SIGABRT\nphase: executing")
    assert found.confidence == "likely" and "import of solver" in found.summary
    assert "solver" in found.fixes[0].text and "batches" not in str(found)


def test_the_users_own_module_is_named_and_is_no_fault_of_the_environment():
    stack = (
        PythonFrame("/work/steps/train.py", 4, "<module>"),
        PythonFrame("<frozen importlib._bootstrap>", 1, "_find_and_load"),
        PythonFrame("<cell 1>", 1, "<module>"),
    )
    found = after(["import train"], CRASHED, python_stack=stack)
    assert "in train.py, line 4 (from In [1], line 1)" in found.summary
    assert "points at the installed packages" not in found.explanation


def test_only_a_change_to_a_package_that_is_involved_is_mentioned():
    fields = {"culprit": Culprit("pyarrow", "1.0", "/e/a.so")}
    assert "pyarrow 1.0 (10 minutes earlier)" in str(
        verdict(f"{CRASHED}\nchanged: pyarrow", **fields)
    )
    assert "tqdm" not in str(verdict(f"{CRASHED}\nchanged: tqdm since-start", **fields))
    since_start = verdict(f"{CRASHED}\nchanged: pyarrow since-start", **fields)
    assert "restarted kernel" in since_start.fixes[0].text


def test_arguments_are_shown_as_evidence():
    found = verdict(CRASHED, arguments=(Argument("m", "ndarray", (1, 3), "int8", 5 << 20),))
    assert found.evidence[-1].text == "The line used m (ndarray, shape (1, 3), int8, 5 MB)."


def test_commands_carry_the_incident_the_kernel_and_the_environments_own_tool():
    def commands(**runtime):
        runtime = Runtime(interpreter="/e/python", prefix="/e", **runtime)
        culprit = Culprit("scikit-learn", "1", "/e/a.so")
        found = verdict(CRASHED, runtime=runtime, culprit=culprit, kernel_name="gpu")
        return [fix.command for fix in found.fixes if fix.command]

    assert commands(installer="pip") == [
        "/e/python -m pip install --upgrade scikit-learn",
        "jupyter kerneldoctor checkup 20250301-100000-0a1b2c3d",
        "jupyter kerneldoctor minimize 20250301-100000-0a1b2c3d",
    ]
    assert commands(needs_uv=True)[0] == (
        "uv pip install --python /e/python --upgrade-package scikit-learn scikit-learn"
    )
    assert commands(installer="conda")[0] == "conda update --prefix /e scikit-learn"
    assert "script" not in str([fix.command for fix in verdict("exit: SIGSEGV").fixes])


def test_a_package_that_we_do_not_know_is_never_offered_for_installing():
    found = verdict(CRASHED, culprit=Culprit("in-house", "1", "/e/a.so"))
    assert "in-house" in found.fixes[0].text and found.fixes[0].command is None


@pytest.mark.parametrize("example", ["", "exit: 137"])
def test_installing_us_comes_last_and_not_from_a_server_that_has_us(example):
    assert "jupyter-kerneldoctor" in verdict(example).fixes[-1].text
    assert "jupyter-kerneldoctor" not in str(verdict(example, on_our_server=True))
    assert "jupyter-kerneldoctor" not in str(diagnose(Evidence(incident_id="1"), CATALOGUE))


@pytest.mark.parametrize(
    ("message", "library"),
    [
        (r"panicked at crates\polars-arrow\src\a.rs:7", "polars"),
        ("F tensorflow/core/a.cc:1] Check failed", "tensorflow"),
        ("terminate called after throwing an instance of 'c10::Error'", "torch"),
        ("/opt/conda/envs/tensorflow/lib/libx.so: undefined symbol", None),
        ("Assertion `torched < tables' failed", None),
    ],
)
def test_a_message_gives_its_library_away(message, library):
    assert library_in_message(message) == library


def test_a_build_counts_as_its_library():
    names = ("tensorflow-cpu", "opencv-python-headless", "scikit-learn")
    assert [library_of(name) for name in names] == ["tensorflow", "cv2", "sklearn"]
