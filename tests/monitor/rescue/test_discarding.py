"""Saved variables are discarded only by a request that says so."""

import json

import pytest

from tests.harness import SEGFAULT, wait_for
from tests.monitor.rescue.helpers import ask_to_restore, crash, folder_of, restart, restore

ANSWER_IS_BACK = "assert answer == 42"


def test_the_route_deletes_their_incident_only_when_told_to_discard_them(server, kernel):
    incident = crash(kernel)
    route = f"api/kerneldoctor/incidents/{incident['id']}"
    refusal = server.request("DELETE", route)
    assert refusal.status_code == 409 and "still kept" in refusal.json()["message"]
    assert server.request("DELETE", f"{route}?discard_variables=false").status_code == 409
    assert server.request("DELETE", f"{route}?discard_variables=perhaps").status_code == 400
    assert server.request("GET", route).json()["rescue"]["state"] == "available"

    assert server.request("DELETE", f"{route}?discard_variables=true").ok
    assert not folder_of(incident).exists()
    assert server.request("GET", route).status_code == 404


def test_a_restart_that_keeps_variables_does_not_push_out_those_of_a_crash(server, kernel):
    incident = crash(kernel)
    kernel.await_next_life(incident)
    kernel.run("newer = 1")
    restart(kernel)
    restore(kernel, incident)
    kernel.run(f"{ANSWER_IS_BACK} and newer == 1")


def test_a_discarded_save_is_gone_and_the_incident_says_why(server, kernel):
    incident = crash(kernel)
    rescue = server.api("DELETE", f"kerneldoctor/incidents/{incident['id']}/restore")["rescue"]
    assert (rescue["state"], rescue["save"]) == ("dropped", None) and "request" in rescue["reason"]
    assert ask_to_restore(kernel, incident).json()["message"] == rescue["reason"]
    assert not folder_of(incident).exists() and kernel.status()["copy"] is None


@pytest.mark.heavy
def test_a_save_goes_when_its_time_is_up(start_server, home):
    server = start_server("--KernelDoctor.rescue_hours=0.001")
    incident = crash(server.kernel())
    server.stop()
    wait_for(lambda: "Saved variables" not in home.cli("status").stdout)
    rescue = json.loads(home.cli("show", "--json").stdout)["rescue"]
    assert rescue["state"] == "dropped" and "age" in rescue["reason"]
    assert not folder_of(incident).exists()


def test_pruning_spares_their_incident_until_they_are_restored(start_server):
    server = start_server("--KernelDoctor.max_incidents=1")
    kernel, other = server.kernel(), server.kernel()
    incident = crash(kernel)
    other.await_next_life(other.die(SEGFAULT))
    restore(kernel, incident)
    kernel.run(ANSWER_IS_BACK)

    last = other.die(SEGFAULT)
    assert [each["id"] for each in server.incidents()] == [last["id"]]


def test_clear_leaves_their_incident_unless_told_to_discard_them(start_server, home):
    server = start_server()
    kernel = server.kernel()
    kernel.await_next_life(kernel.die(SEGFAULT))
    incident = crash(kernel)

    one, everything = home.cli("clear", incident["id"]), home.cli("clear", "--json")
    assert one.returncode == 1 and "--discard-variables" in one.stderr
    assert json.loads(everything.stdout) == {"deleted": 1} and incident["id"] in everything.stderr
    assert [each["rescue"]["state"] for each in server.incidents()] == ["available"]

    assert home.cli("clear", "--discard-variables").stdout == "Deleted 1 incident.\n"
    assert server.incidents() == [] and not folder_of(incident).exists()
