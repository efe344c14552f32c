"""Hangs are filed on evidence, and say when they clear. tests/heavy has the shipped 60 s."""

import subprocess
import sys

import pytest

from tests.harness import Home, Server, wait_for, write_notebook
from tests.monitor.living_helpers import (
    GIL_DEADLOCK,
    TWO_LOCKS,
    activity_with,
    interrupt,
    kill,
    stop,
)
from tests.monitor.rescue.helpers import restart

HANG_SECONDS = 3


@pytest.fixture(scope="module")
def _impatient_server(tmp_path_factory):
    flag = f"--KernelDoctor.hang_seconds={HANG_SECONDS}"
    server = Server(Home(tmp_path_factory.mktemp("impatient")), flag)
    yield server
    server.stop()


@pytest.fixture
def impatient(_impatient_server):
    yield _impatient_server
    _impatient_server.end_all_kernels()


def hang_of(kernel, until=lambda hang: True):
    def fits(each):
        return each["phase"] == "executing" and until(each)

    return kernel.server.wait_for_incident(fits, kernel_id=kernel.id, kind="hang")


def in_state(state):
    return lambda incident: incident["hang"]["state"] == state


def test_two_locks_until_the_hang_clears(impatient):
    kernel = impatient.kernel()
    request = kernel.submit(TWO_LOCKS)
    hang = hang_of(kernel)
    diagnosis = hang["diagnosis"]
    assert (diagnosis["category"], diagnosis["cause"]) == ("hang", "lock-deadlock")
    assert (hang["cell"]["line"], hang["hang"]["state"]) == (10, "stuck")
    assert "The thread other is waiting on a lock, in other (In [1], line 6)." in str(diagnosis)
    assert "Thread other" in impatient.home.cli("show", hang["id"]).stdout
    stop(kernel, request)
    assert hang_of(kernel, in_state("cleared"))["diagnosis"]["summary"].startswith("This cleared")


FORKED_WITH_LOCK = """\
import multiprocessing, threading
lock = threading.Lock(); lock.acquire()
def work(i): lock.acquire()
with multiprocessing.get_context("fork").Pool(2) as pool:
    result = pool.map_async(work, [1])
    while not result.ready(): result.wait(0.5)"""
DEADLOCKS = {
    "gil-deadlock": (GIL_DEADLOCK, 4),
    "fork-deadlock": (FORKED_WITH_LOCK, 6),
    "pipe-deadlock": ("import subprocess as s\ns.Popen(['yes'], stdout=s.PIPE).wait()", 2),
    "endless-wait": ("import queue\nqueue.Queue().get()", 2),
}
HEALTHY = [
    "import time; time.sleep(600)",
    "input()",
    "import pdb; pdb.set_trace()\nx = 1",
    "import asyncio; await asyncio.Event().wait()",
    "import time, concurrent.futures as f\nf.ThreadPoolExecutor().submit(time.sleep, 600).result()",
    "import time, multiprocessing as m\nm.Pool(2).map(time.sleep, [600])",
    "import socket, threading as t\nport = socket.create_server(('127.0.0.1', 0))\n"
    "t.Thread(target=port.accept, daemon=True).start(); t.Event().wait()",
    "import ctypes; ctypes.PyDLL(None).sleep(600)",
]


@pytest.mark.heavy
def test_deadlocks_are_named_and_healthy_waits_are_not(impatient):
    healthy = [impatient.kernel() for _ in HEALTHY]
    for kernel, source in zip(healthy, HEALTHY, strict=True):
        kernel.submit(source)
    stuck = {cause: impatient.kernel() for cause in DEADLOCKS}
    for cause, kernel in stuck.items():
        kernel.submit(DEADLOCKS[cause][0])
    for cause, kernel in stuck.items():
        hang = hang_of(kernel)
        assert (hang["diagnosis"]["cause"], hang["cell"]["line"]) == (cause, DEADLOCKS[cause][1])
    # These began earlier, so theirs would have been filed by now.
    for kernel, source in zip(healthy, HEALTHY, strict=True):
        assert kernel.status()["state"] == "busy", source
        assert all(each["phase"] == "startup" for each in impatient.incidents(kernel_id=kernel.id))
    for kernel in (*healthy, *stuck.values()):
        kill(kernel)
    assert hang_of(stuck["gil-deadlock"], in_state("ended"))


