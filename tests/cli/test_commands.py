import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest

from jupyter_kerneldoctor.incidents.store.incidents import IncidentStore
from tests.harness import SEGFAULT, Client, wait_for
from tests.incidents.test_store import incident
from tests.monitor.living_helpers import activity_with, incident_of, interrupt, kill, stop

HOSTILE = "\x1b]0;title\x07\x1b[31mred\u202e"


def store_in(home, *incidents):
    store = IncidentStore(print, home.data / "kerneldoctor" / "incidents")
    for each in incidents:
        store.add(each)
    return store


def test_status_shows_servers_kernels_and_deaths(home, start_server):
    server = start_server()
    start_server("--ServerApp.jpserver_extensions=jupyter_kerneldoctor=False")
    death = server.kernel(notebook="dead.ipynb").die(SEGFAULT)
    live = server.kernel(notebook="live.ipynb")
    text = home.cli("status", env=home.env(http_proxy="http://127.0.0.1:1")).stdout
    assert "kerneldoctor is on" in text and "kerneldoctor is off" in text
    assert re.search(r"live\.ipynb .* MB of .* watch: full", text)
    assert f"dead.ipynb: {death['diagnosis']['summary']}" in text
    answer = json.loads(home.cli("status", "--json").stdout)
    assert live.id in [kernel["id"] for kernel in answer["kernels"]]
    assert answer["incidents"] == server.incidents()
    assert server.token not in text + str(answer)

    server.process.kill()  # This leaves its runtime file behind.
    server.process.wait()
    assert "kerneldoctor is on" not in home.cli("status").stdout
    assert json.loads(home.cli("show", death["id"], "--json").stdout) == death
    wait_for(lambda: "live.ipynb: The kernel was lost" in home.cli("status").stdout)
    assert ">   2  ctypes.string_at(0)" in home.cli("show", death["id"][-6:]).stdout


def test_an_empty_store(home):
    assert "No Jupyter server is running" in home.cli("status").stdout
    assert json.loads(home.cli("list", "--json").stdout) == {"incidents": []}
    for words, fault in ((["show"], "no kernel death"), (["show", "x"], "no incident 'x'")):
        result = home.cli(*words)
        assert (result.returncode, fault in result.stderr, result.stdout) == (1, True, "")


def test_list_and_clear_leave_a_corrupt_file_alone(home):
    old, new = incident(days_old=1, summary="Old."), incident(summary="New.")
    store = store_in(home, old, new, {**incident(), "kind": "warning"})
    (store.folder / "corrupt.json").write_text("{")
    result = home.cli("list", "--kind=death")
    assert re.findall(r"New\.|Old\.", result.stdout) == ["New.", "Old."]
    assert "corrupt.json" in result.stderr
    assert home.cli("show").stdout.startswith("New.")
    assert "fits 3 incidents" in home.cli("clear", "2").stderr
    assert home.cli("clear", old["id"]).stdout == "Deleted 1 incident.\n"
    assert json.loads(home.cli("clear", "--json").stdout) == {"deleted": 2}
    assert os.listdir(store.folder) == ["corrupt.json"]


def test_colour_is_ours_alone_and_only_on_a_terminal(home):
    store_in(home, {**incident(stderr=HOSTILE, summary=HOSTILE), "notebook": HOSTILE})
    for command in ("status", "list", "show"):
        assert not set("\x1b\x07\u202e") & set(home.cli(command).stdout)
    screen, terminal = pty.openpty()
    home.cli("list", env=home.env(TERM="xterm", NO_COLOR=""), capture_output=False, stdout=terminal)
    shown = os.read(screen, 10_000)
    assert b"\x1b[31mdeath" in shown and b"\x1b]" not in shown and b"\x1b[31mred" not in shown


@pytest.mark.heavy
def test_every_cell_of_the_demo_kills_the_kernel_in_its_own_way(home):
    command = [sys.executable, "-m", "jupyter", "kerneldoctor", "demo", "--no-browser"]
    demo = subprocess.Popen(command, env=home.env(), stderr=subprocess.DEVNULL)
    try:
        wait_for(lambda: "kerneldoctor is on" in home.cli("status").stdout)
        (file,) = home.path.glob("runtime/jpserver-*.json")
        info = json.loads(file.read_text())
        client = Client(info["url"], info["token"])
        cells = client.api("GET", "contents/demo.ipynb")["content"]["cells"]
        set_up = next(cell["source"] for cell in cells if cell["cell_type"] == "code")
        *sources, worker, stuck = [cell["source"] for cell in cells if cell["metadata"].get("tags")]
        diagnoses = []
        for source in sources:
            kernel = client.kernel()
            kernel.run(set_up if source == sources[0] else "pass")
            diagnoses.append(kernel.die(source)["diagnosis"])
        kernel = client.kernel()
        death, request = incident_of(kernel, worker, "worker")
        assert "for ever" in death["diagnosis"]["summary"] and stop(kernel, request).errors
        kernel.submit(stuck)
        activity_with(kernel, "line 7 is computing")
        interrupt(kernel)
        hang = client.wait_for_incident(kind="hang")
        assert hang["diagnosis"]["cause"] == "native-code-ignores-interrupt"
        kill(kernel)
        assert [each["name"] for each in client.api("GET", "contents")["content"]] == ["demo.ipynb"]
        assert diagnoses[0]["category"] == "out-of-memory"
        assert {each["confidence"] for each in diagnoses[:3]} == {"confirmed"}
    finally:
        demo.terminate()
        status = demo.wait()
    assert len({diagnosis["cause"] for diagnosis in diagnoses}) == len(sources) >= 5
    assert "unknown" not in [diagnosis["category"] for diagnosis in diagnoses]
    assert (status, Path(info["root_dir"]).exists()) == (0, False)
