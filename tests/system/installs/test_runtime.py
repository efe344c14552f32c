import os
import platform
import sys
import sysconfig

import pytest

from jupyter_kerneldoctor.system.installs.runtime import describe_launch
from tests.system.installs.layouts import conda_install, write


def describe(*argv, language="python", cwd=None, **env):
    return describe_launch(list(map(str, argv)), env, cwd, language)


@pytest.mark.parametrize("argv", [[sys.executable], ["python"], ["/usr/bin/env", "A=b", "python"]])
def test_agrees_with_the_real_interpreter(argv):
    runtime = describe(*argv, "-m", "ipykernel", PATH=os.path.dirname(sys.executable))
    assert os.path.dirname(runtime.interpreter) == os.path.dirname(sys.executable)
    assert runtime.prefix == sys.prefix
    assert platform.python_version().startswith(runtime.version)
    assert {os.path.dirname(os.__file__), sysconfig.get_path("purelib")} <= set(runtime.import_path)


def test_a_deleted_interpreter_is_still_named(tmp_path):
    runtime = describe(tmp_path / "gone/bin/python3.9")
    assert runtime.interpreter == str(tmp_path / "gone/bin/python3.9")
    assert (runtime.prefix, runtime.version) == (str(tmp_path / "gone"), "3.9")
    assert runtime.import_path == ()


def test_a_link_into_conda_leads_to_its_prefix(tmp_path):
    prefix = tmp_path / "conda"
    conda_install(prefix, "python", "3.10.4", ["bin/python", "lib/python3.10/site-packages/a"])
    conda_install(prefix, "python-dateutil", "2.9.0", [])
    (tmp_path / "python").symlink_to(prefix / "bin/python")
    runtime = describe("./python", cwd=str(tmp_path), PYTHONPATH=str(tmp_path))
    assert (runtime.prefix, runtime.installer, runtime.version) == (str(prefix), "conda", "3.10.4")
    assert runtime.import_path[0] == str(tmp_path)
    assert runtime.import_path[-1] == str(prefix / "lib/python3.10/site-packages")


def test_the_layout_of_windows(tmp_path):
    write(tmp_path / "pyvenv.cfg", "version_info = 3.12.1.final.0\r\n")
    write(tmp_path / "Lib/site-packages/a.py")
    runtime = describe(tmp_path / "Scripts/python.exe")
    assert runtime.version == "3.12.1"
    assert str(tmp_path / "Lib/site-packages") in runtime.import_path


def test_a_wrapper_shows_no_interpreter(tmp_path):
    shim = write(tmp_path / "bin/python", "#!/bin/sh\n")
    for argv in ([shim], ["conda", "run", "python"], [], [""], ["a\0b"], ["env"], ["python"]):
        runtime = describe(*argv, PATH=str(tmp_path / "empty"))
        assert (runtime.interpreter, runtime.prefix) == (None, None)
        assert runtime.machine == platform.machine()


def test_r_in_conda_has_a_prefix(tmp_path):
    conda_install(tmp_path, "r-base", "4.3", ["bin/R"])
    runtime = describe(tmp_path / "bin/R", language="R")
    assert (runtime.interpreter, runtime.installer) == (None, "conda")
