"""When we fail, or what we depend on does, cells still finish and output still flows."""

import os
import re
import resource
import signal
import subprocess
import sys

import psutil
import pytest

from tests.harness import OWN_FAILURE, SEGFAULT, wait_for
from tests.monitor.living_helpers import activity, interrupt


def assert_works(kernel, size=300_000):
    """More native output than any pipe holds."""
    code = f"import os; os.write(2, b'x' * {size}); print('done')"
    result = kernel.run(code, until=lambda result: len(result.stderr) >= size)
    assert (result.stdout, result.stderr) == ("done\n", "x" * size)


def sabotage(home, code):
    (home.config / "jupyter_server_config.py").write_text(
        f"def broken(*arguments): raise RuntimeError('sabotage')\n{code}"
    )


def test_nothing_overtakes_the_news_that_a_cell_has_started(home, start_server):
    """That news gathers before it is read: here, for longer than the test lasts."""
    sabotage(
        home, "from jupyter_kerneldoctor.monitor.sources import probe; probe._GATHER_SECONDS = 3600"
    )
    server = start_server()
    kernel = server.kernel()
    kernel.run("import multiprocessing, os, time")
    kernel.submit(
        "multiprocessing.get_context('fork').Process(target=os.abort).start()\n"
        "while not os.path.exists('enough'): time.sleep(0.01)"
    )
    assert server.wait_for_incident(kind="worker")["cell"]["execution_count"] == 2
    (home.root / "enough").touch()
    kernel.submit("print('running', flush=True)\nwhile True: time.sleep(0.01)")
    kernel.receive(lambda message: message["content"].get("text", "").startswith("running"))
    assert activity(kernel)["cell"]["execution_count"] == 3
    interrupt(kernel)


def test_a_data_folder_that_cannot_be_written(home, start_server):
    (home.data / "kerneldoctor").write_text("in the way, even for root")
    server = start_server()
    kernel = server.kernel()
    assert_works(kernel)
    incident = kernel.die(SEGFAULT)
    assert server.api("PATCH", f"kerneldoctor/incidents/{incident['id']}", json={"seen": True})[
        "seen"
    ]
    assert server.log().count("incidents stay in memory") == 1


