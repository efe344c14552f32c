"""Kernels that never start."""

import shlex
import subprocess
import sys
import uuid

import pytest

from tests.harness import SEGFAULT, Server, wait_for

QUICK_RESTARTS = ("--KernelRestarter.time_to_dead=0.3", "--KernelRestarter.restart_limit=2")


@pytest.fixture
def server(start_server) -> Server:
    return start_server(*QUICK_RESTARTS)


def advice(incident):
    return " ".join(f"{fix['text']} {fix['command']}" for fix in incident["diagnosis"]["fixes"])


def test_no_ipykernel_is_one_incident_that_counts_the_restarts(home, server):
    python = home.path / "my env" / "bin" / "python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", python.parents[1]], check=True)
    # Under a temporary path, as JupyterLab opens a session.
    session = {"path": str(uuid.uuid4()), "name": "a.ipynb", "type": "notebook"}
    session["kernel"] = {"name": home.add_kernelspec("bare", python=python)}
    server.api("POST", "sessions", json=session)
    incident = server.wait_for_incident(lambda incident: incident["gave_up"])
    assert len(server.incidents()) == 1
    assert (incident["count"], incident["phase"], incident["notebook"]) == (3, "startup", "a.ipynb")
    assert incident["diagnosis"]["category"] == "startup-environment"
    assert "given up" in incident["diagnosis"]["explanation"]
    assert f"{shlex.quote(str(python))} -m pip install ipykernel" in advice(incident)
    wait_for(lambda: server.api("GET", "kerneldoctor/status")["kernels"] == [])


@pytest.mark.parametrize("exists", [False, True], ids=["deleted", "not executable"])
def test_a_launch_that_raises(home, server, exists):
    python = home.path / "gone-python"
    if exists:
        python.touch()
    body = {"path": "a.ipynb", "name": "a.ipynb", "type": "notebook"}
    body["kernel"] = {"name": home.add_kernelspec("gone", python=python)}
    assert server.request("POST", "api/sessions", json=body).status_code == 500
    (incident,) = server.incidents()
    assert (incident["phase"], incident["notebook"]) == ("startup", "a.ipynb")
    assert incident["diagnosis"]["category"] == "startup-environment"
    assert "gone-python" in incident["diagnosis"]["summary"]


@pytest.mark.parametrize("module", ["random", "string"])
def test_a_shadowing_file_is_named(home, server, module):
    (home.root / "course").mkdir()
    (home.root / "course" / f"{module}.py").write_text("mine = 1\n")
    (home.root / "course" / "helpers.py").write_text("")
    # ipykernel_launcher takes the folder off sys.path; older kernelspecs do not use it.
    argv = [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]
    server.start_session(home.add_kernelspec("old", argv), "course/a.ipynb")
    incident = server.wait_for_incident(lambda incident: incident["gave_up"])
    assert len(server.incidents()) == 1
    assert incident["diagnosis"]["category"] == "startup-environment"
    assert f"{module}.py" in incident["diagnosis"]["summary"]


def test_a_crash_in_a_start_up_file_is_one_incident_with_its_stack(home, server):
    folder = home.path / "ipython" / "profile_default" / "startup"
    folder.mkdir(parents=True)
    (folder / "crash.py").write_text(SEGFAULT)
    server.start_session()
    incident = server.wait_for_incident(lambda incident: incident["gave_up"])
    assert len(server.incidents()) == 1
    assert (incident["phase"], incident["count"]) == ("startup", 3)
    assert incident["python_stack"][-1]["file"] == str(folder / "crash.py")
