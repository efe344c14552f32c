"""An incident points at the code that crashed, and its evidence is not lost."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from jupyter_client import BlockingKernelClient

from tests.harness import PATIENCE, SEGFAULT, Home, Kernel, Server, wait_for
from tests.probe.test_no_harm import has_ended, pid_of

MB = 1 << 20
SLEEP = "import time; print('asleep', flush=True)\ntime.sleep(600)"


def start_cell(kernel, source):
    """Returns once the cell has printed something."""
    request = kernel.submit(source)
    kernel.receive(
        lambda message: (
            message["header"]["msg_type"] == "stream"
            and message["parent_header"].get("msg_id") == request
        )
    )


def death_of(kernel):
    return kernel.server.wait_for_incident(kernel_id=kernel.id, kind="death")


def place(incident):
    cell = incident["cell"]
    return cell and (cell["execution_count"], cell["source"], cell["line"])


def crash_once_there_is(file):
    """Source that defines `crash`, which faults on line 4."""
    return (
        "import ctypes, os, threading, time\n"
        "def crash():\n"
        f"    while not os.path.exists('{file}'): time.sleep(0.01)\n"
        "    ctypes.string_at(0)\n"
    )


def test_a_crash_in_the_cells_own_thread_has_no_origin(kernel):
    incident = kernel.die(SEGFAULT)
    assert (place(incident), incident["origin"]) == ((1, SEGFAULT, 2), None)


@pytest.mark.parametrize("running", [3, None])
def test_a_background_thread_points_at_the_cell_that_holds_its_code(kernel, tmp_path, running):
    source = crash_once_there_is(tmp_path / "go")
    kernel.run(source, "definition")
    kernel.run("threading.Thread(target=crash).start()")
    if running:
        start_cell(kernel, SLEEP)
    (tmp_path / "go").touch()
    incident = death_of(kernel)
    assert (place(incident), incident["cell"]["id"]) == ((1, source, 4), "definition")
    assert incident["origin"] == {"kind": "thread", "running": running}
    assert "thread" in incident["diagnosis"]["summary"]


@pytest.mark.parametrize("language", ["native", "python"])
def test_a_thread_with_no_code_in_a_cell_blames_no_cell(kernel, load_victim, tmp_path, language):
    go = tmp_path / "go"
    if language == "native":
        kernel.run(f"{load_victim}\nvictim.crash_on_worker_once_there_is({bytes(go)})")
    else:
        (tmp_path / "library.py").write_text(crash_once_there_is(go))
        kernel.run(
            f"import sys, threading; sys.path.append('{tmp_path}'); import library\n"
            "threading.Thread(target=library.crash).start()"
        )
    kernel.run("import time; time.sleep(0.05)")  # Linux dates a thread's start to 10 ms.
    start_cell(kernel, SLEEP)
    go.touch()
    incident = death_of(kernel)
    assert incident["cell"] is None
    assert incident["origin"] == {"kind": "thread", "running": 3}
    assert "thread" in incident["diagnosis"]["summary"]


@pytest.mark.parametrize(
    ("earlier", "line"),
    [
        ("", "victim.crash_on_worker()"),
        ("", "threading.Thread(target=ctypes.string_at, args=[0]).start(); time.sleep(600)"),
        ("victim.start_pool()", "victim.crash_in_pool()"),
        (
            "pool = concurrent.futures.ThreadPoolExecutor(1); pool.submit(int).result()",
            "pool.submit(ctypes.string_at, 0).result()",
        ),
    ],
    ids=["native-worker", "python-worker", "native-pool", "python-pool"],
)
def test_a_thread_that_works_for_the_running_cell_blames_it(kernel, load_victim, earlier, line):
    kernel.run(f"{load_victim}\nimport concurrent.futures, threading, time\n{earlier}")
    kernel.run("time.sleep(0.05)")  # Linux dates a thread's start to 10 ms.
    source = f"x = 1\n{line}"
    assert place(kernel.die(source)) == (3, source, 2)


@pytest.mark.parametrize("crashing", ["main shell", "subshell"])
def test_with_subshells_the_cell_that_crashed_is_blamed_not_the_latest(kernel, tmp_path, crashing):
    request = kernel.send("create_subshell_request", {}, channel="control")
    reply = kernel.receive(
        lambda message: (
            message["channel"] == "control" and message["parent_header"]["msg_id"] == request
        )
    )
    shells = {"main shell": {}, "subshell": {"subshell_id": reply["content"]["subshell_id"]}}
    source = crash_once_there_is(tmp_path / "go") + "print('waiting', flush=True); crash()"
    kernel.header_extras = shells.pop(crashing)
    start_cell(kernel, source)
    (kernel.header_extras,) = shells.values()
    start_cell(kernel, SLEEP)
    (tmp_path / "go").touch()
    incident = death_of(kernel)
    assert (incident["cell"]["source"], incident["cell"]["line"]) == (source, 4)
    assert (incident["phase"], incident["origin"]) == ("executing", None)


def test_exit_is_blamed_and_not_the_cells_queued_behind_it(kernel):
    kernel.run("import time")
    kernel.submit("time.sleep(0.2); exit()", "leaving")
    for _ in range(3):
        kernel.submit("time.sleep(0.2)", "queued")
    incident = death_of(kernel)
    assert incident["cell"]["id"] == "leaving"
    assert incident["diagnosis"]["cause"] == "exit-requested"


def call_back(kernel, statement):
    """Has a widget's callback run `statement`, on line 3 of cell 1. Returns that cell's source."""
    source = (
        "import comm, ctypes, os\n"
        "def on_message(message):\n"
        f"    {statement}\n"
        "comm.get_comm_manager().register_target('button', lambda c, _: c.on_msg(on_message))"
    )
    kernel.run(source)
    kernel.run("unrelated = 1")
    kernel.send("comm_open", {"comm_id": "one", "target_name": "button", "data": {}})
    kernel.send("comm_msg", {"comm_id": "one", "data": {}})
    return source


@pytest.mark.parametrize("statement", ["ctypes.string_at(0)", "os._exit(3)"])
def test_a_death_in_a_widgets_callback_is_not_idle(kernel, statement):
    source = call_back(kernel, statement)
    incident = death_of(kernel)
    assert incident["phase"] == "executing"
    assert place(incident) == (None if "exit" in statement else (1, source, 3))
    assert incident["origin"] == {"kind": "callback", "running": None}
    assert "callback" in incident["diagnosis"]["summary"]


def test_a_callback_that_has_returned_is_not_blamed(kernel):
    pid = kernel.status()["pid"]
    call_back(kernel, "pass")
    request = kernel.send("kernel_info_request", {})
    kernel.receive(lambda message: message["parent_header"].get("msg_id") == request)
    os.kill(pid, signal.SIGKILL)
    incident = death_of(kernel)
    assert (incident["phase"], incident["origin"]) == ("idle", None)


@contextlib.contextmanager
def direct_client(server, kernel_id):
    client = BlockingKernelClient()
    client.load_connection_file(server.home.path / "runtime" / f"kernel-{kernel_id}.json")
    client.start_channels(hb=False)
    try:
        yield client
    finally:
        client.stop_channels()


@pytest.fixture(scope="module")
def after_suspension(tmp_path_factory):
    """A server that was suspended for 6 s, and its kernels' ids by what they did meanwhile."""
    home = Home(tmp_path_factory.mktemp("suspended"))
    wait = 'while [ ! -e go ]; do sleep 0.05; done; exec "$@"'
    launch = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    home.add_kernelspec("late", ["sh", "-c", wait, "sh", *launch])
    server = Server(home)
    try:
        ids = {name: server.kernel().id for name in ("ran cells", "crashed")}
        ids["started"] = server.start_session("late")
        with contextlib.ExitStack() as stack:
            clients = {name: stack.enter_context(direct_client(server, ids[name])) for name in ids}
            server.process.send_signal(signal.SIGSTOP)
            stack.callback(server.process.send_signal, signal.SIGCONT)
            resume_at = time.monotonic() + 6
            (home.root / "go").touch()
            clients["crashed"].execute(SEGFAULT)
            # Far more than a socket holds. A cell that waited for the server would never end.
            for name in ("ran cells", "started"):
                for number in range(20):
                    source = f"x = {number}  # {'long ' * 12_000}"
                    reply = clients[name].execute(source, reply=True, timeout=PATIENCE)
                    assert reply["content"]["status"] == "ok"
            time.sleep(max(resume_at - time.monotonic(), 0))
        yield server, ids
    finally:
        server.stop()


