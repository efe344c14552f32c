"""Workers and commands that die under a living kernel."""

import os
import shutil
import signal

import pytest

from jupyter_kerneldoctor.system.memory.usage import size_alone
from tests.harness import wait_for
from tests.monitor.living_helpers import WORK, activity, activity_with, functions, incident_of, stop

POOL = "import multiprocessing as mp\nwith mp.get_context({!r}).Pool(2) as pool:\n    pool.map({})"
CRASH = "import ctypes; ctypes.string_at(0)"


def test_a_pool_will_wait_for_ever(server, kernel):
    kernel.run(WORK)
    incident, request = incident_of(kernel, POOL.format("fork", "work, range(8)"), "worker")
    diagnosis = incident["diagnosis"]
    assert (incident["exit"]["signal"], diagnosis["cause"]) == ("SIGSEGV", "segfault")
    assert diagnosis["summary"].startswith(
        "The cell will wait for ever. A worker crashed in In [2]"
    )
    assert (incident["cell"]["execution_count"], incident["cell"]["line"]) == (2, 3)
    assert incident["python_stack"][1] == {"file": "<cell 1>", "line": 4, "function": "work"}
    assert "<module>" not in functions(incident["python_stack"])
    assert "work (In [1], line 4)" in diagnosis["explanation"]
    assert diagnosis["fixes"][0]["text"].startswith("Interrupt")
    assert incident["worker"]["command"].startswith("ForkPoolWorker")
    assert incident["worker"]["pid"] != incident["kernel"]["pid"]
    assert incident["rescue"] is None

    assert stop(kernel, request).errors == ["KeyboardInterrupt: "]
    assert "work at <cell 1>:4" in server.home.cli("show", incident["id"]).stdout
    assert len(server.incidents(kernel_id=kernel.id)) == 1


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_worker_that_is_no_fork(server, kernel, method):
    (server.home.root / "tasks.py").write_text(WORK)
    kernel.run("from tasks import work")
    incident, request = incident_of(kernel, POOL.format(method, "work, range(8)"), "worker")
    assert (incident["exit"]["signal"], functions(incident["python_stack"])[1]) == (
        "SIGSEGV",
        "work",
    )
    assert "tasks.py, line 4 (from In [2], line 3)" in incident["diagnosis"]["summary"]
    stop(kernel, request)

    kernel.run("def own(i): return i")
    incident, request = incident_of(kernel, POOL.format(method, "own, [1]"), "worker")
    assert incident["diagnosis"]["cause"] == "worker-cannot-find-function"
    stop(kernel, request)


def test_an_executor_raises_so_the_cell_is_not_said_to_wait(kernel, load_victim):
    kernel.run(f"{load_victim}\ndef work(): victim.say_and_abort(b'OMP: Error #15: Initializing')")
    source = "import concurrent.futures as f\nf.ProcessPoolExecutor(2).submit(work).result()"
    incident, request = incident_of(kernel, source, "worker")
    assert "BrokenProcessPool" in kernel.collect(request).errors[0]
    assert (incident["diagnosis"]["category"], incident["count"]) == ("runtime-conflict", 1)
    assert incident["cell"]["execution_count"] == 2
    assert "stopped a worker" in incident["diagnosis"]["summary"]
    assert "for ever" not in str(incident["diagnosis"])


def test_many_workers_that_die_alike_are_one_incident(server, kernel):
    kernel.run(WORK)
    source = POOL.format("fork", "work, [3] * 12, chunksize=1")
    _, request = incident_of(kernel, source, "worker", lambda each: each["count"] == 12)
    stop(kernel, request)
    assert len(server.incidents(kernel_id=kernel.id)) == 1


def test_a_worker_that_is_killed_or_exits(kernel):
    kernel.run(
        "import os, time\ndef work(i): open('busy', 'w').write(str(os.getpid())); time.sleep(600)"
    )
    busy = kernel.server.home.root / "busy"
    request = kernel.submit(POOL.format("fork", "work, [1]"))
    os.kill(int(wait_for(lambda: busy.exists() and busy.read_text())), signal.SIGKILL)
    incident = kernel.server.wait_for_incident(kernel_id=kernel.id)
    assert (incident["kind"], incident["diagnosis"]["category"]) == ("worker", "killed")
    assert incident["worker"]["pid"] == int(busy.read_text())
    stop(kernel, request)


