"""Installs the project the ways that users do, into environments outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.frontend import FATAL_CELL, FATAL_LINE, Frontend, chromium, click, start_lab
from tests.harness import write_notebook

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1500)]

PROJECT = Path(__file__).parents[1]
EXTENSION = "share/jupyter/labextensions/jupyter-kerneldoctor"
OLDEST_FRONTENDS = ("jupyterlab==4.0.*", "notebook==7.0.*")


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout + result.stderr


def copy_project(target):
    """What a clone would hold if everything were committed: no bundle and no node_modules."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=PROJECT)
    for name in listed.split("\0"):
        if (PROJECT / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(PROJECT / name, target / name)
    run("git", "init", cwd=target)
    run("git", "add", ".", cwd=target)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run("git", *identity, "commit", "--no-verify", "-m", "Copy", cwd=target)
    return target


def make_venv(path, python=sys.executable):
    run(python, "-m", "venv", path)
    return path / "bin" / "python"


def uv_install(python, *requirements):
    run(sys.executable, "-m", "uv", "pip", "install", "--python", python, *requirements)


def assert_installed(python):
    prefix = python.parents[1]
    manifest = json.loads((prefix / EXTENSION / "package.json").read_text())
    assert (prefix / EXTENSION / manifest["jupyterlab"]["_build"]["load"]).is_file()
    assert (prefix / EXTENSION / "schemas/jupyter-kerneldoctor/plugin.json").is_file()
    config = prefix / "etc/jupyter/jupyter_server_config.d/jupyter_kerneldoctor.json"
    assert json.loads(config.read_text())["ServerApp"]["jpserver_extensions"][
        "jupyter_kerneldoctor"
    ]
    script = "import importlib.metadata as m; print(m.version('jupyter-kerneldoctor'))"
    assert run(python, "-c", script, cwd=prefix).strip() == manifest["version"]


def assert_a_crash_is_explained(python, home, apps):
    env = {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
    server = start_lab(home, python=python, env=env)
    try:
        with chromium() as browser:
            for app in apps:
                name = write_notebook(server, ["1", FATAL_CELL])
                tab = Frontend(browser.new_context(), server, app).open(name)
                tab.run_all()
                death = server.wait_for_incident(notebook=name)
                tab.expect_toast(death)
                tab.wait_for_stock_dialog_to_come_and_go()
                expect(tab.fatal_line).to_have_text([FATAL_LINE])
                expect(tab.banner).to_be_visible()
                click(tab.toasts, "Details")
                expect(tab.panel.get_by_role("heading", name="What to do")).to_be_visible()
                expect(tab.panel.locator("mark")).to_have_text([FATAL_LINE])
                tab.open_panel()
                expect(tab.panel.get_by_role("meter", name=name)).to_be_visible()
                tab.page.close()
    finally:
        server.stop()


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return copy_project(tmp_path_factory.mktemp("checkout"))


@pytest.fixture(scope="module")
def dist(checkout):
    run(sys.executable, "-m", "build", "--sdist", "--wheel", cwd=checkout)
    return checkout / "dist"


@pytest.fixture(scope="module")
def oldest_python():
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = next(pyenv.glob("versions/3.10.*/bin/python"), None) or shutil.which("python3.10")
    return found or pytest.skip("Python 3.10 is not installed")


@pytest.fixture
def without_node(tmp_path):
    """An environment whose PATH holds only what pip and npm's scripts need."""
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in ("git", "sh", "uname"):
        (tools / name).symlink_to(shutil.which(name))
    return {**os.environ, "PATH": str(tools)}


@pytest.mark.parametrize("frontends", [("jupyterlab", "notebook"), OLDEST_FRONTENDS], ids=" ".join)
def test_a_wheel_explains_a_crash(dist, tmp_path, home, frontends):
    python = make_venv(tmp_path / "venv")
    uv_install(python, *dist.glob("*.whl"), *frontends)

    assert_installed(python)
    assert_a_crash_is_explained(python, home, ["lab", "notebook"])


def test_musl_gets_a_wheel_without_the_stack_readers_and_glibc_gets_both(checkout, dist, tmp_path):
    build = (sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path)
    run(*build, cwd=checkout, env={**os.environ, "KERNELDOCTOR_WHEEL": "musl"})
    resolve = (sys.executable, "-m", "uv", "pip", "compile", "-", "--only-binary=:all:")
    resolve += ("--find-links", dist, "--find-links", tmp_path, "--python-version=3.12")

    for machine in ("x86_64", "aarch64"):
        for system, has_readers in (("unknown-linux-musl", False), ("manylinux_2_28", True)):
            found = run(
                *resolve, f"--python-platform={machine}-{system}", input="jupyter-kerneldoctor"
            )
            assert ("py-spy==" in found, "pystack==" in found) == (has_readers, has_readers)


def test_an_sdist_needs_no_node_and_builds_nothing(dist, tmp_path, oldest_python, without_node):
    python = make_venv(tmp_path / "venv", oldest_python)

    log = run(python, "-m", "pip", "install", "-v", *dist.glob("*.tar.gz"), env=without_node)

    assert_installed(python)
    assert "nodejs" not in log


def test_a_git_url_installs_without_node(checkout, tmp_path, home, oldest_python, without_node):
    python = make_venv(tmp_path / "venv", oldest_python)
    uv_install(python, "jupyterlab")

    run(python, "-m", "pip", "install", f"git+{checkout.as_uri()}", env=without_node)

    assert_installed(python)
    assert_a_crash_is_explained(python, home, ["lab"])


def test_an_editable_install_of_a_fresh_clone_works(checkout, tmp_path, home):
    clone = tmp_path / "clone"
    run("git", "clone", checkout, clone)
    python = make_venv(tmp_path / "venv")
    uv_install(python, "jupyterlab")

    run(python, "-m", "pip", "install", "-e", clone)

    assert_installed(python)
    assert run("git", "status", "--porcelain", cwd=clone) == ""
    assert_a_crash_is_explained(python, home, ["lab"])


def test_an_edit_reaches_the_next_wheel(checkout, dist, tmp_path):
    source = checkout / "labextension/src/index.ts"
    source.write_text(source.read_text() + "\nconsole.debug('freshly edited');\n")

    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, cwd=checkout)

    def has_edit(folder):
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
            return any(b"freshly edited" in wheel.read(name) for name in wheel.namelist())

    assert has_edit(tmp_path)
    assert not has_edit(dist)


def test_the_lock_file_names_no_registry():
    lock = json.loads((PROJECT / "labextension/package-lock.json").read_text())
    assert not [name for name, package in lock["packages"].items() if "resolved" in package]
