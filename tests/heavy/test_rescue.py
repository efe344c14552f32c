"""Real libraries crash real kernels, and real work comes back."""

import contextlib
import glob
import random
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.environments import conda_environment
from tests.heavy import test_real_libraries as real
from tests.monitor.rescue.helpers import crash, restart, restore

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
    # That one faults at a stray address, which holds the arrays back.
    restore(kernel, crash(kernel, WORK, source), all=source is real.SCIPY_SEGFAULT)
    kernel.run(WORK_IS_BACK)


def conda_python(*packages):
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba")
    python = conda_environment(*packages, "pip") / "bin/python"
    subprocess.run([python, "-m", "pip", "install", "-q", "ipykernel", "numpy"], check=True)
    return python


def first_3_14():
    """It aborts if Python runs on the stack for signals."""
    return conda_python("python=3.14.0")


def second_3_14():
    """Its ctypes ignores the handle that a library is given."""
    return conda_python("python=3.14.1")


def free_threaded():
    return conda_python("python-freethreading=3.14")


def on_glibc_2_28():
    python = conda_python("sysroot_linux-64=2.28", "python=3.11", "patchelf")
    prefix, old = python.parents[1], python.with_name("python-old")
    libraries = prefix / "x86_64-conda-linux-gnu/sysroot/lib64"
    shutil.copy(python, old)
    patch = ["--set-interpreter", libraries / "ld-2.28.so", "--force-rpath", "--set-rpath"]
    subprocess.run([prefix / "bin/patchelf", *patch, f"{libraries}:{prefix}/lib", old], check=True)
    return old


@pytest.mark.parametrize(
    ("python", "proof"),
    [
        (first_3_14, "sys.version_info[:3] == (3, 14, 0)"),
        (second_3_14, "sys.version_info[:3] == (3, 14, 1)"),
        (free_threaded, "sys.abiflags == 't'"),
        (on_glibc_2_28, "os.confstr('CS_GNU_LIBC_VERSION') == 'glibc 2.28'"),
    ],
)
def test_where_an_ordinary_fork_fails(server, python, proof):
    kernel = server.kernel(server.home.add_kernelspec(python.__name__, python=python()))
    setup = f"""\
import numpy, os, sys
assert {proof}
class Run: pass
run, square = Run(), numpy.ones((500, 500)) @ numpy.ones((500, 500))"""
    check = "assert isinstance(run, Run) and (square == 500).all()"
    restore(kernel, crash(kernel, setup))
    kernel.run(f"{check}; square @ square")
    restart(kernel)
    kernel.run(check)


MANY = """\
import numpy, time
class Slow:
    def __reduce__(self): time.sleep(pause); return list, ()
def make():
    shared = [[n] for n in range(100)]
    for n in range(100):
        yield f"v{n}", {"n": n, "shared": shared[n // 2], "array": numpy.full(n * 1000, n)}
def check(names):
    for name, new in make():
        if name in names:
            back, twin = globals()[name], f"v{new['n'] ^ 1}"
            assert back["shared"] == new["shared"]
            assert numpy.array_equal(back["array"], new["array"])
            assert twin not in names or back["shared"] is globals()[twin]["shared"]"""


def test_killing_the_writer_200_times_never_gives_a_wrong_value(server):
    source, target, chance = server.kernel(), server.kernel(), random.Random(0)
    source.run(f"{MANY}\nglobals().update(make()); slow, pause = Slow(), 0")
    kernel, route = psutil.Process(source.status()["pid"]), f"kerneldoctor/kernels/{source.id}"
    began = time.monotonic()
    server.api("POST", f"{route}/copy")
    seconds, counts = time.monotonic() - began, []
    server.api("DELETE", f"{route}/copy")
    while len(counts) < 200:
        pause = 1.1 * (chance.random() < 0.05)  # The writer then forks once more.
        source.run(f"pause = {pause}")
        with ThreadPoolExecutor() as pool:
            saving = pool.submit(server.request, "POST", f"api/{route}/copy")
            time.sleep(pause + chance.uniform(0.2, 1) * seconds)
            was_killed, writers = False, kernel.children(recursive=True)
            for writer in chance.sample(writers, chance.randint(bool(writers), len(writers))):
                with contextlib.suppress(psutil.NoSuchProcess):
                    was_killed |= writer.status() != psutil.STATUS_ZOMBIE
                    writer.kill()
        if not saving.result().ok:  # Nothing had been written, and so nothing is offered.
            assert saving.result().status_code == 409 and source.status()["copy"] is None
            continue
        answer = server.api("POST", f"{route}/restore", json={"kernel_id": target.id, "all": True})
        assert len(answer["restored"]) + len(answer["skipped"]) == answer["count"]
        assert all("cut short" in e["reason"] or "killed" in e["reason"] for e in answer["skipped"])
        target.run(f"{MANY}\ncheck({answer['restored']})\n%reset -f")
        server.api("DELETE", f"{route}/copy")
        counts += [len(answer["restored"])] * was_killed
    print("variables that came back:", sorted(counts))
    assert len(set(counts)) > 20
