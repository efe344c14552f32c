import os
import sys
from importlib.metadata import version

import pytest
import zmq.backend.cython._zmq

from jupyter_kerneldoctor.model import Runtime
from jupyter_kerneldoctor.system.installs.disk import PIECE_BYTES, words_in
from jupyter_kerneldoctor.system.installs.duplicates import is_copy, runtime_copies
from jupyter_kerneldoctor.system.installs.owners import find_owners
from jupyter_kerneldoctor.system.installs.runtime import describe_launch
from tests.system.installs.layouts import conda_install, pip_install, write


@pytest.fixture
def site(tmp_path):
    return tmp_path / "lib/python3.11/site-packages"


@pytest.fixture
def runtime(tmp_path, site):
    return Runtime(prefix=str(tmp_path), import_path=(str(site),))


@pytest.fixture
def owner(runtime):
    def owner(path):
        library = find_owners([str(path)], runtime)[str(path)]
        assert library.path == str(path)
        return library.package, library.version, library.installer

    return owner


def test_a_real_extension_module():
    path = zmq.backend.cython._zmq.__file__
    library = find_owners([path], describe_launch([sys.executable], {}, None, "python"))[path]
    assert (library.package, library.version) == ("pyzmq", version("pyzmq"))


def test_files_of_wheels(tmp_path, site, owner):
    files = ["sklearn/a.so", "scikit_learn.libs/b,c.so", "../../libx.so"]
    pip_install(site, "Scikit_Learn", "1.5", files)
    pip_install(site, "other", "2", ["other/sklearn/a.so", "other/unlisted.so"])
    for path in (site / files[0], site / files[1], tmp_path / "lib/libx.so"):
        assert owner(path) == ("scikit-learn", "1.5", "pip")
    assert owner(f"{site / files[0]} (deleted)")[0] == "scikit-learn"
    assert owner(write(site / "sklearn/unlisted.so")) == (None, None, None)


def test_links_are_followed_both_ways(tmp_path, site, owner):
    cache = tmp_path / "cache/abc"
    pip_install(cache, "linked", "1", ["linked/a.so"])
    pip_install(site, "plain", "2", ["plain/a.so"])
    (tmp_path / "lib64").symlink_to("lib")
    (tmp_path / "alias.so").symlink_to(site / "plain/a.so")
    assert owner(tmp_path / "lib64/python3.11/site-packages/plain/a.so")[0] == "plain"
    assert owner(tmp_path / "alias.so")[0] == "plain"
    assert owner(cache / "linked/a.so")[0] == "linked"


def test_eggs(site, owner):
    write(site / "listed-1.0-py3.7.egg-info/installed-files.txt", "../a/x.so\nPKG-INFO\n")
    write(site / "Debian.egg-info/PKG-INFO", "Name: Debian\nVersion: 3\n")
    write(site / "Debian.egg-info/top_level.txt", "b\n")
    assert owner(site / "a/x.so")[:2] == ("listed", "1.0")
    assert owner(site / "b/x.so")[:2] == ("debian", "3")
    assert owner(site / "bc/x.so")[0] is None


def test_conda_and_pip_over_it(tmp_path, site, owner):
    inside = "lib/python3.11/site-packages"
    conda_install(tmp_path, "empty", "1", [])
    conda_install(tmp_path, "llvm-openmp", "18.1", ["lib/a[1].txt", "lib/libomp.so"])
    conda_install(tmp_path, "pytorch", "2.1", [f"{inside}/torch/a.so"])
    pip_install(site, "torch", "2.1", ["torch/a.so"], installer="conda")
    conda_install(tmp_path, "numpy", "1.26", [f"{inside}/numpy/a.so"])
    pip_install(site, "numpy", "2.0", ["numpy/a.so"])
    assert owner(tmp_path / "lib/libomp.so") == ("llvm-openmp", "18.1", "conda")
    assert owner(site / "torch/a.so") == ("pytorch", "2.1", "conda")
    assert owner(site / "numpy/a.so") == ("numpy", "2.0", "pip")


def test_odd_files_neither_raise_nor_block(tmp_path, site, owner):
    write(site / "binary-1.dist-info/RECORD", b"\xff\0a/x.so\n,,,\n")
    write(site / ".dist-info")
    write(tmp_path / "conda-meta/cut-1-0.json", '{"files": ["lib/x.so')
    (site / "pipe-1.dist-info").mkdir()
    os.mkfifo(site / "pipe-1.dist-info/RECORD")
    (site / "loop").symlink_to("loop")
    for path in (site / "a/x.so", site / "loop/x.so", tmp_path / "lib/x.so", "[vdso]", "", "/\0"):
        assert owner(path) == (None, None, None)


NAMES = {
    "openmp": """libgomp.so.1.0.0 libgomp-a34b3233.so.1 libiomp5.so libomp.so.5 libiomp5.dylib
        libomp.dylib libgomp.1.dylib C:\\a\\libiomp5md.dll VCOMP140.DLL libomp140.x86_64.dll""",
    "qt": """libQt5Core-39545cc7.so.5.15.0 libQt6Core.so.6 Qt5Core.dll Qt5Core_conda.dll
        libQt5Core.5.15.2.dylib lib/QtCore.framework/Versions/5/QtCore""",
    None: """libomptarget.so libompd.so libiompstubs5.so libgomp.a libiomp5.dbg libcompat.so
        QtCore.abi3.so QtCore.so QtCore.pyd libQt6Core5Compat.so.6 include/QtCore""",
}


@pytest.mark.parametrize("kind", ["openmp", "qt"])
def test_names_on_every_platform(kind):
    names = " ".join(NAMES.values()).split()
    assert [name for name in names if is_copy(kind, name)] == NAMES[kind].split()


def test_copies_loaded_and_on_disk(tmp_path, site, runtime):
    conda_install(tmp_path, "llvm-openmp", "18", ["lib/libomp.so"])
    (tmp_path / "lib/libiomp5.so").symlink_to("libomp.so")
    pip_install(site, "torch", "2", ["torch/lib/libiomp5.so", "torch/lib/libc10.so"])
    on_disk = runtime_copies("openmp", None, runtime)
    assert [(os.path.basename(copy.path), copy.package) for copy in on_disk] == [
        ("libiomp5.so", "torch"),
        ("libomp.so", "llvm-openmp"),
    ]
    mapped = [on_disk[0].path, on_disk[0].path, "/usr/lib/libc.so.6"]
    assert runtime_copies("openmp", mapped, runtime) == on_disk[:1]
    assert runtime_copies("openmp", [], runtime) == ()


@pytest.mark.parametrize("offset", range(-8, 2))
def test_a_name_is_found_across_the_pieces_of_a_long_list(tmp_path, offset):
    (tmp_path / "RECORD").write_text("x" * (PIECE_BYTES + offset) + "libä.so,", encoding="utf-8")
    assert words_in(str(tmp_path / "RECORD"), ["libä.so", "libb.so"]) == {"libä.so"}