@pytest.mark.parametrize("meanwhile", ["ran cells", "started"])
def test_a_crash_after_the_server_was_suspended_has_its_cell_and_line(after_suspension, meanwhile):
    server, ids = after_suspension
    incident = Kernel(server, ids[meanwhile]).die(SEGFAULT)
    assert (incident["phase"], place(incident)) == ("executing", (21, SEGFAULT, 2))


def test_a_crash_while_the_server_was_suspended_has_its_cell_and_line(after_suspension):
    server, ids = after_suspension
    assert place(server.wait_for_incident(kernel_id=ids["crashed"])) == (1, SEGFAULT, 2)


@pytest.mark.parametrize(
    "allocation",
    [
        "import mmap; block = mmap.mmap(-1, size)",
        "from multiprocessing.shared_memory import SharedMemory\n"
        "shared = SharedMemory(create=True, size=size); shared.unlink(); block = shared.buf",
    ],
    ids=["mmap", "shared_memory"],
)
def test_shared_memory_counts_as_used(kernel, allocation):
    kernel.run(f"size = {50 * MB}")  # A container's /dev/shm may hold only 64 MB.
    private = "import psutil; info = psutil.Process().memory_info(); print(info.rss - info.shared)"
    before = int(kernel.run(private).stdout)
    kernel.run(f"{allocation}\nfor page in range(0, size, 4096): block[page] = 1")
    wait_for(lambda: (kernel.status()["memory"]["used"] or 0) > before + 40 * MB, "it to count")
    assert kernel.status()["memory"]["used"] < before + 90 * MB


