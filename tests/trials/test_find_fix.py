import socket
import sys

import pytest

from tests.environments import environment
from tests.harness import SEGFAULT, wait_for
from tests.heavy.test_real_libraries import TWO_OPENMP
from tests.trials.helpers import Listener, die_after, find_fix, listing
from tests.trials.own_index import BROKEN, SOUND, OwnIndex
from tests.trials.test_minimize import die_by_luck

LIBRARY = "reader"
EXPERIMENTS = """
[[remedy]]
id = "site-trials"
for = "segfault"
fixes = "Ask the help desk."
experiments = [{ env = "USELESS=1" }, { env = "SAFE=1", risk = "It is slow." }]
"""


def add_experiments(home):
    (home.config / "kerneldoctor" / "causes").mkdir(parents=True)
    (home.config / "kerneldoctor" / "causes" / "site.toml").write_text(EXPERIMENTS)


def outcomes(result):
    """Leaves out the trials without variables, which depend on this machine's."""
    pairs = [(trial["change"], trial["outcome"]) for trial in result["trials"]]
    return [(change, outcome) for change, outcome in pairs if not change.startswith("no ")]


@pytest.mark.heavy
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_another_version_is_proven_in_an_overlay(home, start_server, installer):
    too_new = "def read(): raise AttributeError('gone')"
    releases = {"1.1": BROKEN, "3.0": BROKEN, "6.0": SOUND, "8.0": too_new}
    own = OwnIndex(home, {LIBRARY: releases}, installer)
    own.install(f"{LIBRARY}==1.1")
    server, cells = start_server(), [f"import {LIBRARY}", f"{LIBRARY}.read()"]
    death = die_after(server, cells, "env")
    before, offline, index = listing(own.prefix), own.offline, own.variables

    nothing = find_fix(home, **offline, PIP_FIND_LINKS="", UV_FIND_LINKS=str(home.root))
    assert (nothing["reproduced"], nothing["fix"]) == (True, None)
    assert "No such release was found" in nothing["skipped"][0]["reason"]

    result = find_fix(home, **index)
    assert "downloaded over the network" in result["said"]
    tried = [(change.split()[1], outcome) for change, outcome in outcomes(result)]
    assert tried == [("8.0", "error"), ("3.0", "same"), ("6.0", "fixed")]
    assert "AttributeError: gone" in str(result["trials"])
    assert listing(own.prefix) == before

    fix = result["fix"]
    assert server.wait_for_incident()["diagnosis"]["fixes"] == [fix, *death["diagnosis"]["fixes"]]
    assert die_after(server, cells, "env")["diagnosis"]["fixes"][0] == fix
    own.paste(fix["command"])
    server.kernel("env").run("\n".join(cells))


@pytest.mark.heavy
def test_an_order_of_imports(server):
    (server.home.root / "early.py").write_text("import sys\nok = 'late' in sys.modules")
    (server.home.root / "late.py").write_text("")
    cells = ["import early", "import late, ctypes", "early.ok or ctypes.string_at(0)"]
    fix = find_fix(server.home, die_after(server, cells)["id"])["fix"]
    assert fix["command"] == "import late, early"
    server.kernel().run("\n".join([fix["command"], *cells]))


TAKES_THE_PORT = """
import json, os, socket, sys
turn = socket.create_connection({address}).recv(1)[0]
if turn % 2:
    taken = socket.create_server(("127.0.0.1", json.load(open(sys.argv[1]))["shell_port"]))
    taken.set_inheritable(True)
os.execv(sys.executable, [sys.executable, "-m", "ipykernel_launcher", "-f", *sys.argv[1:]])
"""


