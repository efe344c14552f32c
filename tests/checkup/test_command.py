"""The whole command, on real kernels."""

import os
import shutil
import subprocess
import sys
import venv

import psutil
import pytest

from tests.environments import environment
from tests.harness import wait_for
from tests.system.installs.layouts import pip_install, write


def verdicts(checks):
    return [(check["id"], check["status"]) for check in checks]


def test_a_healthy_kernel_gets_no_alarm(home):
    write(home.root / "test.py", "raise SystemExit")
    result = home.cli("checkup", "python3", cwd=home.root)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "The kernel starts" in result.stdout and "ok       pandas" in result.stdout
    assert result.stdout.endswith("Found no faults and no warnings in 1 kernel.\n")
    assert "\x1b" not in result.stdout + result.stderr
    assert not (home.data / "kerneldoctor").exists()


def test_no_ipykernel(checkup, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    write(tmp_path / "notebooks/test.py")
    (fault,) = checkup(python=tmp_path / "bare/bin/python")
    assert "ipykernel" in fault["summary"]
    assert f"{tmp_path}/bare/bin/python -m pip install" in fault["fixes"][0]["command"]


def test_a_deleted_interpreter(checkup, tmp_path):
    checks = checkup(python=tmp_path / "gone/bin/python")
    assert verdicts(checks) == [("start", "fault"), ("packages", "skipped")]
    assert checks[0]["diagnosis"]["category"] == "startup-environment"


@pytest.mark.parametrize("file", ["random.py", "json.py", "pandas.py"])
def test_a_shadowing_file(checkup, home, file):
    write(home.root / file, "x = 1")
    fault = checkup()[-1]
    assert verdicts([fault]) == [("shadowing", "fault")]
    assert str(home.root / file) in fault["summary"]


def test_a_kernel_that_never_answers_is_ended(checkup, home):
    script = "sleep 600 & echo $! > pid; echo stuck; wait"
    fault = checkup("--timeout", 3, argv=["sh", "-c", script])[0]
    assert "did not answer within 3 s" in fault["summary"] and fault["evidence"] == ["stuck"]

    def ended():
        try:
            return psutil.Process(int((home.root / "pid").read_text())).status() == "zombie"
        except psutil.NoSuchProcess:
            return True

    wait_for(ended, "the kernel's child to end")


def test_imports_that_crash_or_raise_behind_a_wrapper(checkup, site):
    pip_install(site, "h5py", "3.0", {"h5py.py": "import ctypes\nctypes.string_at(0)"})
    pip_install(site, "tables", "3.1", {"tables.py": "raise ImportError('no hdf5\\nAsk for help')"})
    (site / "duckdb").mkdir()
    script = f'PYTHONPATH={site} exec {sys.executable} -m ipykernel_launcher -f "$0"'
    crash, error = checkup(argv=["sh", "-c", script, "{connection_file}"])
    assert crash["summary"] == "Importing h5py 3.0 ends the process with SIGSEGV."
    assert crash["diagnosis"]["category"] == "memory-fault"
    assert (error["status"], error["evidence"]) == ("fault", ["ImportError: no hdf5"])
    assert "import:duckdb" not in dict(verdicts(checkup.all))


def test_bad_kernelspecs_do_not_stop_the_others(home, tmp_path):
    for name, text in {"a": "{", "b": "[]", "c": '{"argv": [1]}', "d": '{"env": 3}'}.items():
        write(home.data / "kernels" / name / "kernel.json", text)
    remote = {"kernel_provisioner": {"provisioner_name": "far-away"}}
    home.add_kernelspec("remote", ["touch", str(tmp_path / "ran")], metadata=remote)
    home.add_kernelspec("noisy", ["sh", "-c", r"printf '\033]0;title\007'; exit 1"])
    result = home.cli("checkup", cwd=home.root)
    assert result.returncode == 1
    assert result.stdout.count("is not a valid kernelspec") == 4
    assert "skipped  The provisioner far-away" in result.stdout
    assert "title" in result.stdout and "\x1b" not in result.stdout
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [(["nothing"], "no kernel is called 'nothing'; there are:"), (["--timeout=nan"], "above 0")],
)
def test_bad_arguments(home, words, message):
    result = home.cli("checkup", *words)
    assert result.returncode == 2 and message in result.stderr


@pytest.mark.skipif(not shutil.which("gcc") or sys.platform != "linux", reason="needs gcc on Linux")
def test_the_driver_and_cudnn_are_asked_for_their_versions(checkup, site, tmp_path):
    source = "int cuDriverGetVersion(int *v) { *v = 10020; return 0; }"
    source += "long cudnnGetVersion(void) { return 8005; }"
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(command, input=source, text=True, check=True)
    for name in ("libcudnn.so.8", "libcudart.so.11.0"):
        shutil.copy(tmp_path / "libcuda.so.1", tmp_path / name)
    pip_install(site, "tensorflow_gpu", "2.5.0", ["tensorflow/__init__.py"])
    driver, cudnn = checkup(env={"PYTHONPATH": str(site), "LD_LIBRARY_PATH": str(tmp_path)})
    assert "CUDA 11.2 and cuDNN 8.1, but the driver only runs CUDA 10.2" in driver["summary"]
    assert "the older cuDNN 8.0.5" in cudnn["summary"]


@pytest.mark.heavy
@pytest.mark.skipif(sys.version_info >= (3, 12), reason="pandas 2.0.3 has no wheel for this Python")
def test_old_pandas_on_numpy_2(checkup):
    checks = checkup(python=environment("ipykernel", "pandas==2.0.3", "numpy>=2"))
    assert verdicts(checks) == [("import:pandas", "fault"), ("numpy", "fault")]
    assert [check["same_as"] for check in checks] == ["numpy", None]
    assert checks[0]["diagnosis"]["category"] == "binary-mismatch"
    assert checks[1]["summary"].startswith("pandas 2.0.3 was built for numpy 1")


@pytest.mark.heavy
def test_current_numpy_scipy_and_scikit_learn_pass(checkup):
    assert checkup(python=environment("ipykernel", "numpy", "scipy", "scikit-learn")) == []
    assert {"import:scipy", "import:sklearn", "openmp"} <= set(dict(verdicts(checkup.all)))


@pytest.mark.heavy
def test_two_real_copies_of_openmp(checkup, site):
    python = environment("ipykernel", "intel-openmp")
    library = python.parent.parent / "lib/libiomp5.so"
    copy = site / "faiss/libiomp5.so"
    load = "import ctypes\nctypes.CDLL({!r})".format
    pip_install(site, "xgboost", "1", {"xgboost.py": load(str(library))})
    files = {"faiss/__init__.py": load(str(copy)), "faiss/libiomp5.so": library.read_bytes()}
    pip_install(site, "faiss_cpu", "1", files)
    (fault,) = checkup(python=python, env={"PYTHONPATH": str(site)})
    assert verdicts([fault]) == [("openmp", "fault")]
    assert os.path.realpath(library) in fault["evidence"][0]
    assert fault["evidence"][1] == f"{copy} (from faiss-cpu 1)"
