"""A death after a change of packages names the change, and offers the way back."""

import json

import pytest

from jupyter_kerneldoctor.incidents.store.environments import checksum
from tests.harness import wait_for
from tests.trials.helpers import die_after, find_fix
from tests.trials.own_index import BROKEN, SOUND, OwnIndex

RELEASES = {
    "reader": {"1.0": "from engine import read", "2.0": "from engine import read"},
    "engine": {"1.0": SOUND, "1.1": BROKEN, "1.2": BROKEN},
    "bystander": {"1.0": "", "2.0": ""},
}
CELLS = ["import reader", "reader.read()"]


def has_noted(home, cell):
    files = (home.data / "kerneldoctor" / "environments").glob("*.json")
    states = [state for file in files for state in json.loads(file.read_text())["states"]]
    return [state["versions"] for state in states if checksum(cell) in state["cells"]]


def after_an_upgrade(home, start_server):
    index, server = OwnIndex(home, RELEASES), start_server()
    index.install("reader==1.0", "engine==1.0", "bystander==1.0")
    kernel = server.kernel("env")
    for cell in CELLS:
        kernel.run(cell)
    wait_for(lambda: has_noted(home, CELLS[-1]))
    index.install("reader==2.0", "engine==1.2", "bystander==2.0")
    # The kernel still has the old code, so this says nothing of the new.
    kernel.run(CELLS[-1] + "  # again")
    kernel.shut_down()
    return index, server, die_after(server, CELLS, "env")


def test_the_first_fix_undoes_what_is_involved(home, start_server):
    index, server, death = after_an_upgrade(home, start_server)
    assert (
        "Since this cell last ran, this has changed: engine went from 1.0 to 1.2"
        in (death["diagnosis"]["explanation"])
    )
    assert not has_noted(home, CELLS[-1] + "  # again")
    command = death["diagnosis"]["fixes"][0]["command"]
    assert "engine==1.0" in command and "bystander" not in command
    checked = json.loads(home.cli("checkup", death["id"][-8:], "--json").stdout)["kernels"]
    assert [each["runtime"]["prefix"] for each in checked] == [str(index.prefix)]
    index.paste(command)
    server.kernel("env").run("\n".join(CELLS))


@pytest.mark.heavy
def test_find_fix_narrows_it_to_one_package(home, start_server):
    index, _, _ = after_an_upgrade(home, start_server)
    result = find_fix(home, **index.variables)
    assert [trial["change"] for trial in result["trials"]] == ["engine 1.0"]
    assert result["fix"]["command"].endswith(" install engine==1.0")