@contextlib.contextmanager
def ten_busy_processes():
    # They end by themselves if the test run is killed.
    spin = ["sh", "-c", "while kill -0 $PPID; do :; done"]
    with contextlib.ExitStack() as stack:
        for _ in range(10):
            stack.callback(stack.enter_context(subprocess.Popen(spin)).kill)
        yield


@pytest.mark.parametrize(
    ("function", "argument"), [("say_and_abort", b"no"), ("read_nowhere", None)]
)
@pytest.mark.heavy
def test_a_crash_on_a_busy_machine_names_its_library(kernel, load_victim, function, argument):
    kernel.run(f"import numpy; {load_victim}")
    with ten_busy_processes():
        incident = kernel.die(f"victim.{function}({argument})")
    assert incident["culprit"], incident["native_stack_note"]
    assert Path(incident["culprit"]["library"]).name == "libvictim.so"
    own = [frame for frame in incident["native_stack"] if "libvictim" in frame["library"]]
    assert [frame["function"] for frame in own] == [function]


def test_a_flight_record_is_kept_until_its_incident_is_stored(home, start_server):
    live, incidents = (home.data / "kerneldoctor" / name for name in ("live", "incidents"))
    server = start_server()
    kernel = server.kernel()
    pid = pid_of(kernel)
    start_cell(kernel, SLEEP)
    wait_for(lambda: any("asleep" in file.read_text() for file in live.glob("*.json")))
    server.process.kill()
    server.process.wait()
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: has_ended(pid), "the kernel to end")

    shutil.rmtree(incidents, ignore_errors=True)
    incidents.write_text("in the way, even for root")
    server = start_server()
    server.wait_for_incident()
    server.stop()
    assert any("asleep" in file.read_text() for file in live.iterdir())

    incidents.unlink()
    server = start_server()
    assert server.wait_for_incident()["cell"]["source"] == SLEEP
    wait_for(lambda: not list(live.glob("*.json")), "the record to be removed")
    assert len(server.incidents()) == len(list(incidents.glob("*.json"))) == 1


def store_three_incidents(home, days_ahead):
    folder = home.data / "kerneldoctor" / "incidents"
    folder.mkdir(parents=True)
    incident = json.loads(
        (Path(__file__).parents[1] / "incidents/incident-schema-1.json").read_text()
    )
    ids = []
    for minute in range(3):
        when = datetime.now(timezone.utc) + timedelta(days=days_ahead, minutes=minute)
        ids.append(f"{when:%Y%m%d-%H%M%S}-0000000{minute}")
        file = folder / f"{ids[-1]}.json"
        file.write_text(json.dumps({**incident, "id": ids[-1], "time": when.isoformat()}))
        os.utime(file, (when.timestamp(),) * 2)
    return ids


@pytest.mark.parametrize("days_ahead", [365, -1])
def test_pruning_keeps_the_new_death_and_announces_what_it_deletes(home, start_server, days_ahead):
    stored = store_three_incidents(home, days_ahead)
    server = start_server("--KernelDoctor.max_incidents=3")
    events = server.websocket("api/events/subscribe")
    death = server.kernel().die(SEGFAULT)
    wait_for(lambda: len(server.incidents()) == 3, "pruning")
    kept = {incident["id"] for incident in server.incidents()}
    assert death["id"] in kept
    (pruned,) = set(stored) - kept

    # This event comes last, so a missing one fails the test and does not hang it.
    server.api("DELETE", f"kerneldoctor/incidents/{death['id']}")
    deleted = []
    while death["id"] not in deleted:
        event = json.loads(events.recv())
        if "kerneldoctor" in event["schema_id"] and event["action"] == "deleted":
            deleted.append(event["id"])
    assert deleted == [pruned, death["id"]]
