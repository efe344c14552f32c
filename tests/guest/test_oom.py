"""Real kills by the OOM killer."""

import os
import signal

import psutil
import pytest

from tests.guest.conftest import MB, V2
from tests.harness import wait_for

pytestmark = [pytest.mark.guest, pytest.mark.timeout(1800)]

GROW = "import time\nheld = []\nwhile True: held.append(b'x' * (4 << 20)); time.sleep(0.05)"
# As in most containers, which leaves the cgroup's counter as the only proof.
NO_SYSTEM_LOG = ("setpriv", "--bounding-set=-syslog,-sys_admin", "--inh-caps=-all")


def verdict(incident):
    return incident["diagnosis"]["category"], incident["diagnosis"]["confidence"]


@pytest.mark.parametrize("proof", ["system log", "counter"])
def test_under_a_cgroup_limit(start_server, box, proof):
    server = start_server(prefix=(*box.prefix, *(NO_SYSTEM_LOG if proof == "counter" else ())))
    kernel = server.kernel()
    kernel.run("table = b'x' * (80 << 20)")

    death = kernel.die(GROW, "growing")
    print(death["diagnosis"]["summary"], death["diagnosis"]["explanation"])
    assert verdict(death) == ("out-of-memory", "confirmed")
    assert proof in str(death["diagnosis"]["evidence"])
    memory = death["memory"]
    assert (memory["limit"], memory["limit_source"]) == (box.limit, box.version)
    assert box.limit - 200 * MB < memory["peak"] < box.limit
    assert (death["cell"]["id"], death["cell"]["line"]) == ("growing", 3)
    assert (memory["growth"]["pattern"], memory["variables"][0]["name"]) == ("steady", "table")
    (warning,) = server.incidents(kind="warning")
    assert warning["time"] < death["time"]

    kernel.await_next_life(death)
    os.kill(kernel.status()["pid"], signal.SIGKILL)
    later = server.wait_for_incident(
        lambda incident: incident["time"] > death["time"], kind="death"
    )
    assert later["diagnosis"]["category"] == "killed"

    kernel.await_next_life(later)
    huge = kernel.die("size = 1200 << 20\nblock = b'x' * size")
    assert verdict(huge) == ("out-of-memory", "confirmed")
    assert (huge["cell"]["line"], huge["memory"]["growth"]["pattern"]) == (2, "one-allocation")

    kernel.await_next_life(huge)
    after_worker = kernel.die(
        "import os, subprocess, sys\n"
        "assert subprocess.call([sys.executable, '-c', 'b\"x\" * (1200 << 20)']) == -9\n"
        "os.kill(os.getpid(), 9)"
    )
    assert after_worker["diagnosis"]["category"] == "killed"


def test_the_guard_saves_the_kernel(start_server, box):
    server = start_server("--KernelDoctor.memory_guard=True", prefix=box.prefix)
    kernel = server.kernel()
    kernel.run("precious = 42")
    assert kernel.run(GROW, may_fail=True).errors == ["KeyboardInterrupt: "]
    assert kernel.run("print(precious, len(held) > 50)").stdout == "42 True\n"
    server.wait_for_incident(lambda incident: incident["diagnosis"]["cause"] == "memory-guard")
    assert server.incidents(kind="death") == []


@pytest.mark.skipif(not V2, reason="once is enough")
def test_the_whole_host_runs_out(start_server):
    death = start_server().kernel().die(GROW.replace("4 << 20", "32 << 20"))
    assert verdict(death) == ("out-of-memory", "confirmed")
    memory = death["memory"]
    assert (memory["limit"], memory["limit_source"]) == (psutil.virtual_memory().total, "host")


@pytest.mark.skipif(not V2, reason="cgroup v1 has no group kill")
@pytest.mark.parametrize("afterwards", ["same cgroup", "cgroup gone"])
def test_the_server_is_killed_with_its_kernel(start_server, box, afterwards):
    (box.path / "memory.oom.group").write_text("1")
    server = start_server(prefix=box.prefix)
    server.kernel(notebook="night.ipynb").submit(GROW, "growing")
    assert server.process.wait(600) == -signal.SIGKILL
    if afterwards == "cgroup gone":
        wait_for(lambda: "populated 0" in (box.path / "cgroup.events").read_text())
        box.path.rmdir()
    death = start_server(prefix=NO_SYSTEM_LOG).wait_for_incident(kind="death")
    print(death["diagnosis"]["summary"], death["diagnosis"]["explanation"])
    assert verdict(death) == (
        "out-of-memory",
        "confirmed" if afterwards == "same cgroup" else "likely",
    )
    assert (death["notebook"], death["cell"]["id"], death["cell"]["line"]) == (
        "night.ipynb",
        "growing",
        3,
    )
    assert death["memory"]["limit"] == box.limit


def test_a_kill_with_the_tab_closed_waits_for_the_user(start_server, box):
    server = start_server(prefix=box.prefix)
    kernel = server.kernel(notebook="night.ipynb")
    go = server.home.root / "go"
    source = f"import os, time\nwhile not os.path.exists('{go}'): time.sleep(0.1)\n{GROW}"
    kernel.submit(source, "overnight")
    wait_for(lambda: kernel.status()["state"] == "busy")
    kernel.socket.shutdown()
    wait_for(lambda: not server.api("GET", f"kernels/{kernel.id}")["connections"])
    go.touch()
    wait_for(lambda: f"Kernel {kernel.id} died" in server.log())

    # What a page asks for as it opens.
    death, warning = server.incidents()
    assert (verdict(death), warning["kind"]) == (("out-of-memory", "confirmed"), "warning")
    assert (death["notebook"], death["seen"]) == ("night.ipynb", False)
    assert (death["cell"]["id"], death["cell"]["line"]) == ("overnight", 5)
    assert death["memory"]["limit_used"] > death["memory"]["peak"] - 50 * MB
    assert "That limit is shared" in death["diagnosis"]["explanation"]
