"""Which statements are run, on data."""

from dataclasses import replace

import pytest

from jupyter_kerneldoctor.diagnosis.loading import builtin_catalogue
from jupyter_kerneldoctor.model import (
    Cell,
    Change,
    Diagnosis,
    History,
    Incident,
    KernelRef,
    PythonFrame,
    RanCell,
    Runtime,
)
from jupyter_kerneldoctor.system.installs.inventory import inventory
from jupyter_kerneldoctor.trials.experiments import plans_for
from jupyter_kerneldoctor.trials.fixing import clean_runs_needed
from jupyter_kerneldoctor.trials.refusal import NoTrials
from jupyter_kerneldoctor.trials.slices import slices, without
from jupyter_kerneldoctor.trials.steps import steps_of
from tests.system.installs.layouts import pip_install


def incident_of(*sources, line=1, kind="death", **history):
    cells = tuple(RanCell(count, source) for count, source in enumerate(sources, 1))
    return Incident(
        "id",
        "2026-01-01T00:00:00Z",
        kind,
        KernelRef("kernel"),
        Diagnosis("memory-fault", "segfault", "confirmed", "", ""),
        cell=Cell(None, len(cells), sources[-1], line),
        python_stack=(PythonFrame(f"<cell {len(cells)}>", line, "<module>"),),
        history=History(**{"cells": cells, **history}),
    )


def sliced(*sources, **options):
    found = slices(steps_of(incident_of(*sources, **options)))
    return [[step.source for step in program] for program in found]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["a = 1", "a = 2; b = 3", "f(a)"], ["a = 2", "f(a)"]),
        (["a = 1", "if x: a = 2", "f(a)"], ["a = 1", "if x: a = 2", "f(a)"]),
        (["a = 1", "import m; m.f(a)\nb = 2"], ["a = 1", "import m", "m.f(a)"]),
        (["a = 1", "a += 1", "f(a)"], ["a = 1", "a += 1", "f(a)"]),
        (["def f(): return n", "n = 1", "n = 2", "f()"], ["def f(): return n", "n = 2", "f()"]),
        (["n = 1", "def f(n): return n", "f(2)"], ["def f(n): return n", "f(2)"]),
        (["n = 1", "[n for n in ()]"], ["[n for n in ()]"]),
        (["g = lambda: n", "n = 1", "g()"], ["g = lambda: n", "n = 1", "g()"]),
        (["import a.b", "import a.c", "a.b.f()"], ["import a.b", "import a.c", "a.b.f()"]),
        (["from m import *", "x = 1", "f()"], ["from m import *", "f()"]),
        (["%%time\nx = 'é'; y = 1", "await f(y)"], ["y = 1", "await f(y)"]),
        (["@d\ndef f(): pass", "f()\ng()"], ["@d\ndef f(): pass", "f()"]),
        (
            ["class A:\n def m(s): n", "a = A()", "n = 1", "a.m()"],
            ["class A:\n def m(s): n", "a = A()", "n = 1", "a.m()"],
        ),
    ],
)
def test_the_first_slice_is_what_makes_the_values(cells, expected):
    assert sliced(*cells)[0] == expected


@pytest.mark.parametrize(
    "change", ["a.close()", "a[0] = 1", "del a", "a = None", "fill(a)", "os.environ['A'] = '1'"]
)
def test_the_second_adds_what_changes_them(change):
    first, second, *_ = sliced("import os", "a = f()", "b = g(a)", change, "print(a)", "h(b)")
    assert change not in first and change in second and "print(a)" not in second


@pytest.mark.parametrize(
    ("source", "is_run"),
    [
        ("%pip install a", False),
        ("!conda install a", False),
        ("%%bash\npip install a", False),
        ("subprocess.check_call([sys.executable, '-m', 'pip', 'install', 'a'])", False),
        ("print('First pip install a')", True),
        ("!rm f", True),
    ],
)
def test_installs_are_never_run(source, is_run):
    assert len(sliced(source, "crash()")[-1]) == 1 + is_run


@pytest.mark.parametrize(
    ("source", "stopped_at", "reached"),
    [
        ("a = 1\nb = f()\nc = 3", 2, ["a = 1", "b = f()"]),
        ("a = 1\nfor b in c:\n    f()\nd = 4", 3, ["a = 1", "for b in c:\n    f()"]),
        ("a = 1\nf(); c = 3", 2, ["a = 1", "f()"]),
        ("a = 1\nb = f()\nc = 3", None, ["a = 1"]),
    ],
)
def test_what_is_behind_an_exception_is_never_run(source, stopped_at, reached):
    cells = RanCell(1, source, failed=True, stopped_at=stopped_at), RanCell(2, "g(c)")
    assert sliced("", "g(c)", cells=cells)[-1] == [*reached, "g(c)"]


def test_a_statement_goes_with_the_one_that_made_its_name():
    steps = tuple(steps_of(incident_of("a = 1", "b = a", "c = 2", "g(c)")))
    assert without(steps, steps[:1]) == steps[2:]


def test_with_no_confinement_only_imports_are_run():
    steps = steps_of(incident_of("import a\na.f()", "from b import c\nc()"), only_imports=True)
    assert [step.source for step in slices(steps)[-1]] == ["import a", "from b import c"]
    with pytest.raises(NoTrials, match="--unprotected"):
        steps_of(incident_of("import a", "a.f()"), only_imports=True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cells": (), "withheld": True}, "storing of cell source is turned off"),
        ({"cells": (RanCell(1, "a = 1\nb = ", cut=True),), "line": 9}, "was not kept"),
        ({"kind": "hang"}, "Only the death"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(NoTrials, match=words):
        steps_of(incident_of("f()", **options))


def test_a_rarer_crash_needs_more_clean_runs():
    assert [clean_runs_needed(5, runs) for runs in (5, 15, 45)] == [5, 25, 82]
    assert clean_runs_needed(1, 45) is None


def test_versions_are_tried_with_the_likeliest_first(tmp_path):
    pip_install(tmp_path, "numpy", "2.1.3", ["numpy/__init__.py"])
    pip_install(tmp_path, "reader", "0.17.1", ["reader/__init__.py"], requires=["numpy"])
    incident = replace(
        incident_of("import reader", "reader.f()"),
        runtime=Runtime(import_path=(str(tmp_path),)),
        changes=(Change("numpy", "2.1.3", 60, False, "2.0.2", is_involved=True),),
    )
    plans = plans_for(incident, inventory(incident.runtime), (), builtin_catalogue())
    assert [plan.parts[0] for plan in plans if plan.is_fetched] == [
        *("numpy==2.0.2", "reader>0.17.1", "numpy<2"),
        *("reader<0.17.1", "reader<0.17", "numpy>2.1.3"),
    ]