def test_a_pools_worker_may_not_exit(kernel):
    kernel.run("import os")
    incident, request = incident_of(kernel, POOL.format("fork", "os._exit, [7]"), "worker")
    assert (incident["exit"]["code"], incident["diagnosis"]["cause"]) == (7, "exit-call")
    stop(kernel, request)


def test_commands_however_they_are_run(server, kernel):
    (server.home.root / "train.py").write_text(f"import os\nos.write(2, b'epoch 1\\n')\n{CRASH}")
    kernel.run(
        "import asyncio, os, subprocess, sys; python = sys.executable; os.environ['SHELL'] = 'bash'"
    )
    for source, confidence, has_words in [
        ("!{python} train.py --rate 3", "confirmed", True),
        ("!{python} train.py; echo done", "confirmed", True),
        ("lines = !{python} train.py", None, False),
        ("subprocess.run([python, 'train.py'])", "confirmed", True),
        ("subprocess.run([python, 'train.py'], capture_output=True)", "confirmed", True),
        ("never_waited_for = subprocess.Popen([python, 'train.py'])", "confirmed", False),
        ("subprocess.run(f'{python} train.py; exit $?', shell=True, stderr=-3)", "likely", False),
        ("os.system(f'{python} train.py')", None, True),
        ("await (await asyncio.create_subprocess_exec(python, 'train.py')).wait()", None, True),
    ]:
        incident, request = incident_of(kernel, source, "worker")
        assert kernel.collect(request).status == "ok"
        assert (incident["exit"]["signal"], incident["count"]) == ("SIGSEGV", 1), source
        assert confidence in (None, incident["diagnosis"]["confidence"]), source
        if not source.startswith("never"):
            assert "train.py (from In [" in incident["diagnosis"]["summary"], source
            assert "train.py" in incident["worker"]["command"], source
            assert "-X faulthandler" in str(incident["diagnosis"]["fixes"])
        assert "epoch 1" in incident["output"]["stderr"] or not has_words, source

    incident, _ = incident_of(kernel, "!{python} -X faulthandler train.py", "worker")
    assert "train.py, line 3" in incident["diagnosis"]["summary"]
    assert len(server.incidents(kernel_id=kernel.id)) == 10


@pytest.mark.skipif(not shutil.which("dash"), reason="needs dash")
def test_commands_under_dash(server, kernel):
    """IPython's shell on Debian, where SHELL is not set."""
    (server.home.root / "train.py").write_text(CRASH)
    (server.home.root / "old.txt").write_text("Segmentation fault\n")
    kernel.run("import os, sys; os.environ['SHELL'] = 'dash'\n!cat old.txt | tail\n!echo Killed")
    for source in ("!{sys.executable} train.py", "!{sys.executable} train.py; echo done"):
        incident, _ = incident_of(kernel, source, "worker")
        assert incident["exit"]["signal"] == "SIGSEGV", source
        assert "train.py (from In [" in incident["diagnosis"]["summary"], source
    assert len(server.incidents(kernel_id=kernel.id)) == 2


def test_an_interrupted_worker_whose_status_is_collected_by_a_later_cell(server, kernel):
    request = kernel.submit(
        "import multiprocessing as mp, subprocess, time\n"
        "child = mp.get_context('fork').Process(None, time.sleep, 'ForkPoolWorker-1', [600])\n"
        "child.start(); time.sleep(600)"
    )
    wait_for(lambda: [each["state"] for each in activity(kernel)["workers"]] == ["sleep"])
    stop(kernel, request)
    abort = "child.join(); subprocess.run(['sh', '-c', 'kill -ABRT $$']); time.sleep(600)"
    last, request = incident_of(kernel, abort, "worker", lambda each: each["exit"]["signal"])
    assert [each["id"] for each in server.incidents(kernel_id=kernel.id)] == [last["id"]]
    stop(kernel, request)


def test_a_workers_own_worker(kernel):
    source = f"""\
import multiprocessing, os
def inner(): {CRASH}
def outer():
    if os.fork() == 0: inner()
    os.wait()
child = multiprocessing.get_context("fork").Process(target=outer); child.start(); child.join()"""
    incident, _ = incident_of(kernel, source, "worker")
    assert functions(incident["python_stack"])[1:3] == ["inner", "outer"]


