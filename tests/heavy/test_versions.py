"""The oldest versions that we declare, and the newest."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.environments import environment

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(3600)]
ROOT = Path(__file__).parents[2]
CORE = [
    f"tests/{name}.py"
    for name in ("monitor/test_deaths", "monitor/test_output", "monitor/test_not_deaths")
]


def python(version):
    pyenv = sorted(Path.home().glob(f".pyenv/versions/{version}.*/bin/python"))
    find = [sys.executable, "-m", "uv", "python", "find", "--system", version]
    found = (
        pyenv[-1] if pyenv else subprocess.run(find, capture_output=True, text=True).stdout.strip()
    )
    return found or pytest.skip(f"needs Python {version}")


def oldest_declared():
    declared = (ROOT / "pyproject.toml").read_text().split("\ndependencies = [")[1].split("\n]")[0]
    floors = re.findall(
        r'"(charset-normalizer|cloudpickle|jupyter_\w+|psutil|py-spy|pystack|tornado|traitlets)'
        r">=([\d.]+)",
        declared,
    )
    return [f"{name}=={version}" for name, version in floors]


def run_core(interpreter, *more, **env):
    command = [
        interpreter,
        "-m",
        "pytest",
        "-q",
        "-n2",
        "--tb=short",
        "--maxfail=5",
        "-p",
        "no:cacheprovider",
        *CORE,
        *more,
    ]
    assert subprocess.run(command, cwd=ROOT, env={**os.environ, **env}).returncode == 0


@pytest.mark.parametrize(
    ("version", "ipykernel"),
    [
        ("3.7", "ipykernel<7"),
        ("3.10", "ipykernel==6.9.2"),
        ("3.13", "ipykernel<7"),
        ("3.13", "ipykernel>=7"),
    ],
)
def test_kernels(version, ipykernel):
    kernel = environment(ipykernel, "numpy", "pandas", python=python(version))
    more = (
        *("tests/stock/test_signals.py", "tests/stock/test_broken_watcher.py"),
        "tests/monitor/test_facts.py",
        "tests/monitor/test_activity.py",
        "tests/monitor/test_workers.py",
        "tests/standalone/test_standalone.py",
        "tests/monitor/rescue/test_ahead.py::test_a_kernel_that_survives_notices_nothing",
        "tests/monitor/rescue/test_faithful.py",
        "tests/monitor/rescue/test_running_functions.py",
        "tests/monitor/rescue/test_twins.py",
        "tests/monitor/rescue/test_endings.py",
    )
    run_core(sys.executable, *more, KERNELDOCTOR_TEST_KERNEL=str(kernel))


@pytest.mark.parametrize("age", ["oldest", "newest"])
def test_servers(tmp_path, age):
    version, pins = (
        ("3.10", [*oldest_declared(), "ipykernel<7"]) if age == "oldest" else ("3.13", [])
    )
    uv, interpreter = [sys.executable, "-m", "uv"], tmp_path / "env" / "bin" / "python"
    subprocess.run([*uv, "venv", "-p", python(version), interpreter.parents[1]], check=True)
    tools = [
        "ipykernel",
        "pytest",
        "pytest-timeout",
        "pytest-xdist",
        "requests",
        "websocket-client",
    ]
    subprocess.run(
        [*uv, "pip", "install", "-q", "--compile-bytecode", "-p", interpreter, ROOT, *tools, *pins],
        check=True,
    )
    run_core(
        interpreter,
        "tests/server",
        "tests/incidents/test_store.py",
        "tests/monitor/test_startup.py",
        "tests/monitor/rescue/test_endings.py",
    )
