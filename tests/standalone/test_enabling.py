"""What `enable` writes, and what happens to a kernel when that has gone bad."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import jupyter_kerneldoctor
from jupyter_kerneldoctor.standalone.inside.hold_setting import config_folders
from tests.harness import SEGFAULT
from tests.standalone.launchers import Editor, incidents

PACKAGE = Path(jupyter_kerneldoctor.__file__).parent


@pytest.fixture
def config(home):
    return home.path / "ipython" / "profile_default" / "ipython_kernel_config.py"


def test_disable_leaves_no_trace(home, config):
    assert "was not enabled" in home.cli("disable").stdout
    assert str(config) in home.cli("enable").stdout
    once = config.read_bytes()
    home.cli("enable", check=True)
    assert config.read_bytes() == once
    assert str(config) in home.cli("disable").stdout
    assert not (home.path / "ipython").exists()


@pytest.mark.parametrize(
    "own",
    [b"", b"c.A.b = 1", b"\xef\xbb\xbfc.A.b = '\xc3\xa9'\r\n", b"# coding: latin-1\n# \xe9\n\n"],
)
def test_the_users_own_file_comes_back_byte_for_byte(home, config, own):
    config.parent.mkdir(parents=True)
    (target := home.path / "dotfile.py").write_bytes(own)
    config.symlink_to(target)
    (other := config.parents[1] / "profile_work").mkdir()
    home.cli("enable", check=True)
    assert target.read_bytes().startswith(own) and (other / config.name).exists()
    home.cli("disable", check=True)
    assert (config.is_symlink(), target.read_bytes(), list(other.iterdir())) == (True, own, [])


def test_later_edits_stay(home, config):
    home.cli("enable", check=True)
    edited = b"c.A.a = 1" + config.read_bytes() + b"c.A.b = 2\n"
    config.write_bytes(edited.replace(b"\n", b"\r\n"))
    home.cli("disable", check=True)
    assert config.read_text().splitlines() == ["c.A.a = 1", "c.A.b = 2"]


def test_a_file_that_python_cannot_read_is_left_alone(home, config):
    config.parent.mkdir(parents=True)
    config.write_text("c.A.b = 1", encoding="utf-16")
    result = home.cli("enable")
    assert result.returncode == 1 and f"left {config} as it is" in result.stderr
    assert config.read_text(encoding="utf-16") == "c.A.b = 1"


@pytest.mark.parametrize(
    "damage",
    ["uninstalled", "python", "kernel_monitor.py", "inside/stand_in.py", "probe/attach.py"],
)
def test_a_kernel_starts_whatever_has_become_of_us(home, config, launch, damage):
    home.cli("enable", check=True)
    copy = shutil.copytree(PACKAGE, home.path / "old" / PACKAGE.name)
    text = config.read_text().replace(str(PACKAGE), str(copy))
    if damage == "uninstalled":
        shutil.rmtree(copy)
    elif damage == "python":
        text = text.replace(repr(sys.executable), repr(shutil.which("false")))
    else:
        next(copy.glob(f"**/{damage}")).write_text("not Python")
    config.write_text(text)
    assert ("has moved" in home.cli("status").stdout) == (damage == "uninstalled")

    kernel = launch(Editor, "stock")
    assert kernel.run("import os; print('PYTHONSTARTUP' in os.environ)") == "False\n"
    kernel.submit(SEGFAULT)
    assert kernel.await_end() == -11


def test_a_program_that_embeds_a_kernel_is_not_forked(home):
    home.cli("enable", check=True)
    program = """\
import os
from ipykernel import embed, kernelapp
pid = os.getpid()
kernelapp.IPKernelApp.start = lambda app: os._exit(3 if os.getpid() == pid else 4)
embed.embed_kernel()"""
    ran = subprocess.run([sys.executable, "-c", program], env=home.env(), capture_output=True)
    assert ran.returncode == 3


def test_a_checkup_files_no_incident(home, config):
    home.cli("enable", check=True)
    (startup := config.with_name("startup")).mkdir()
    (startup / "fatal.py").write_text(SEGFAULT)
    assert home.cli("checkup", "python3").returncode == 1
    assert incidents(home) == []


@pytest.mark.parametrize("platform_folders", ["0", "1"])
def test_hold_seconds_is_looked_for_wherever_jupyter_reads_settings(monkeypatch, platform_folders):
    monkeypatch.setenv("JUPYTER_PLATFORM_DIRS", platform_folders)
    ask = "from jupyter_core import paths; print(*paths.jupyter_config_path(), sep='\\n')"
    folders = subprocess.check_output([sys.executable, "-I", "-c", ask], text=True).splitlines()
    assert folders and {*folders} <= {*config_folders(sys.executable)}