ORDINARY_ENDS = """\
import concurrent.futures, multiprocessing, os, signal, subprocess, sys, time
!yes | head -1; false
!echo "bash: line 1: 2 Segmentation fault (an old log)"
!timeout -s KILL 0.1 sleep 60
!timeout -s KILL 0.1 sleep 60; true
subprocess.run("yes | head -1; exit 1", shell=True)
subprocess.run([sys.executable, "-c", "raise SystemExit(139)"])
try: subprocess.run(["sleep", "60"], timeout=0.05)
except subprocess.TimeoutExpired: pass
child = subprocess.Popen(["sleep", "60"], start_new_session=True)
os.killpg(child.pid, signal.SIGKILL); child.wait()
unreaped = subprocess.Popen(["sleep", "60"]); unreaped.kill()
for method in ("fork", "spawn", "forkserver"):
    context = multiprocessing.get_context(method)
    with context.Pool(2, maxtasksperchild=1) as pool:
        pool.map(abs, range(4)); pool.apply_async(time.sleep, [60])
    for end in ("kill", "terminate"):
        child = context.Process(target=time.sleep, args=[60]); child.start()
        getattr(child, end)(); child.join()
    child = context.Process(target=sys.exit, args=[1]); child.start(); child.join()
child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[60]); child.start()
os.kill(child.pid, signal.SIGSEGV); child.join()"""


def test_ordinary_ends_are_no_incident(server, kernel):
    kernel.run(ORDINARY_ENDS)
    request = kernel.submit(POOL.format("fork", "time.sleep, [60] * 2, chunksize=1"))
    activity_with(kernel, "which are sleeping")
    stop(kernel, request)
    # Deaths are filed in order, so any false one is there by the time of this.
    last, _ = incident_of(kernel, "subprocess.run(['sh', '-c', 'kill -ABRT $$'])", "worker")
    assert [each["diagnosis"]["summary"] for each in server.incidents(kernel_id=kernel.id)] == [
        last["diagnosis"]["summary"]
    ]


def test_a_memory_warning_names_the_worker_that_grew(start_server):
    server = start_server("--KernelDoctor.store_source=False", env={"MEM_LIMIT": "580M"})
    grow = "import time\nblock = b'x' * (440 << 20)\ntime.sleep(600)"
    (server.home.root / "grow.py").write_text(grow)
    kernel = server.kernel()
    warning, _ = incident_of(kernel, "import sys\n!{sys.executable} grow.py --secret", "warning")
    assert "of it by grow.py" in warning["diagnosis"]["summary"]
    assert "The kernel grew" not in warning["diagnosis"]["explanation"]

    wait_for(lambda: kernel.status()["memory"]["used"] > 460 << 20)
    os.kill(warning["memory"]["worker"]["pid"], signal.SIGKILL)
    death = server.wait_for_incident(kind="worker")
    assert (death["diagnosis"]["cause"], death["diagnosis"]["confidence"]) == ("oom-kill", "likely")
    assert "--secret" not in str(death)

    # With the server, this must stay under 60% of the limit, or its own growth is warned of.
    holder = "import time; block = b'x' * (150 << 20); time.sleep(600)"
    kernel.run(f"import subprocess; idle = subprocess.Popen([sys.executable, '-c', {holder!r}])")
    whole = size_alone(kernel.status()["pid"]) + (150 << 20)
    wait_for(lambda: whole < kernel.status()["memory"]["used"] < 250 << 20)
    own, _ = incident_of(
        kernel, "import time\nblock = b'x' * (290 << 20); time.sleep(600)", "warning"
    )
    assert own["memory"]["worker"] is None


def test_a_data_loaders_worker_is_known_before_its_status_is_asked_for(kernel):
    incident, _ = incident_of(
        kernel,
        "import ctypes, os\nif not os.fork():\n"
        "    ctypes.CDLL(None).prctl(15, b'pt_data_worker')  # as torch names it\n"
        "    ctypes.string_at(0)",
        "worker",
    )
    assert "A worker" in incident["diagnosis"]["summary"]
    assert "num_workers=0" in str(incident["diagnosis"]["fixes"])
