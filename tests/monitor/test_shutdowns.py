"""A shutdown that the user did not ask for saves the kernels that have done real work."""

import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from jupyter_kerneldoctor.system import job_time
from tests.harness import wait_for
from tests.monitor.rescue.helpers import saved
from tests.standalone.launchers import Editor, incidents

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
    filed = sorted(server.incidents(), key=lambda each: each["notebook"])
    assert [(e["notebook"], e["kind"], e["diagnosis"]["cause"]) for e in filed] == [
        (f"{n}.ipynb", "shutdown", "server-stopped") for n in range(2)
    ]
    assert len(list(home.data.glob("kerneldoctor/saves/*/index"))) == 2
    kernel = server.kernel(notebook="0.ipynb")
    assert "as of the shutdown" in home.cli("restore", filed[0]["id"]).stdout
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


def saves_with(home, name):
    """Counts the saves, once all of them have written that variable."""
    with contextlib.suppress(FileNotFoundError):
        texts = [each.read_text() for each in home.data.glob("kerneldoctor/saves/*/index")]
        return all(json.dumps(name) in each for each in texts) and len(texts)


def end_as_slurm_does(process):
    for each in (process, *process.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            each.terminate()


def test_slurms_time_limit_ends_the_kernels_too(home, start_server):
    server = start_server(env={"SLURM_JOB_END_TIME": str(int(time.time()))})
    kernel, brief = (server.kernel(notebook=f"{name}.ipynb") for name in ("long", "brief"))
    brief.run("answer = 42")
    after_long_work(kernel)
    wait_for(lambda: saves_with(home, "answer"))
    kernel.run("later = 1")
    wait_for(lambda: saves_with(home, "later") == 1)
    end_as_slurm_does(psutil.Process(server.process.pid))
    server.process.wait()

    server = start_server()
    death = server.wait_for_incident(kernel_id=kernel.id)
    diagnosis = death["diagnosis"]
    assert (diagnosis["cause"], diagnosis["confidence"]) == ("job-time-limit", "likely")
    assert saves_with(home, "later") == 1
    server.kernel(notebook="long.ipynb").run("%restore\nassert (answer, later) == (42, 1)")


@pytest.mark.heavy
def test_slurms_time_limit_in_an_editor(home, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_END_TIME", str(int(time.time())))
    dying = Editor(home, "enable").start()
    assert dying.run(f"{LONG_WORK}; later = 1") == ""
    wait_for(lambda: saves_with(home, "later"))
    end_as_slurm_does(psutil.Process(dying.process.pid))
    dying.await_end()
    dying.close()
    monkeypatch.delenv("SLURM_JOB_END_TIME")
    new = Editor(home, "stock").start()
    assert wait_for(lambda: incidents(home))[0]["diagnosis"]["cause"] == "job-time-limit"
    assert "Restored" in new.run("%restore") and new.run("assert answer == 42") == ""
    new.close()


@pytest.mark.parametrize(
    ("left", "gigabytes", "must_save", "is_up"),
    [
        (100, 0, False, False),
        (100, 10, True, False),
        (50, 0, True, False),
        (-30, 0, True, True),
        (-3600, 0, False, False),
    ],
)
def test_a_jobs_last_minutes(monkeypatch, left, gigabytes, must_save, is_up):
    monkeypatch.setattr(job_time, "_END", left)
    assert job_time.is_time_to_save(0, gigabytes << 30) == must_save
    assert job_time.is_end_of_job("SIGTERM", 0) == is_up


@pytest.mark.heavy
def test_the_menus_shut_down_saves_nothing(home, start_server):
    server = start_server()
    after_long_work(server.kernel())
    server.request("POST", "api/shutdown")
    server.process.wait()
    assert home.records() == []
