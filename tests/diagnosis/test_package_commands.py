"""Commands are chosen by who installed the package. tests/heavy runs them for real."""

from dataclasses import replace

import pytest

from jupyter_kerneldoctor.diagnosis.bad_releases import bad_releases, known_releases
from jupyter_kerneldoctor.diagnosis.catalogue import Advice
from jupyter_kerneldoctor.diagnosis.package_details import with_package_details
from jupyter_kerneldoctor.diagnosis.wording import fixes
from jupyter_kerneldoctor.model import Change, Culprit, Evidence, Installed, Project, Runtime
from tests.diagnosis.examples import evidence_of, verdict

PIP = Runtime(os="linux", interpreter="/e/python", prefix="/e", installer="pip")
CONDA = replace(PIP, installer="conda", conda="micromamba")
UV_PROJECT = replace(PIP, needs_uv=True, project=Project("uv", "uv", "/p/pyproject.toml"))
POETRY = replace(PIP, project=Project("poetry", "poetry", "/p/pyproject.toml"))
PIXI = replace(CONDA, project=Project("pixi", "pixi", "/p/pixi.toml", "default"))
PACKAGES = (
    Installed("shapely", "1.8", "pip", declared=("--group", "geo")),
    Installed("tables", "3.7", "conda", conda_name="pytables", channel="bio"),
    Installed("geos", "3.10", "conda", conda_name="geos", is_native=True, declared=()),
    Installed("tornado", "4", "pip", is_in_user_site=True),
)


def detailed(example, **fields):
    return with_package_details(verdict(example, **fields), evidence_of(example, **fields))


def fix_from(template, runtime):
    evidence = Evidence(runtime=runtime, packages=PACKAGES)
    return fixes([Advice("Do it.", template)], {"python": "/e/python"}, evidence)[0]


@pytest.mark.parametrize(
    ("runtime", "template", "command"),
    [
        (CONDA, "{upgrade} shapely", "/e/python -m pip install --upgrade shapely"),
        (CONDA, "{upgrade} tables", "micromamba update --prefix /e --channel bio pytables"),
        (CONDA, "{install} torch", "micromamba install --prefix /e pytorch"),
        (
            CONDA,
            "{python} -m pip install --force-reinstall shapely geos",
            "micromamba install --prefix /e --force-reinstall geos && "
            "/e/python -m pip install --force-reinstall --no-cache-dir --no-deps shapely==1.8",
        ),
        (
            CONDA,
            "{python} -m pip install --no-binary tables tables",
            "/e/python -m pip install --no-binary tables tables",
        ),
        (CONDA, "conda list[ --prefix {prefix}] qt", "micromamba list --prefix /e qt"),
        (PIP, "{upgrade} tornado", "/e/python -m pip install --user --upgrade tornado"),
        (PIP, "{install} a && echo done", "/e/python -m pip install a && echo done"),
        (
            UV_PROJECT,
            "{upgrade} shapely",
            "uv add --project /p --group geo --upgrade-package shapely 'shapely>=1.8'",
        ),
        (
            POETRY,
            '{install} "shapely<2"',
            "VIRTUAL_ENV=/e poetry add --directory /p --group geo 'shapely<2'",
        ),
        (PIXI, "{upgrade} geos", "pixi upgrade --manifest-path /p/pixi.toml geos"),
        (PIXI, "{upgrade} tables", "pixi update --manifest-path /p/pixi.toml pytables"),
        (PIXI, "{install} tornado", "pixi add --manifest-path /p/pixi.toml --pypi tornado"),
    ],
)
def test_the_command_is_for_the_tool_that_keeps_the_package(runtime, template, command):
    assert fix_from(template, runtime).command == command


@pytest.mark.parametrize(
    ("runtime", "package", "start", "words"),
    [
        (
            replace(CONDA, restriction="read-only"),
            "tables",
            "/e/python -m pip install --user",
            "home",
        ),
        (replace(CONDA, restriction="read-only"), "geos", "micromamba update", "its administrator"),
        (
            replace(PIP, restriction="sealed"),
            "shapely",
            "/e/python -m pip install --up",
            "your own",
        ),
        (
            replace(PIP, restriction="system"),
            "shapely",
            "/e/python -m pip install --user --b",
            "safer",
        ),
        (replace(PIP, restriction="colab"), "shapely", "%pip install", "Restart session"),
        (replace(PIP, image="hub:1"), "shapely", "/e/python", "hub's image"),
    ],
)
def test_an_environment_that_is_not_the_users_own(runtime, package, start, words):
    fix = fix_from(f"{{upgrade}} {package}", runtime)
    assert fix.command.startswith(start) and words in fix.text


def test_going_back_comes_first_only_for_a_package_that_is_involved():
    def first_commands(is_involved):
        changes = (
            Change("geos", "3.10", 60, False, "3.9=h1", True, is_involved),
            Change("tables", "3.7", 60, False, "3.7=h2", True, is_involved),
            Change("tqdm", "4", 60, False, None, True),
        )
        culprit = Culprit("shapely", "1.8", "/e/a.so")
        fields = {"runtime": CONDA, "packages": PACKAGES, "changes": changes, "culprit": culprit}
        found = detailed("phase: executing\nline: f()\nexit: SIGSEGV", **fields)
        assert "geos went from 3.9 to 3.10, tables 3.7 is another build" in found.explanation
        return [fix.command for fix in found.fixes[:2]]

    undo = "micromamba install --prefix /e --channel bio --yes geos==3.9 pytables=3.7=h2"
    upgrade = "/e/python -m pip install --upgrade shapely"
    assert (first_commands(True), first_commands(False)) == ([undo, upgrade], [upgrade, undo])


def test_the_caller_of_numpy_is_named_and_upgraded_first():
    culprit, caller = Culprit("numpy", "2", "/e/a.so"), Culprit("shapely", "1.8", None)
    found = detailed("phase: executing\nexit: SIGSEGV", runtime=PIP, culprit=culprit, caller=caller)
    assert "It was shapely 1.8 that called numpy." in found.explanation
    assert found.fixes[0].command.endswith("--upgrade shapely")


def test_bad_releases_need_all_their_conditions_and_have_sources():
    def wanted(system="linux", installer="pip", **versions):
        packages = [Installed(name, each, installer) for name, each in versions.items()]
        return [lead.wanted for lead in bad_releases(packages, system)]

    assert wanted(pandas="2.1.4", numpy="2.0.0") == ["pandas>=2.2.2"]
    assert wanted(pandas="2.1.4", numpy="1.26.4") == wanted(pandas="odd") == []
    assert wanted(installer="conda", pandas="2.1.4", numpy="2.0.0") == []
    assert (wanted(matplotlib="3.9.1"), len(wanted("windows", matplotlib="3.9.1"))) == ([], 1)
    for known in known_releases():
        assert known["source"]
        assert "instead" in known or all(each[0] == "<" for each in known["packages"].values())
