"""Who installed what, who manages it, and what it replaced."""

import json
import os
import time

import pytest

from jupyter_kerneldoctor.model import Project, Runtime
from jupyter_kerneldoctor.system.installs.changes import recent_changes
from jupyter_kerneldoctor.system.installs.inventory import inventory, package_named
from jupyter_kerneldoctor.system.installs.managers import with_managers
from jupyter_kerneldoctor.system.installs.manifests import declared_packages
from jupyter_kerneldoctor.system.installs.requirements import Requirements
from jupyter_kerneldoctor.system.installs.suspects import hidden_by_user_site
from tests.system.installs.layouts import conda_install, pip_install, write

SITE = "lib/python3.11/site-packages"


def runtime_at(prefix, *earlier_sites, **fields):
    path = (*map(str, earlier_sites), str(prefix / SITE))
    return Runtime(version="3.11.2", prefix=str(prefix), import_path=path, **fields)


def from_conda(prefix, conda_name, name, version, **options):
    pip_install(prefix / SITE, name, version, [], "conda", **options)
    conda_install(prefix, conda_name, version, [f"{SITE}/{name}-{version}.dist-info/INSTALLER"])


def test_each_package_is_listed_once_with_its_installer_and_both_names(tmp_path):
    prefix, user_site = tmp_path / "env", tmp_path / ".local" / SITE
    from_conda(prefix, "pytables", "tables", "3.7")
    from_conda(prefix, "matplotlib-base", "matplotlib", "3.5")
    from_conda(prefix, "tornado", "tornado", "6.4")
    conda_install(prefix, "matplotlib", "3.5", [])
    conda_install(prefix, "geos", "3.7", ["lib/libgeos.so"])
    conda_install(prefix, "numpy", "1.26", [])
    pip_install(prefix / SITE, "numpy", "2.0", [])
    pip_install(user_site, "tornado", "4.5", [])
    packages = inventory(runtime_at(prefix, user_site))
    assert {e.name: (e.version, e.installer, e.conda_name, e.is_native) for e in packages} == {
        "tables": ("3.7", "conda", "pytables", False),
        "matplotlib": ("3.5", "conda", "matplotlib", False),
        "matplotlib-base": ("3.5", "conda", "matplotlib-base", True),
        "geos": ("3.7", "conda", "geos", True),
        "numpy": ("2.0", "pip", None, False),
        "tornado": ("4.5", "pip", None, False),
    }
    assert package_named("matplotlib-base", packages).name == "matplotlib"
    assert [lead.wanted for lead in hidden_by_user_site(packages)] == ["tornado==6.4"]


@pytest.mark.parametrize(
    ("stated", "channel"),
    [
        ("conda-forge", "conda-forge"),
        ("https://conda.example.org/bioconda/linux-64", "bioconda"),
        ("https://conda.example.org/t/secret-token/ours/noarch", None),
        ("https://bob:secret@mirror.example/conda-forge", None),
    ],
)
def test_only_a_public_channel_is_named(tmp_path, stated, channel):
    write(tmp_path / "conda-meta/geos-3.9-h0.json", json.dumps({"channel": stated}))
    assert [each.channel for each in inventory(runtime_at(tmp_path))] == [channel]


def test_condas_history_tells_what_a_package_replaced(tmp_path):
    for name in ("geos", "zlib"):
        conda_install(tmp_path, name, "3.10", [])
    history = (
        "+c::zlib-3.10-h0_0\r\n+c::geos-3.9-h7\r\n==> later <==\r\n-c/linux-64::geos-3.9-h7\r\n"
    )
    write(tmp_path / "conda-meta/history", history)
    now = time.time() + 1
    (change,) = recent_changes(inventory(runtime_at(tmp_path)), {}, str(tmp_path), now, now)
    assert (change.package, change.previous) == ("geos", "3.9=h7")


def test_unmet_requirements_follow_markers_and_spare_condas_own(tmp_path):
    needs = ["toolkit>=3", "absent", "colorama; python_version < '3'", "qt; extra == 'gui'", "?!"]
    pip_install(tmp_path / SITE, "shell", "8", [], requires=needs)
    pip_install(tmp_path / SITE, "toolkit", "1", [])
    from_conda(tmp_path, "patched", "patched", "1", requires=["debugger"])
    runtime = runtime_at(tmp_path)
    unmet = Requirements(inventory(runtime), runtime).unmet(["shell", "patched"])
    assert [lead.wanted for _, lead in unmet] == ["toolkit>=3", "absent"]


MANIFEST = """\
[project]
dependencies = ["NumPy<2"]
optional-dependencies = { maps = ["shapely"] }
[dependency-groups]
dev = ["ipykernel>=6", { include-group = "other" }]
"""


@pytest.mark.parametrize(
    "saved", [MANIFEST, MANIFEST.replace("\n", "\r\n"), f"\ufeff{MANIFEST}"], ids=range(3)
)
def test_a_package_is_changed_in_the_part_of_the_project_that_has_it(tmp_path, saved):
    project = Project("uv", "uv", write(tmp_path / "pyproject.toml", saved))
    parts = {"numpy": (), "shapely": ("--optional", "maps"), "ipykernel": ("--group", "dev")}
    assert declared_packages(project) == parts


@pytest.mark.parametrize("saved", ["[project", "project = 3", b"\xff\xfe[\x00", ""])
def test_a_manifest_that_cannot_be_read_declares_nothing(tmp_path, saved):
    assert declared_packages(Project("pixi", "pixi", write(tmp_path / "pixi.toml", saved))) == {}


def test_the_program_that_made_a_conda_environment_is_found_off_the_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    os.chmod(program := write(tmp_path / "opt/micromamba"), 0o755)
    write(tmp_path / "env/conda-meta/history", f"# cmd: {program} create\n# cmd: /bin/rm -r x\n")
    assert with_managers(runtime_at(tmp_path / "env")).conda == program


def test_what_restricts_an_environment(tmp_path, monkeypatch):
    (tmp_path / SITE).mkdir(parents=True)

    def restriction(**fields):
        return with_managers(runtime_at(tmp_path, **fields)).restriction

    assert (restriction(), restriction(variable_names=("COLAB_RELEASE_TAG",))) == (None, "colab")
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may write anywhere.
    assert restriction() == "read-only"
    write(tmp_path / SITE / "EXTERNALLY-MANAGED")
    assert restriction() == "system"
    write(tmp_path / "pyvenv.cfg", "include-system-site-packages = false")
    assert restriction() == "sealed"
