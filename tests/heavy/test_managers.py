"""Each kind of command is run for real, against each package manager."""

import os

import pytest

from benchmarks.fixes import try_case
from jupyter_kerneldoctor.diagnosis.package_commands import PackageCommands, Request
from jupyter_kerneldoctor.system.installs.inventory import inventory
from jupyter_kerneldoctor.system.installs.managers import with_managers
from jupyter_kerneldoctor.system.installs.runtime import describe_launch
from tests.managed import MANAGERS, OF_CONDA, Managed

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1800)]

OLD_WCWIDTH = "0.2.5"


@pytest.mark.parametrize("manager", MANAGERS)
def test_each_command_changes_only_its_package_and_lasts(manager, home, monkeypatch):
    # conda spells this package with an underscore, and an upgrade of it need not move wcwidth.
    name = "prompt_toolkit" if manager in OF_CONDA else "prompt-toolkit"
    managed = Managed(manager, home.root, [f"{name}==3.0.36", f"wcwidth=={OLD_WCWIDTH}", "six"])
    monkeypatch.setenv("PATH", managed.variables["PATH"])

    def installed():
        launch = describe_launch([str(managed.python)], os.environ, str(home.root), "python")
        runtime = with_managers(launch)
        return runtime, {each.name: each for each in inventory(runtime)}

    def after(verb, requirement, tool=None):
        runtime, packages = installed()
        commands = PackageCommands(runtime, list(packages.values()))
        managed.run(commands.command(Request(verb, (requirement,), tool)))
        managed.sync()
        versions = {name: each.version for name, each in installed()[1].items()}
        assert versions["wcwidth"] == OLD_WCWIDTH
        return versions

    assert after("install", "prompt-toolkit==3.0.38")["prompt-toolkit"] == "3.0.38"
    assert after("upgrade", "prompt-toolkit")["prompt-toolkit"] > "3.0.38"
    (module,) = managed.prefix.glob("lib/python3.11/site-packages/six.py")
    module.unlink()
    after("reinstall", "six")
    assert module.exists() and "six" not in after("uninstall", "six")
    if manager in ("micromamba", "pixi"):
        assert after("install", "idna==3.6", "pip")["idna"] == "3.6"
        assert installed()[1]["idna"].installer == "pip"
        assert after("upgrade", "idna")["idna"] != "3.6"


NATIVE = {
    "python": "3.10",
    "packages": ["shapely=1.8.0", "geos=3.10.1", "numpy<2"],
    "cells": [
        "import shapely.geometry as g, shapely.ops",
        "shapely.ops.unary_union(g.Point().buffer(1))",
    ],
}
EXITS = {
    "python": "3.11",
    "packages": ["tmtools==0.0.3", "numpy<2"],
    "cells": [
        "import numpy, tmtools",
        "tmtools.tm_align(numpy.eye(3), numpy.ones((1, 3)), 'AAA', 'A')",
    ],
}


@pytest.mark.parametrize("manager", ["conda", "mamba", "micromamba", "pixi"])
def test_a_native_package_is_tried_in_a_clone(manager, tmp_path):
    death, result, _ = try_case(NATIVE, tmp_path, manager)
    assert (death["culprit"]["package"], death["caller"]["package"]) == ("geos", "shapely")
    assert result["fix"] and result["fix"]["command"].startswith(manager), result


@pytest.mark.parametrize("manager", ["uv-project", "poetry"])
def test_an_exception_in_place_of_an_exit_is_a_fix_that_a_project_keeps(manager, tmp_path):
    _, result, _ = try_case(EXITS, tmp_path, manager)
    assert "ordinary exception" in result["summary"] and " add " in result["fix"]["command"]