@pytest.mark.heavy
def test_interrupts_that_are_ignored_caught_and_obeyed_slowly(server, load_victim):
    native, caught, slow = server.kernel(), server.kernel(), server.kernel()
    native.run(f"{load_victim}\nanswer = 42")
    native.submit("x = 1\nvictim.spin()")
    caught.submit("import time\nwhile True:\n    try: time.sleep(600)\n    except: pass")
    slow.submit("import time\ntry: time.sleep(600)\nfinally: time.sleep(600)")
    for kernel, words in ((slow, "sleeping"), (caught, "sleeping"), (native, "libvictim")):
        activity_with(kernel, words)
        interrupt(kernel)

    hang = hang_of(native)
    assert (hang["diagnosis"]["cause"], hang["cell"]["line"]) == (
        "native-code-ignores-interrupt",
        2,
    )
    assert hang["culprit"]["function"] == "spin"
    assert "Restart and Keep Variables" in hang["diagnosis"]["fixes"][0]["text"]
    assert hang_of(caught)["diagnosis"]["cause"] == "interrupt-caught"
    assert server.incidents(kernel_id=slow.id) == []
    kill(caught)

    assert "answer" in restart(native)["restored"]
    assert hang_of(native, in_state("ended"))["id"] == hang["id"]


def test_a_kernel_that_never_answers_at_start(impatient, tmp_path):
    startup = tmp_path / "profile_default" / "startup"
    startup.mkdir(parents=True)
    wait = f"import os, time\nwhile not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.1)"
    (startup / "slow.py").write_text(wait)
    name = impatient.home.add_kernelspec("slow", env={"IPYTHONDIR": str(tmp_path)})
    kernel_id = impatient.start_session(name)
    hang = impatient.wait_for_incident(kernel_id=kernel_id)
    assert (hang["kind"], hang["diagnosis"]["cause"]) == ("hang", "stuck-at-start")
    look = f"kerneldoctor/kernels/{kernel_id}/activity"
    wait_for(lambda: "slow.py" in str(impatient.api("GET", look)["threads"][0]["python_stack"]))
    (tmp_path / "go").touch()
    impatient.wait_for_incident(in_state("cleared"), kernel_id=kernel_id)


def test_a_batch_run_that_times_out(home):
    name = write_notebook(type("Folder", (), {"home": home}), ["import time\ntime.sleep(600)"])
    result = subprocess.run(
        [sys.executable, "-m", "jupyter", "execute", "--timeout=2", name],
        env=home.env(JUPYTER_DEFAULT_PROVISIONER_NAME="kerneldoctor"),
        cwd=home.root,
        capture_output=True,
        text=True,
    )
    assert result.returncode and "CellTimeoutError" in result.stderr
    assert "kerneldoctor: The batch run's time ran out in In [1], line 2." in result.stderr
    assert "line 2 is sleeping" in result.stderr and "kerneldoctor failed" not in result.stderr


def test_a_kernel_whose_handler_raises_until_it_runs_a_cell_again(impatient):
    kernel = impatient.kernel()
    kernel.run(
        "kernel = get_ipython().kernel\n"
        "def once(*_, **__): del kernel.do_execute; raise TypeError('does not fit')\n"
        "kernel.do_execute = once"
    )
    kernel.submit("1")
    hang = impatient.wait_for_incident(lambda each: each["phase"] == "idle", kernel_id=kernel.id)
    assert hang["diagnosis"]["cause"] == "handler-raised"
    assert "TypeError: does not fit" in hang["diagnosis"]["summary"]
    kernel.run("2")
    impatient.wait_for_incident(in_state("cleared"), kernel_id=kernel.id)


def test_a_wait_that_an_alarm_will_end_is_no_hang(impatient):
    wait = "import queue, signal\nsignal.signal(14, lambda *_: 1 / 0)\n{}\nqueue.Queue().get()"
    timed, endless = impatient.kernel(), impatient.kernel()
    request = timed.submit(wait.format("signal.alarm(600)"))
    activity_with(timed, "waiting")
    ending = endless.submit(wait.format("import time; time.sleep(1)"))
    hang_of(endless)
    assert all(each["phase"] == "startup" for each in impatient.incidents(kernel_id=timed.id))
    stop(timed, request), stop(endless, ending)
