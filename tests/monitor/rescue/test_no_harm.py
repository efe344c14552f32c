"""What a copy may hold, and when it has to go."""

import fcntl
import json
import resource
import socket
import subprocess
import sys

import psutil
import pytest

from tests.harness import SEGFAULT, wait_for, write_notebook
from tests.monitor.rescue.helpers import (
    ask_to_restore,
    copy_of,
    crash,
    has_ended,
    rescue_of,
    restore,
    why_dropped,
)

MB = 1 << 20


def test_none_of_the_users_code_runs_and_nothing_is_written_until_asked(server, kernel, tmp_path):
    setup = f"""\
import os, gc
def note(*_): open({str(tmp_path / "ran")!r}, "w").close()
class Nosy:
    __del__ = __sizeof__ = __len__ = __repr__ = note
    def __reduce__(self): note(); return list, ()
nosy, secret = Nosy(), "hunter" + "2"
gc.disable(); cycle = Nosy(); cycle.itself = cycle; del cycle
os.register_at_fork(before=note, after_in_child=note, after_in_parent=note)"""
    incident = crash(kernel, setup)
    kernel.await_next_life(incident)
    assert incident["rescue"]["state"] == "available" and not (tmp_path / "ran").exists()
    restore(kernel, incident)
    assert (tmp_path / "ran").exists() and kernel.run("print(secret[-1])").stdout == "2\n"
    files = [each for each in server.home.data.rglob("*") if each.is_file()]
    assert not [each for each in [*files, server.console] if b"hunter2" in each.read_bytes()]


def test_it_keeps_no_port_lock_or_file_and_is_the_first_to_be_killed(kernel, tmp_path):
    setup = f"""\
import fcntl, mmap, socket
listener = socket.socket(); listener.bind(("127.0.0.1", 0)); listener.listen()
plain, backing = (open({str(tmp_path)!r} + name, "w+b") for name in ("/plain", "/backing"))
backing.truncate(4096); mapping = mmap.mmap(backing.fileno(), 0)
fcntl.flock(plain, fcntl.LOCK_EX); fcntl.flock(backing, fcntl.LOCK_EX)
print(listener.getsockname()[1])"""
    port = int(kernel.run(setup).stdout)
    kernel.await_next_life(kernel.die(SEGFAULT))
    copy = copy_of(kernel)
    socket.create_server(("127.0.0.1", port)).close()
    for name in ("plain", "backing"):
        with open(tmp_path / name) as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert (copy.open_files(), copy.net_connections(), copy.cwd()) == ([], [], "/")
    assert copy.rlimit(resource.RLIMIT_CORE) == (0, 0)
    with open(f"/proc/{copy.pid}/oom_score_adj") as score:
        assert score.read() == "1000\n"


@pytest.mark.parametrize(
    ("way", "words"),
    [
        ("discard", "on request"),
        ("shut down", "shut down"),
        ("kill", "from outside"),
        ("crash again", "a later one"),
    ],
)
def test_it_goes_and_the_incident_says_why(server, kernel, way, words):
    incident = crash(kernel)
    kernel.await_next_life(incident)
    copy = copy_of(kernel)
    {
        "discard": lambda: server.api("DELETE", f"kerneldoctor/incidents/{incident['id']}/restore"),
        "shut down": kernel.shut_down,
        "kill": copy.kill,
        "crash again": lambda: crash(kernel),
    }[way]()
    reason = why_dropped(server, incident, copy)
    response = ask_to_restore(kernel, incident)
    assert words in reason and (response.status_code, response.json()["message"]) == (409, reason)