def test_a_full_disk_keeps_incidents_in_memory_until_there_is_room(home, start_server):
    server = start_server(log="pipe")  # The limit below would stop a log file too.
    first, second = server.kernel(), server.kernel()
    limit = psutil.Process(server.process.pid).rlimit
    limit(resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
    assert_works(first)
    assert first.die(SEGFAULT)["cell"]["line"] == 2
    assert list(home.data.glob("kerneldoctor/incidents/*.json")) == []
    limit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    second.die(SEGFAULT)
    assert len(os.listdir(home.data / "kerneldoctor" / "incidents")) == 2


def test_a_probe_that_cannot_connect(server):
    argv = ["env", "KERNELDOCTOR_PROBE=/nowhere", sys.executable, "-m", "ipykernel_launcher"]
    kernel = server.kernel(server.home.add_kernelspec("deaf", [*argv, "-f", "{connection_file}"]))
    assert_works(kernel)
    assert kernel.status()["watch"] == "basic" and "probe" in kernel.status()["watch_reason"]
    assert kernel.die(SEGFAULT)["diagnosis"]["category"] == "memory-fault"


def test_a_temporary_folder_too_long_for_a_socket(home, start_server):
    folder = home.path / ("long" * 40)
    folder.mkdir()
    kernel = start_server(env={"TMPDIR": str(folder)}).kernel()
    assert_works(kernel)
    assert kernel.die(SEGFAULT)["cell"]["line"] == 2


@pytest.mark.parametrize(
    "victim",
    [
        "monitor.state.output:Tail.add",
        "monitor.sources.pipes:PipeReader._relay",
        "system.memory.usage:measure",
        "monitor.sources.probe_messages:ProbeMessages._event",
        "monitor.sources.probe:ProbeSource._read_events",
        "monitor.sources.probe:ProbeSource._read_hello",
        "monitor.local_sources:LocalSources.prepare",
        "monitor.state.kernel_state:KernelState.apply",
        "monitor.filing.flight_recorder:flight_record",
    ],
)
def test_an_exception_of_ours_is_logged_once(home, start_server, victim):
    module, name = victim.split(":")
    sabotage(home, f"import jupyter_kerneldoctor.{module} as module\nmodule.{name} = broken")
    server = start_server()
    server.failure_expected = True
    for kernel in (server.kernel(), server.kernel()):
        assert_works(kernel)
        assert_works(kernel)
    wait_for(lambda: OWN_FAILURE in server.log())
    failures = re.findall(f"{OWN_FAILURE} while .*", server.log())
    assert len(failures) == len(set(failures)) and "sabotage" not in server.log()


FAIL_ON_THE_LOOP = """
from jupyter_kerneldoctor.monitor.concurrency.loop import MonitorLoop
from jupyter_kerneldoctor.monitor.sources.probe_messages import attached
loop = MonitorLoop()
for _ in range(2):
    loop.post(int, "hunter" + "2")
    loop.post(attached, {})
    loop.post({}.pop, "hunter" + "2")
def fail(number): raise type(f"Error{number}", (Exception,), {})
for number in range(200):
    loop.post(fail, number)
loop.post(loop.stop)
loop.run()"""


def test_each_distinct_failure_is_logged_without_its_message_up_to_a_bound():
    command = [sys.executable, "-c", FAIL_ON_THE_LOOP]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    failures = re.findall(rf"{OWN_FAILURE} while following a kernel;.*\. (\w+) at (\S+):", log)
    assert failures[:4] == [
        ("ValueError", "monitor/concurrency/loop.py"),
        ("KeyError", "monitor/sources/probe_messages.py"),
        ("KeyError", "monitor/concurrency/loop.py"),
        ("Error0", "monitor/concurrency/loop.py"),
    ]
    assert len(failures) == 100 and log.endswith("logs no more.\n") and "hunter2" not in log


def test_a_failure_of_the_probe_is_logged_without_the_users_text(start_server):
    server = start_server()
    server.failure_expected = True
    kernel = server.kernel()
    kernel.run(
        "import os, shlex, subprocess\n"
        "def hunter2(word): raise ValueError('hunter2')\n"
        "shlex.quote = hunter2\n"
        "subprocess.run(['sh', '-c', 'kill -SEGV $$'])"
    )
    wait_for(lambda: "ValueError at probe/children.py" in server.log())
    assert "hunter2" not in server.log()


def test_a_failure_to_diagnose_still_lets_a_held_kernel_die(home, start_server):
    sabotage(
        home,
        "from jupyter_kerneldoctor.monitor.sources import held_crash\n"
        "held_crash.inspect_maps = broken",
    )
    server = start_server()
    server.failure_expected = True
    kernel = server.kernel()
    incident = kernel.die(SEGFAULT)
    wait_for(lambda: not psutil.pid_exists(incident["kernel"]["pid"]))
    assert OWN_FAILURE in server.log()


def test_a_blocked_console(start_server):
    unread, console = os.pipe()
    server = start_server("--ZMQChannelsWebsocketConnection.limit_rate=False", stdout=console)
    kernel = server.kernel()
    size = 3_000_000
    code = f"import os; os.write(1, b'x' * {size})"
    assert len(kernel.run(code, until=lambda result: len(result.stdout) >= size).stdout) == size
    assert kernel.die(SEGFAULT)["cell"]["line"] == 2
    server.stop()
    os.close(unread), os.close(console)


def test_a_kernel_that_outlives_a_killed_server_finishes_its_cell(home, start_server):
    # Behind a wrapper, ipykernel does not notice that the server has gone.
    wrapper = f'"{sys.executable}" -m ipykernel_launcher -f "$0"; true'
    server = start_server()
    kernel = server.kernel(home.add_kernelspec("sh", ["sh", "-c", wrapper, "{connection_file}"]))
    pid, go = kernel.status()["pid"], home.path / "go"
    kernel.submit(
        f"import os, time\nwhile not os.path.exists('{go}'): time.sleep(0.01)\n"
        "os.write(2, b'x' * 500_000 + b'finished')"
    )
    try:
        wait_for(lambda: kernel.status()["state"] == "busy")
        server.process.kill()
        server.process.wait()
        go.touch()
        wait_for(lambda: "x" * 500_000 + "finished" in server.log())
    finally:
        os.kill(pid, signal.SIGKILL)


def test_a_child_that_outlives_its_kernel(server, kernel):
    # In a session of its own, because Jupyter kills the dead kernel's group at the restart.
    start = "import subprocess as s; print(s.Popen(['sleep', '600'], start_new_session=True).pid)"
    child = psutil.Process(int(kernel.run(start).stdout))
    try:
        incident = kernel.die("import os; os.write(2, b'last words'); os._exit(1)")
        assert incident["output"]["stderr"].endswith("last words")
        kernel.await_next_life(incident)
        assert_works(kernel)
        assert child.status() == psutil.STATUS_SLEEPING
    finally:
        child.kill()


def test_a_bad_setting_is_named_and_the_others_still_apply(start_server):
    server = start_server("--KernelDoctor.hold_seconds=99", "--KernelDoctor.store_source=False")
    incident = server.kernel().die(f"{SEGFAULT}  # top secret")
    assert "ignoring KernelDoctor.hold_seconds" in server.log()
    assert (incident["cell"]["source"], incident["cell"]["line"]) == (None, 2)
    assert incident["history"] == {"cells": [], "dropped": 0, "withheld": True}
    assert (
        server.request("GET", f"api/kerneldoctor/incidents/{incident['id']}/script").status_code
        == 404
    )
    assert not [file for file in server.home.data.rglob("*.json") if "secret" in file.read_text()]