@pytest.mark.heavy
def test_a_trial_whose_port_was_taken_is_repeated(home, start_server):
    add_experiments(home)
    with Listener(socket.AF_INET, ("127.0.0.1", 0)) as counter:
        wrapper = TAKES_THE_PORT.format(address=counter.address)
        name = home.add_kernelspec("unlucky", [sys.executable, "-c", wrapper, "{connection_file}"])
        server = start_server()
        cell = "import ctypes, os\nos.getenv('USELESS') or ctypes.string_at(0)"
        result = find_fix(home, die_after(server, [cell], name)["id"], "--network")
    assert outcomes(result) == [("%env USELESS=1", "fixed")]
    assert "none of 5 runs with this, and in 5 of 5 without" in result["fix"]["text"]


@pytest.mark.heavy
def test_nothing_is_claimed_where_nothing_works(server):
    result = find_fix(server.home, die_after(server, [SEGFAULT])["id"])
    assert (result["reproduced"], outcomes(result), result["fix"]) == (True, [], None)
    assert "downloaded" not in result["said"]


def test_the_route(home, start_server):
    add_experiments(home)
    server = start_server()
    death = die_after(server, ["import ctypes, os\nos.getenv('SAFE') or ctypes.string_at(0)"])
    route = f"api/kerneldoctor/incidents/{death['id']}/trials"

    def status(method, **body):
        return server.request(method, route, json=body).status_code

    def once(state):
        return wait_for(
            lambda: (now := server.request("GET", route).json())["state"] == state and now
        )

    refused = [{"goal": "other"}, {"network": "yes"}, {"unprotected": True}]
    assert [status("POST", **{"goal": "minimize", **body}) for body in refused] == [400] * 3
    assert status("POST", goal="minimize") == 200
    once("asking")
    assert status("DELETE") == 200 and once("cancelled")
    assert status("POST", goal="find-fix") == 200
    assert "It is slow." in " ".join(once("asking")["question"]["notes"])
    answers = [status("PATCH", question=number, agree=True) for number in (2, 1, 1)]
    assert [*answers, status("POST", goal="minimize")] == [409, 200, 409, 409]
    result = once("done")["result"]
    assert outcomes(result) == [("%env USELESS=1", "same"), ("%env SAFE=1", "fixed")]
    (stored,) = server.incidents()
    assert stored["proven_fix"] == result["fix"] and result["fix"]["risk"] == "It is slow."


@pytest.mark.heavy
@pytest.mark.timeout(900)
def test_luck_is_no_fix(home, start_server):
    add_experiments(home)
    die_by_luck(start_server())
    result = find_fix(home)
    assert [outcome for _, outcome in outcomes(result)] == ["same", "same"]
    assert (result["reproduced"], result["fix"]) == (True, None)


@pytest.mark.heavy
@pytest.mark.timeout(900)
def test_the_unsafe_variable_for_two_openmp_comes_with_its_risk(home, start_server):
    python = environment("ipykernel", "intel-openmp==2026.2.1")
    die_after(start_server(), [TWO_OPENMP], home.add_kernelspec("omp", python=python))
    result = find_fix(home)
    assert outcomes(result)[-1] == ("%env KMP_DUPLICATE_LIB_OK=TRUE", "fixed")
    for text in (result["fix"]["text"], result["trials"][-1]["detail"], home.cli("show").stdout):
        assert "silently give wrong results" in text
    lines = [line for line in result["said"].split("\n") if "KMP_DUPLICATE" in line]
    assert lines and [line for line in lines if "Unsafe" not in line] == []


@pytest.mark.heavy
@pytest.mark.timeout(900)
def test_an_exception_in_place_of_the_crash_is_a_finding(home, start_server):
    python = environment("ipykernel", "numba==0.68.1", "numpy==2.4.6")
    cell = "import numba, numpy\n@numba.njit\ndef put(a, at): a[at] = 1\nput(numpy.ones(3), 10**12)"
    die_after(start_server(), [cell], home.add_kernelspec("numba", python=python))
    result = find_fix(home)
    assert (outcomes(result), result["fix"]) == ([("%env NUMBA_BOUNDSCHECK=1", "error")], None)
    assert "IndexError" in result["trials"][0]["detail"] and "Cell In[" in result["said"]
