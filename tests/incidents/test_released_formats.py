"""What commits 23c459b and 13b102b left on disk opens whole.

That code wrote the files in released/: 23c459b those of 26 December and night.ipynb's flight
record, and 13b102b the rest, but for the save in format 1. Only paths, the host's details and the
save's time of expiry have been replaced.
"""

import json
import os
import shutil
import sys
import time
from pathlib import Path

import pytest

from tests.harness import Home, Server, wait_for

RELEASED = Path(__file__).with_name("released")
INCIDENTS = [json.loads(file.read_text()) for file in sorted(RELEASED.glob("incidents/*.json"))]
FLIGHTS = [json.loads(file.read_text())["case"] for file in sorted(RELEASED.glob("live/*.json"))]


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("upgraded"))
    folder = shutil.copytree(RELEASED, home.data / "kerneldoctor")
    for record in folder.glob("live/*.json"):
        # Another host's record is lost once it has been silent for a while.
        os.utime(record, (time.time() - 3600,) * 2)
    server = Server(home, "--KernelDoctor.max_age_days=36500")
    yield server
    server.stop()


def without_new_fields(value, stored):
    if isinstance(value, dict) and isinstance(stored, dict):
        return {key: without_new_fields(value[key], stored[key]) for key in value if key in stored}
    if isinstance(value, list) and isinstance(stored, list) and len(value) == len(stored):
        return list(map(without_new_fields, value, stored))
    return value


@pytest.mark.parametrize("stored", INCIDENTS, ids=lambda each: each["diagnosis"]["cause"])
def test_an_incident_opens_whole(upgraded, stored):
    route = f"kerneldoctor/incidents/{stored['id']}"
    assert stored["id"] in [each["id"] for each in upgraded.incidents(kind=stored["kind"])]
    assert without_new_fields(upgraded.api("GET", route), stored) == stored
    report = upgraded.request("GET", f"api/{route}/report")
    assert report.ok and stored["diagnosis"]["cause"] in report.text
    changed = upgraded.api("PATCH", route, json={"seen": True})
    assert without_new_fields(changed, stored) == {**stored, "seen": True}


@pytest.mark.parametrize("case", FLIGHTS, ids=lambda each: each["notebook"])
def test_a_flight_record_becomes_an_incident(upgraded, case):
    evidence = case["evidence"]
    incident = upgraded.wait_for_incident(notebook=case["notebook"])
    assert (incident["kind"], incident["diagnosis"]["cause"]) == ("death", "server-killed")
    expected = {
        **{name: case[name] for name in ("kernel", "history", "output")},
        **{name: evidence[name] for name in ("phase", "cell", "python_stack", "runtime", "memory")},
    }
    assert without_new_fields(incident, expected) == expected
    script = upgraded.request("GET", f"api/kerneldoctor/incidents/{incident['id']}/script")
    assert "time.sleep(600)" in script.text
    wait_for(lambda: len(upgraded.incidents()) >= len(INCIDENTS) + len(FLIGHTS))
    assert len(upgraded.incidents()) == len(INCIDENTS) + len(FLIGHTS)


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="a save needs the Python that wrote it")
def test_a_save_is_restored_whole(upgraded):
    for path in (upgraded.home.data / "kerneldoctor" / "saves").rglob("*"):
        path.chmod(0o700)
    upgraded.kernel().run(
        """\
%restore --from 00000001
assert point.double() == 6 and isinstance(point, Point) and cached(2) == 4 and up() == 1
assert links["rows"] is rows == [1, 2] and "not restored" in repr(links["lock"])
assert np.shares_memory(grid, line) and line.sum() == 8192 and str(days[1]) == '1970-01-02'
assert list(keys) == ["rows", "lock"] and options is vars(point) and crashed.work.step == 7
assert np.geterr()["over"] == "raise" and draw() == 0.13436424411240122"""
    )
