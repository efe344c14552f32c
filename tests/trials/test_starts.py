"""`find-fix` for kernels that fail before any cell, and for what a kernel inherits."""

import subprocess
import sys

import pytest

from tests.trials.helpers import die_after, find_fix
from tests.trials.own_index import OwnIndex

pytestmark = pytest.mark.heavy


def failed_start(server, name):
    death = server.wait_for_incident(kernel_id=server.start_session(name))
    server.end_all_kernels()
    return death


def test_only_the_file_that_is_at_fault_is_renamed(home, start_server):
    server = start_server()
    (home.root / "random.py").write_text("import helper")
    (home.root / "my_random.py").write_text("mine")
    (home.root / "wave.py").write_text("")
    name = home.add_kernelspec(
        "old", [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]
    )
    failed_start(server, name)
    assert "had not run any cell" in home.cli("minimize", "--yes").stderr
    subprocess.run(find_fix(home)["fix"]["command"], shell=True, check=True)
    assert sorted(each.name for each in home.root.glob("*.py")) == [
        *("my_my_random.py", "my_random.py", "wave.py")
    ]
    server.kernel(name).run("1")
    assert "starts now" in find_fix(home)["summary"]


def test_a_release_that_stops_the_start(home, start_server):
    index = OwnIndex(home, {"comm": {"0.0.1": "raise OSError('too old')"}})
    index.install("comm==0.0.1")
    server = start_server()
    assert "with comm" in failed_start(server, "env")["diagnosis"]["fixes"][0]["text"]
    index.variables = {}
    index.paste(find_fix(home)["fix"]["command"])
    server.kernel("env").run("1")


def test_a_variable_that_stops_the_start(home, start_server):
    name = home.add_kernelspec("lost", env={"PYTHONHOME": "/nowhere", "OMP_NUM_THREADS": "2"})
    failed_start(start_server(), name)
    assert find_fix(home)["fix"]["command"] == "env -u PYTHONHOME jupyter lab"


def test_a_launchers_variables_are_removed_together_in_a_cell(home, start_server):
    server = start_server(env={"PMI_FD": "10", "PMI_RANK": "0", "SLURM_JOB_ID": "7"})
    cell = "import os\nif 'PMI_FD' in os.environ: os._exit(15)"
    die_after(server, [cell])
    command = find_fix(home)["fix"]["command"]
    assert "['PMI_FD', 'PMI_RANK']" in command
    server.kernel().run(f"{command}\n{cell}")
