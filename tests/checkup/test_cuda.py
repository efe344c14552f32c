"""CUDA on data: no GPU and no Windows is needed."""

import pytest

from jupyter_kerneldoctor.checkup.cuda import Machine, check_cuda, cudnn_version, judge
from jupyter_kerneldoctor.checkup.cuda_builds import cuda_builds
from jupyter_kerneldoctor.checkup.target import Outcome, Target
from tests.system.installs.layouts import pip_install, write

INFO = "tensorflow/python/platform/build_info.py"
OLD = "is_cuda_build = True\ncuda_version_number = '{}'\ncudnn_version_number = '{}'".format
NEW = (
    "OrderedDict([('cuda_version', '{}'), ('cudnn_version', '{}'), ('is_cuda_build', True)])".format
)


@pytest.fixture
def build(site, target):
    def build(name, version, text="", **options):
        pip_install(site, name, version, {INFO: text, "torch/version.py": text}, **options)
        return next(cuda_builds(target()), None)

    return build


@pytest.mark.parametrize(
    ("name", "version", "text", "expected"),
    [
        ("tensorflow_gpu", "1.12.0", "is_cuda_build = True", ((9, 0), (7,))),
        ("tensorflow_gpu", "1.4.1", "", ((8, 0), (6,))),
        ("tensorflow_gpu", "1.15.5", OLD("10.0", "7"), ((10, 0), (7, 6))),
        ("tensorflow_gpu", "1.14.0", OLD("10.0", "7"), ((10, 0), (7, 4))),
        ("tensorflow_gpu", "1.12.0", OLD("10.0", "7"), ((10, 0), (7,))),
        ("tensorflow", "2.10.1", NEW("64_112", "64_8"), ((11, 2), (8, 1))),
        ("tensorflow", "2.18.0", NEW("12.5.1", "9"), ((12, 5), (9,))),
        ("tensorflow", "1.12.0", "is_cuda_build = False", None),
        ("tensorflow", "2.16.0", "OrderedDict([('is_cuda_build', False)])", None),
        ("tensorflow", "odd", "", None),
        ("torch", "2.4.0", "cuda: Optional[str] = '12.1'", ((12, 1), None)),
        ("torch", "1.7.0", "debug = False\ncuda = '10.2'", ((10, 2), None)),
        ("torch", "2.4.0+cpu", "cuda: Optional[str] = None", None),
    ],
)
def test_what_a_package_was_built_for(build, name, version, text, expected):
    found = build(name, version, text)
    assert (found and (found.cuda, found.cudnn)) == expected


def test_the_table_says_nothing_of_condas_builds(build):
    assert build("tensorflow_gpu", "1.12.0", "is_cuda_build = True", installer="conda") is None


def machine(driver, *names, **fields):
    return Machine(".dll" in "".join(names), driver, {n: f"/x/{n}" for n in names}, **fields)


def test_tensorflow_1_12_with_cuda_10_on_windows(build):
    old = build("tensorflow_gpu", "1.12.0")
    (check,) = judge(old, machine((10, 0), "cudart64_100.dll", "cudnn64_7.dll"))
    assert check.status == "fault"
    assert "built for CUDA 9.0 and cuDNN 7, but cannot find cudart64_90.dll" in check.summary
    assert "Found /x/cudart64_100.dll" in check.evidence
    assert judge(old, machine((10, 0), "cudart64_90.dll", "cudnn64_7.dll"))[0].status == "ok"
    assert judge(old, machine(None))[0].status == "fault"


@pytest.mark.parametrize(
    ("found", "status"),
    [
        (machine(None), "ok"),
        (machine((12, 0), "libcudart.so.12", "libcudnn.so.8", cudnn=(8, 9, 2)), "ok"),
        (machine((13, 0), "libcudart.so.12", "libcudnn.so.9"), "warning"),
        (machine((11, 8), "libcudart.so.12", "libcudnn.so.8"), "fault"),
    ],
)
def test_a_current_tensorflow(build, found, status):
    checks = judge(build("tensorflow", "2.15.0", NEW("12.2", "8")), found)
    assert [check.status for check in checks] == [status]


def test_before_cuda_11_the_minor_version_of_the_driver_counts(build):
    torch = build("torch", "1.7.0", "cuda = '10.2'")
    assert [judge(torch, machine((10, n)))[0].status for n in (1, 2)] == ["fault", "ok"]


def test_cudnn_9_numbers_its_versions_differently():
    assert [cudnn_version(n) for n in (7605, 8902, 91002)] == [(7, 6, 5), (8, 9, 2), (9, 10, 2)]


@pytest.fixture
def with_driver(monkeypatch):
    versions = {"nvcuda.dll": 12000, "libcuda.so.1": 12000}
    monkeypatch.setattr(Target, "run", lambda *_, **__: Outcome(versions))


@pytest.mark.parametrize(
    ("cudnn", "zlib", "verdict"),
    [
        (b"zlibwapi.dll", False, "zlibwapi"),
        (b"zlibwapi.dll", True, "cuda"),
        (b"new", False, "cuda"),
    ],
)
def test_zlibwapi(tmp_path, build, target, with_driver, cudnn, zlib, verdict):
    build("tensorflow", "2.10.1", NEW("64_112", "64_8"))
    write(tmp_path / "cuda/cudart64_110.dll")
    write(tmp_path / "cuda/cudnn64_8.dll", cudnn)
    write(tmp_path / "tools" / ("ZLIBWAPI.dll" if zlib else "zlib.dll"))
    path = {"Path": f"{tmp_path}/cuda;{tmp_path}/tools"}
    (check,) = check_cuda(Target(target(os="windows").runtime, path, 1), {})
    assert (check.id, check.status) == (verdict, "ok" if verdict == "cuda" else "fault")


def test_pytorchs_own_complaint_about_cudnn(build, target, with_driver):
    build("torch", "2.4.0", "cuda = '12.1'")
    outcome = Outcome({"cudnn_error": "cuDNN version incompatibility"})
    (check,) = check_cuda(target(), {"torch": outcome})
    assert (check.status, check.evidence) == ("fault", ("cuDNN version incompatibility",))
