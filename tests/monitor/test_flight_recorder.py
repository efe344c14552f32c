"""A death that takes the server too."""

import json
import os
import signal
import time

import psutil
import pytest

from jupyter_kerneldoctor.incidents.store.flights import Place, is_lost, this_place
from tests.harness import wait_for
from tests.monitor.living_helpers import WORK


def records(home):
    return list(home.data.glob("kerneldoctor/live/*.json"))


def kill_all_in_a_cell(home, server, source, recorded):
    kernel = server.kernel(notebook="night.ipynb")
    pid = kernel.status()["pid"]
    kernel.submit(source, "the-cell")
    wait_for(
        lambda: any(
            recorded(json.loads(file.read_text())["case"]["evidence"]) for file in records(home)
        )
    )
    server.process.kill()
    server.process.wait()
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie")


def test_the_next_server_reports_the_cell_and_leaves_a_living_servers_kernels(home, start_server):
    living = start_server().kernel()
    source = "import time; time.sleep(600)"
    kill_all_in_a_cell(home, start_server(), source, lambda evidence: evidence["cell"])
    server = start_server()
    incident = server.wait_for_incident()
    assert (incident["notebook"], incident["phase"]) == ("night.ipynb", "executing")
    assert (incident["cell"]["id"], incident["cell"]["source"]) == ("the-cell", source)
    diagnosis = incident["diagnosis"]
    assert (diagnosis["cause"], diagnosis["confidence"]) == ("server-killed", "likely")
    assert incident["memory"]["timeline"]
    assert len(server.incidents()) == 1
    (record,) = records(home)
    assert living.id in record.read_text()


def test_a_record_that_ends_at_the_limit_is_likely_out_of_memory(home, start_server):
    kill_all_in_a_cell(
        home,
        start_server("--KernelDoctor.memory_warnings=False", env={"MEM_LIMIT": "500M"}),
        "import time; big = b'x' * (400 << 20); time.sleep(600)",
        lambda evidence: (evidence["memory"]["peak"] or 0) > 420 << 20,
    )
    diagnosis = start_server().wait_for_incident()["diagnosis"]
    assert (diagnosis["category"], diagnosis["confidence"]) == ("out-of-memory", "likely")


def test_another_hosts_record_is_lost_only_after_a_long_silence(home, start_server):
    kill_all_in_a_cell(
        home, start_server(), "import time; time.sleep(600)", lambda each: each["cell"]
    )
    (file,) = records(home)
    record = json.loads(file.read_text())
    record["place"]["host"] = "elsewhere"
    file.with_name("fresh.json").write_text(json.dumps(record))
    file.with_name("corrupt.json").write_text("{")
    file.write_text(json.dumps(record))
    os.utime(file, (time.time() - 600,) * 2)
    server = start_server()
    server.wait_for_incident()
    wait_for(lambda: "corrupt.json" in server.log())
    assert sorted(each.name for each in records(home)) == ["corrupt.json", "fresh.json"]


@pytest.mark.parametrize(
    ("same_name", "silence", "lost"),
    [(True, 31, False), (True, 50, True), (False, 100, False), (False, 200, True)],
)
def test_after_a_reboot_or_in_a_new_pod_silence_decides(same_name, silence, lost):
    place = Place(this_place().host if same_name else "other", "another boot", "")
    assert is_lost(place, (), silence) is lost


def test_one_kill_of_a_server_is_one_time_and_ends_what_was_said_of_its_kernels(home, start_server):
    server = start_server()
    kernels = [server.kernel() for _ in range(3)]
    kernels[0].run(WORK)
    kernels[0].run("import multiprocessing as m; m.Process(target=work, args=[3]).start()")
    assert "is alive" in server.wait_for_incident(kind="worker")["diagnosis"]["explanation"]
    wait_for(lambda: len(records(home)) == 3)
    processes = [server.process.pid, *(each.status()["pid"] for each in kernels)]
    for pid in processes:
        os.kill(pid, signal.SIGKILL)
    server.process.wait()
    server = start_server()
    wait_for(lambda: len(server.incidents(kind="death")) == 3)
    deaths = server.incidents(kind="death")
    assert len({each["fingerprint"] for each in deaths}) < 3
    assert [each["times_this_week"] for each in deaths] == [1, 1, 1]
    assert "is alive" not in server.incidents(kind="worker")[0]["diagnosis"]["explanation"]
