"""A save outlives everything, and goes to the kernel that the notebook has now."""

import contextlib
import json
import subprocess
import sys

import psutil
import pytest

from tests.harness import SEGFAULT, wait_for, write_notebook
from tests.monitor.rescue.helpers import (
    ask_to_restore,
    crash,
    folder_of,
    has_ended,
    restore,
    waiting_for,
    writers_of,
)

ANSWER_IS_BACK = "assert answer == 42"


def test_after_the_server_and_all_its_children_were_killed(start_server, home):
    server = start_server()
    kernel = server.kernel(notebook="work.ipynb")
    incident = crash(kernel, f"answer = 42\n{waiting_for(home.path / 'gate')}")
    kernel.await_next_life(incident)
    family = [whole := psutil.Process(server.process.pid), *whole.children(recursive=True)]
    for process in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    wait_for(lambda: all(map(has_ended, family)))
    (home.path / "gate").touch()

    kernel = start_server().kernel(notebook="work.ipynb")
    assert "slow" in home.cli("restore", check=True).stdout
    kernel.run(ANSWER_IS_BACK)


def test_a_save_whose_writer_was_killed_has_the_small_ones_and_names_the_rest(server, kernel):
    setup = f"answer = 42\n{waiting_for('/nowhere')}"
    incident = crash(kernel, setup, f"made_last = 1\n{SEGFAULT}")
    wait_for(lambda: b'"name": "answer", "pickle"' in (folder_of(incident) / "index").read_bytes())
    for writer in writers_of(folder_of(incident)):
        writer.kill()
    cut = server.wait_for_incident(lambda each: not each["rescue"]["saving"], kernel_id=kernel.id)
    assert cut["rescue"]["reason"].startswith("Only 6 of 8 variables were saved")
    skipped = {each["name"]: each["reason"] for each in restore(kernel, incident)["skipped"]}
    assert skipped == dict.fromkeys(["slow", "made_last"], "The save was cut short before it.")
    kernel.run(ANSWER_IS_BACK)


def test_a_second_crash_costs_nothing_of_the_first(kernel):
    first = crash(kernel, "answer = 42; both = 'old'")
    kernel.await_next_life(first)
    kernel.await_next_life(crash(kernel, "both = 'new'"))
    printed = kernel.run("%restore").stdout
    assert "Restored ctypes, both\n" in printed
    printed = kernel.run(printed[printed.index("%restore") :]).stdout
    assert "Held back both: " in printed and "2 of the 3 variables are back" in printed
    kernel.run(f"{ANSWER_IS_BACK} and both == 'new'")
    kernel.run(next(line for line in printed.splitlines() if "instead" in line).partition(": ")[2])
    kernel.run("assert both == 'old'")


def test_after_a_rename_the_old_kernel_is_not_used(server):
    name = write_notebook(server, [])
    old = server.kernel(notebook=name)
    incident = crash(old)
    old.await_next_life(incident)
    server.api("PATCH", f"contents/{name}", json={"path": f"new-{name}"})
    server.wait_for_incident(notebook=f"new-{name}")
    assert "No kernel runs" in ask_to_restore(old, incident).json()["message"]

    new, other = server.kernel(notebook=f"new-{name}"), server.kernel()
    assert ask_to_restore(old, incident).ok
    new.run(ANSWER_IS_BACK)
    assert "NameError" in old.run("answer", may_fail=True).errors[0]
    new.run("del answer\n%restore\nanswer")

    assert "no saved variables" in other.run("%restore", may_fail=True).stderr
    assert ask_to_restore(old, incident, kernel_id=other.id, names=["answer"]).ok
    other.run(ANSWER_IS_BACK)


def test_after_a_shutdown_or_a_batch_jobs_crash(start_server, home):
    server = start_server()
    name = write_notebook(server, ["answer = 42", SEGFAULT])
    env = home.env(JUPYTER_DEFAULT_PROVISIONER_NAME="kerneldoctor")
    command = [sys.executable, "-m", "jupyter", "execute", home.root / name]
    said = subprocess.run(command, env=env, capture_output=True, text=True).stderr
    death = json.loads(home.cli("show", "--json").stdout)
    assert f"%restore --from {death['id'][-8:]}" in said

    kernel = server.kernel(notebook=name)
    kernel.run(f"%restore\n{ANSWER_IS_BACK}")
    kernel.shut_down()
    kernel = server.kernel(notebook=name)
    assert ask_to_restore(kernel, death).json()["restored_count"] == 2
    kernel.run(ANSWER_IS_BACK)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"names": "answer"}, 400),
        ({"names": []}, 400),
        ({"all": 1}, 400),
        ({"other": 1}, 400),
        ({"kernel_id": "nobody"}, 404),
    ],
)
def test_a_bad_request_is_refused(server, dead, body, status):
    route = f"api/kerneldoctor/incidents/{dead['id']}/restore"
    assert server.request("POST", route, json=body).status_code == status


@pytest.fixture(scope="module")
def dead(_shared_server):
    return crash(_shared_server.kernel())
