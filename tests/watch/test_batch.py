"""Notebook runners with no server."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from tests.environments import environment
from tests.harness import OWN_FAILURE

RUNNERS = {
    "nbconvert": ["jupyter", "nbconvert", "--to=notebook", "--execute", "a.ipynb"],
    "execute": ["jupyter", "execute", "a.ipynb"],
    "papermill": ["papermill", "a.ipynb", "out.ipynb"],
}
# On any Jupyter a thread echoes native output, and a shutdown does not wait for that thread.
WRITES = """\
import os, time
os.write(1, b"native output")
while not os.path.getsize("console"): time.sleep(0.01)"""


def run(home, runner, *sources, python=sys.executable, env=None):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    kernelspec = {"name": "python3", "display_name": "Python", "language": "python"}
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernelspec})
    nbformat.write(notebook, home.root / "a.ipynb")
    with (home.root / "console").open("w") as console:
        result = subprocess.run(
            [python, "-m", *RUNNERS[runner]],
            env=env or home.env(JUPYTER_DEFAULT_PROVISIONER_NAME="kerneldoctor"),
            cwd=home.root,
            stdout=console,
            stderr=subprocess.PIPE,
            text=True,
        )
    result.stdout = (home.root / "console").read_text()
    assert OWN_FAILURE not in result.stderr
    return result


@pytest.mark.parametrize("runner", RUNNERS)
def test_the_diagnosis_is_printed_and_stored(home, load_victim, runner):
    result = run(home, runner, "x = 1", f"{load_victim}\nvictim.allocate_too_much()")
    assert result.returncode != 0 and "Kernel died" in result.stderr
    assert result.stderr.count("kerneldoctor: Out of memory in In [2], line 2") == 1
    assert "victim.allocate_too_much()" not in result.stderr
    incident = json.loads(home.cli("show", "--json").stdout)
    assert incident["culprit"]["library"].endswith("victim.so")
    assert incident["notebook"] == str(home.root / "a.ipynb")
    assert list(home.data.glob("kerneldoctor/live/*")) == []


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_good_run_leaves_nothing(home, runner):
    result = run(home, runner, WRITES)
    assert (result.returncode, result.stdout) == (0, "native output")
    assert home.records() == []


def test_settings_come_from_the_config_file(home):
    (home.config / "jupyter_kerneldoctor_config.py").write_text(
        "c.KernelDoctor.store_source = False"
    )
    run(home, "papermill", "import os; os._exit(1)")
    assert json.loads(home.cli("show", "--json").stdout)["cell"]["source"] is None


def documented_config():
    page = (Path(__file__).parents[2] / "docs" / "getting-started.md").read_text()
    return re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]


@pytest.mark.parametrize("runner", ["nbconvert", "execute"])
def test_the_documented_config_watches_a_run(home, runner):
    (home.config / f"jupyter_{runner}_config.py").write_text(documented_config())
    result = run(home, runner, "import os; os._exit(3)", env=home.env())
    assert result.stderr.count("jupyter kerneldoctor show") == 1


@pytest.mark.heavy
def test_the_documented_config_is_safe_in_an_environment_without_us(home):
    (home.config / "jupyter_nbconvert_config.py").write_text(documented_config())
    python = environment("ipykernel", "nbconvert")
    env = home.env(PATH=f"{python.parent}{os.pathsep}{os.defpath}")
    result = run(home, "nbconvert", WRITES, python=python, env=env)
    assert (result.returncode, result.stdout) == (0, "native output")


def test_a_kernel_does_not_inherit_the_variable(home):
    source = "import os; assert 'JUPYTER_DEFAULT_PROVISIONER_NAME' not in os.environ"
    assert run(home, "execute", source).returncode == 0