def test_running_the_fatal_cell_again_does_not_cost_the_copy(server, kernel):
    first = crash(kernel, "work = bytes(range(256)) * 100_000")
    kernel.await_next_life(first)
    second = crash(kernel, "little = 1")
    assert "earlier crash" in second["rescue"]["reason"]
    assert server.home.cli("restore").stdout.startswith("Restored ctypes, work\nThe values are as")
    again = server.home.cli("restore", first["id"])
    assert (again.returncode, "restored already" in again.stderr) == (1, True)


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_it_goes_when_the_server_ends_in_any_way(start_server, home, ending):
    server = start_server()
    kernel = server.kernel()
    kernel.await_next_life(crash(kernel))
    copy, orphan = copy_of(kernel), psutil.Process(kernel.status()["pid"])
    assert "Kept: 2 variables" in home.cli("status").stdout
    assert "Kept: 2 variables" in home.cli("show").stdout
    copy.suspend()  # It need not be able to notice.
    getattr(server.process, ending)()
    server.process.wait()
    wait_for(lambda: has_ended(copy) and has_ended(orphan))
    rescue = json.loads(home.cli("show", "--json").stdout)["rescue"]
    assert rescue["state"] == "dropped" and "server ended" in rescue["reason"]
    assert "server ended" in home.cli("restore").stderr


@pytest.mark.heavy
def test_it_goes_some_time_after_new_work_and_in_the_end_anyway(start_server):
    server = start_server("--KernelDoctor.rescue_minutes=0", "--KernelDoctor.rescue_hours=0.004")
    used, left = server.kernel(), server.kernel()
    incidents = [crash(used), crash(left)]
    copies = [copy_of(used), copy_of(left)]
    used.await_next_life(incidents[0])
    used.run("new_work = 1")
    assert "after new work" in why_dropped(server, incidents[0], copies[0])
    assert "after 14 s" in why_dropped(server, incidents[1], copies[1])


def test_it_is_kept_only_if_it_fits_counts_in_the_sums_and_yields_to_pressure(start_server):
    server = start_server(env={"MEM_LIMIT": "1G"})
    kernel = server.kernel()
    incident = crash(kernel, f"data = b'x' * {500 * MB}")
    assert "40% of the 1 GB limit" in incident["rescue"]["reason"]
    kernel.await_next_life(incident)
    incident = crash(kernel, f"data = b'x' * {300 * MB}")
    kernel.await_next_life(incident)
    copy = copy_of(kernel)
    assert kernel.status()["copy"]["memory"] > 300 * MB
    wait_for(lambda: (kernel.status()["memory"]["limit_used"] or 0) > 400 * MB)
    assert rescue_of(server, incident)["state"] == "available"
    kernel.run(f"more = b'x' * {450 * MB}")
    assert "running short" in why_dropped(server, incident, copy)


def test_an_operator_can_turn_it_off(start_server):
    kernel = start_server("--KernelDoctor.rescue=False").kernel()
    rescue = crash(kernel)["rescue"]
    assert rescue["state"] == "none" and "turned off" in rescue["reason"]
    assert kernel.status()["copy"] is None


def test_a_batch_run_keeps_none(server, home):
    notebook = server.home.root / write_notebook(server, ["answer = 42", SEGFAULT])
    env = home.env(JUPYTER_DEFAULT_PROVISIONER_NAME="kerneldoctor")
    subprocess.run(
        [sys.executable, "-m", "jupyter", "execute", notebook], env=env, capture_output=True
    )
    rescue = json.loads(home.cli("show", "--json").stdout)["rescue"]
    assert rescue["state"] == "none" and "only by a Jupyter server" in rescue["reason"]


def test_the_memory_guard_is_turned_on_for_good(start_server, home):
    file = home.config / "jupyter_kerneldoctor_config.json"
    file.write_text('{"KernelDoctor": {"max_incidents": 7}}')
    server = start_server()
    assert server.api("GET", "kerneldoctor/status")["memory_guard"] is False
    route = "api/kerneldoctor/settings"
    assert server.request("PATCH", route, json={"memory_guard": 1}).status_code == 400
    assert server.request("PATCH", route, json={"memory_guard": True}).ok
    for each in (server, start_server()):
        assert each.api("GET", "kerneldoctor/status")["memory_guard"] is True
    assert json.loads(file.read_text())["KernelDoctor"]["max_incidents"] == 7
