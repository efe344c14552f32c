"""The checks that judge what is on disk."""

import sys
from dataclasses import replace

import pytest

from jupyter_kerneldoctor.checkup.cpu import check_cpu, parse_features
from jupyter_kerneldoctor.checkup.imports import check_import
from jupyter_kerneldoctor.checkup.installs import check_nightlies, check_pip_over_conda
from jupyter_kerneldoctor.checkup.numpy_abi import built_for_numpy_1, check_numpy
from jupyter_kerneldoctor.checkup.openmp import check_openmp
from jupyter_kerneldoctor.checkup.target import Outcome
from jupyter_kerneldoctor.diagnosis.loading import builtin_catalogue
from jupyter_kerneldoctor.model import Exit, Library
from tests.system.installs.layouts import conda_install, pip_install, write


def statuses(checks):
    return [check.status for check in checks]


def test_an_import_that_hangs_is_ended_and_is_only_a_warning(site, target):
    write(site / "h5py.py", "import time\ntime.sleep(600)")
    patient = target(interpreter=sys.executable, import_path=(str(site), *sys.path))
    outcome = patient.run("import_modules", modules=["h5py"], libraries=[])
    check = check_import("h5py", None, outcome, patient, builtin_catalogue())
    assert (check.status, check.summary) == ("warning", "h5py was still importing after 1 s.")


def test_declared_limits_on_numpy(site, target):
    pip_install(site, "numpy", "2.1.0", [])
    pip_install(site, "old", "1", [], requires=["numpy (<2,>=1.2)"])
    others = ["numpy<2; python_version < '3.9'", "numpy<2; extra == 'x'", "numpydoc<1", "numpy>>"]
    pip_install(site, "fine", "1", [], requires=["numpy>=1", *others])
    (check,) = check_numpy(target(), {}, [])
    assert (check.status, check.summary[:14]) == ("warning", "old 1 asks for")
    assert check.fixes[0].command == "'/my env/python' -m pip install --upgrade old"


def test_the_package_built_for_numpy_1_is_blamed_and_not_its_users(site, target):
    old = b"_ARRAY_API numpy.core._multiarray_umath"
    pip_install(site, "numpy", "2.1.0", [])
    pip_install(site, "old", "1", {"old/a.cpython-311-x.so": old}, requires=["numpy"])
    pip_install(site, "new", "1", {"new/a.so": old + b" numpy._core"}, requires=["numpy"])
    patient = target()
    suspects = built_for_numpy_1(patient)
    assert list(suspects) == ["old.a"]
    failure = Outcome({"exception": "AttributeError: _ARRAY_API not found"})
    tried = {patient.packages[name]: [failure] for name in ("old", "new")}
    (check,) = check_numpy(patient, tried, list(suspects.values()))
    assert check.summary == "old 1 was built for numpy 1, not for numpy 2.1.0."
    (although_it_imports,) = check_numpy(patient, {}, list(suspects.values()))
    assert (although_it_imports.status, although_it_imports.summary) == ("fault", check.summary)


@pytest.mark.parametrize(
    ("names", "status"),
    [
        (["libgomp-a34b3233.so.1", "libgomp-e985bcbb.so.1", "libiomp5.so"], "ok"),
        (["vcomp140.dll", "vcomp140.dll", "libiomp5md.dll"], "ok"),
        (["libiomp5md.dll", "libiomp5md.dll"], "warning"),
        (["libiomp5.dylib", "libomp.dylib"], "warning"),
    ],
)
def test_which_copies_of_openmp_conflict(target, names, status):
    copies = [Library(f"/{n}/{name}", "a", "1", "conda") for n, name in enumerate(names)]
    (check,) = check_openmp(target(installer="conda"), copies, {})
    assert check.status == status
    assert status == "ok" or check.fixes[-1].command.endswith(" nomkl")


def test_pip_over_conda(tmp_path, site, target):
    files = ["numpy/__init__.py", "numpy/a.py", "numpy/b.so"]
    conda_install(tmp_path / "env", "numpy-base", "1.26", [f"lib/site-packages/{f}" for f in files])
    pip_install(site, "numpy", "1.26", files, installer="conda")
    pip_install(site, "beside", "1", ["beside/a.so", "numpy/__init__.py"])
    assert statuses(check_pip_over_conda(target(installer="conda"))) == ["ok"]
    pip_install(site, "numpy", "2.0", files)
    (check,) = check_pip_over_conda(target(installer="conda"))
    assert "numpy 2.0 over conda's numpy-base 1.26" in check.summary
    assert check.fixes[1].command.endswith("--force-reinstall numpy-base")


def test_a_user_install_that_hides_condas(tmp_path, site, target):
    pip_install(site, "scipy", "1.11", [], installer="conda")
    pip_install(tmp_path / "user", "scipy", "1.14", [])
    patient = target(installer="conda", import_path=(str(tmp_path / "user"), str(site)))
    (check,) = check_pip_over_conda(patient)
    assert check.summary == f"scipy 1.14 in {tmp_path}/user hides conda's scipy 1.11."


def test_nightlies(site, target):
    pip_install(site, "my_project", "0.1.dev0", [])
    pip_install(site, "numpy", "2.0.0rc1", [])
    assert statuses(check_nightlies(target())) == ["ok"]
    pip_install(site, "tf_nightly", "2.5.0", [])
    pip_install(site, "torch", "2.6.0.dev20241112+cu121", [])
    (check,) = check_nightlies(target())
    assert check.summary.endswith("tf-nightly 2.5.0, torch 2.6.0.dev20241112+cu121.")


@pytest.mark.parametrize(
    ("listing", "status"),
    [
        ("model\t: 1\nflags\t\t: fpu sse4_2 avx avx2\n", "ok"),
        ("flags\t\t: fpu sse4_2 avx512_fake\nvmx flags\t: avx\n", "fault"),
        ("machdep.cpu.features: FPU SSE4.2 AVX1.0\nmachdep.cpu.leaf7_features: AVX2", "ok"),
        ("machdep.cpu.features: FPU SSE4.2\n", "fault"),
        ("", "skipped"),
    ],
)
def test_tensorflow_needs_avx(site, target, listing, status):
    pip_install(site, "tensorflow", "2.15.0", [])
    outcomes = {"tensorflow": Outcome(None, Exit(signal="SIGILL"))}
    assert statuses(check_cpu(target(), "x86_64", parse_features(listing), outcomes)) == [status]
    assert statuses(check_cpu(target(), "arm64", parse_features(listing), outcomes)) == []


def test_commands_fit_the_environment(site, target):
    pip_install(site, "a;b", "1", [])
    package = target().packages["a;b"]
    windows = replace(target().runtime, os="windows", interpreter="C:\\My Env\\python.exe")
    assert (
        replace(target(), runtime=windows)
        .upgrade(package)
        .startswith('cmd /c call "C:\\My Env\\python')
    )
    assert target(needs_uv=True).upgrade(package) == (
        "uv pip install --python '/my env/python' --upgrade-package 'a;b' 'a;b'"
    )
