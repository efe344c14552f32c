"""A shutdown that the user did not ask for saves the kernels that have done real work."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import wait_for
from tests.monitor.rescue.helpers import saved

LONG_WORK = "import time; time.sleep(10.1); answer = 42"


def after_long_work(*kernels):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda kernel: kernel.run(LONG_WORK), kernels))


def test_sigterm_saves_and_the_users_own_shutdown_does_not(home, start_server):
    server = start_server()
    idle, stuck, own, brief = (server.kernel(notebook=f"{n}.ipynb") for n in range(4))
    brief.run("answer = 42")
    after_long_work(idle, stuck, own)
    own.shut_down()
    stuck.submit("import ctypes; open('stuck', 'w').close(); ctypes.PyDLL(None).sleep(3)")
    wait_for((home.root / "stuck").exists)
    server.stop()

    server = start_server()
    incidents = sorted(server.incidents(), key=lambda each: each["notebook"])
    assert [(e["notebook"], e["kind"], e["diagnosis"]["cause"]) for e in incidents] == [
        (f"{n}.ipynb", "shutdown", "server-stopped") for n in range(2)
    ]
    assert len(list(home.data.glob("kerneldoctor/saves/*/index"))) == 2
    kernel = server.kernel(notebook="0.ipynb")
    assert "as of the shutdown" in home.cli("restore", incidents[0]["id"]).stdout
    kernel.run("assert answer == 42")
    server.kernel(notebook="1.ipynb").run("%restore\nassert answer == 42")


def test_the_culler(start_server):
    flags = ("cull_idle_timeout=3", "cull_interval=1", "cull_connected=True")
    server = start_server(*(f"--MappingKernelManager.{each}" for each in flags))
    after_long_work(server.kernel(notebook="culled.ipynb"))
    incident = server.wait_for_incident()
    assert (incident["kind"], incident["diagnosis"]["cause"]) == ("shutdown", "idle-shutdown")
    assert saved(server, incident)["state"] == "available"
    wait_for(lambda: server.api("GET", "kernels") == [])
    server.kernel(notebook="culled.ipynb").run("%restore\nassert answer == 42")


@pytest.mark.heavy
def test_the_menus_shut_down_saves_nothing(home, start_server):
    server = start_server()
    after_long_work(server.kernel())
    server.request("POST", "api/shutdown")
    server.process.wait()
    assert home.records() == []
