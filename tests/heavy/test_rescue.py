"""Real libraries crash real kernels, and real work comes back."""

import glob

import pytest

from tests.heavy import test_real_libraries as real
from tests.monitor.rescue.helpers import crash, restore

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1800)]

WORK = """\
import numpy, pandas
from sklearn.ensemble import RandomForestClassifier
def make_work():
    random = numpy.random.default_rng(0)
    table = pandas.DataFrame({"x": random.random(5000), "word": ["a", "bc"] * 2500})
    model = RandomForestClassifier(5, random_state=0).fit(table[["x"]], table["word"])
    return table, random.random(5_000_000), model
table, large, model = make_work()
class Run:
    def __init__(self, score): self.score = score
run = Run(0.5)
import os; del os.environ["KMP_DUPLICATE_LIB_OK"]  # scikit-learn sets it"""
WORK_IS_BACK = """\
again = make_work()
assert table.equals(again[0]) and (large == again[1]).all()
assert (model.predict_proba(table[["x"]]) == again[2].predict_proba(table[["x"]])).all()
assert isinstance(run, Run) and run.score == 0.5"""
LAPACK = next(iter(glob.glob("/usr/lib/*/lapack/liblapack.so.3")), "liblapack.so.3")
LAPACK_STOP = f"""\
from ctypes import CDLL, byref, c_int
CDLL({LAPACK!r}).dpotrf_(b'?', byref(c_int(1)), None, byref(c_int(1)), byref(c_int()))"""


@pytest.mark.parametrize(
    ("requirement", "source"),
    [
        ("intel-openmp==2026.2.1", real.TWO_OPENMP),
        ("tensorflow-cpu==2.22.0", real.TENSORFLOW_CHECK),
        ("pyarrow==27.0.0", real.ARROW_CHECK),
        ("pyarrow==27.0.0", LAPACK_STOP),
        ("scipy==1.17.1", real.SCIPY_SEGFAULT),
        ("pyside6-essentials==6.12.1", real.NO_DISPLAY),
    ],
    ids=["openmp", "tensorflow", "pyarrow", "exit-beside-pyarrow", "scipy", "qt"],
)
def test_a_table_an_array_a_model_and_an_instance(server, requirement, source):
    kernel = real.kernel_with(server, requirement, "pandas", "scikit-learn")
    restore(kernel, crash(kernel, WORK, source))
    kernel.run(WORK_IS_BACK)
