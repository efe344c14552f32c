"""Servers that stop, die or lose their disk, and batch runners that fork, as on stock Jupyter."""

import contextlib
import http.client
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from tests.harness import OWN_FAILURE, PATIENCE, SEGFAULT, TOKEN, wait_for
from tests.probe.test_no_harm import STOCK, has_ended, pid_of

# The stock runs check only the tests themselves, and are slow, so they are left to the heavy suite.
on_both = pytest.mark.parametrize(
    "flags", [pytest.param([STOCK], marks=pytest.mark.heavy), []], ids=["stock", "watched"]
)


@pytest.fixture
def kill_later():
    """psutil checks that the pid is still the same process."""
    processes = []
    yield lambda pid: processes.append(psutil.Process(pid))
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


# It writes more than a pipe holds, and then records the status of that.
JOB = """
while [ ! -e go ]; do sleep 0.05; done
(head -c 200000 /dev/zero && echo "$0 wrote this") >&$1
echo $? > "$0.tmp" && mv "$0.tmp" "$0.status"
"""


@on_both
@pytest.mark.parametrize("ending", ["stopped", "killed"])
def test_a_detached_job_runs_on_after_the_server(home, start_server, kill_later, flags, ending):
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    home.add_kernelspec("uncaptured", [*argv, "--IPKernelApp.capture_fd_output=False"])
    server = start_server(*flags, prefix=["setsid"])
    usual, uncaptured = server.kernel(), server.kernel("uncaptured")
    jobs = {
        "stdout": (usual, "1", "stdout=sys.stdout"),
        "stderr": (usual, "2", "stderr=sys.stderr"),
        "uncaptured-stdout": (uncaptured, "1", ""),
        "uncaptured-stderr": (uncaptured, "2", ""),
    }
    for name, (kernel, descriptor, option) in jobs.items():
        command = ["sh", "-c", JOB, name, descriptor]
        start = f"subprocess.Popen({command}, start_new_session=True, {option})"
        kill_later(int(kernel.run(f"import subprocess, sys; print({start}.pid)").stdout))
    pids = [pid_of(usual), pid_of(uncaptured)]
    for pid in pids:
        kill_later(pid)

    # The whole group, as a shell's job control does.
    os.killpg(server.process.pid, signal.SIGTERM if ending == "stopped" else signal.SIGKILL)
    assert server.process.wait(PATIENCE) == (0 if ending == "stopped" else -signal.SIGKILL)
    wait_for(lambda: all(map(has_ended, pids)), "the kernels to end")
    (home.root / "go").touch()
    files = {name: home.root / f"{name}.status" for name in jobs}
    wait_for(lambda: all(file.exists() for file in files.values()), "the jobs to finish")
    assert {name: int(file.read_text()) for name, file in files.items()} == dict.fromkeys(jobs, 0)
    wait_for(lambda: server.log().count("wrote this") == len(jobs), "their output on the console")


def is_frozen(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] in "Tt"
    except OSError:
        return False


def suspend(server):
    server.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: is_frozen(server.process.pid), "the server to be suspended")


def crash_unnoticed(server, kernel, pid):
    crashing = server.home.root / "crashing"
    kernel.submit(
        "import ctypes, os, time\nprint('waiting', flush=True)\n"
        "while not os.path.exists('go'): time.sleep(0.01)\n"
        "open('crashing', 'w'); ctypes.string_at(0)"
    )
    kernel.receive(lambda message: message["header"]["msg_type"] == "stream")
    live = server.home.data / "kerneldoctor" / "live"
    wait_for(lambda: any("crashing" in file.read_text() for file in live.glob("*.json")))
    suspend(server)
    (server.home.root / "go").touch()
    wait_for(crashing.exists)
    return True


def crash_until_frozen(server, kernel, pid):
    """False if the hold was over too soon to be caught."""
    kernel.submit(SEGFAULT)
    deadline = time.monotonic() + PATIENCE
    while not (is_frozen(pid) or has_ended(pid)):
        assert time.monotonic() < deadline
    suspend(server)
    if is_frozen(pid):
        return True
    server.process.send_signal(signal.SIGCONT)
    kernel.shut_down()
    return False


def crash_until_stored(server, kernel, pid):
    kernel.submit(SEGFAULT)
    wait_for(lambda: list(server.home.data.glob("kerneldoctor/incidents/*.json")), "an incident")
    return True


@pytest.mark.parametrize(
    "crash",
    # An unnoticed kernel may wait out its whole hold.
    [
        pytest.param(crash_unnoticed, marks=pytest.mark.heavy),
        crash_until_frozen,
        crash_until_stored,
    ],
)
def test_a_server_killed_during_a_crash_leaves_no_kernel_and_one_incident(
    home, start_server, kill_later, crash
):
    server = start_server()
    for _ in range(10):
        kernel = server.kernel()
        kill_later(pid := pid_of(kernel))
        if crash(server, kernel, pid):
            break
    else:
        pytest.fail("never saw a frozen kernel")
    server.process.kill()
    server.process.wait()
    wait_for(lambda: has_ended(pid), "the kernel to end")

    server = start_server()
    wait_for(lambda: not list(home.data.glob("kerneldoctor/live/*.json")), "the records to be read")
    server.wait_for_incident(kernel_id=kernel.id)
    assert [incident["complete"] for incident in server.incidents(kernel_id=kernel.id)] == [True]


# While the file `hang` exists, every call on a path in our folder blocks.
HANGING_FOLDER = """
import asyncio, os, sys, time
def block(path):
    if isinstance(path, (str, os.PathLike)) and os.fspath(path).startswith({folder!r}):
        while os.access({hang!r}, os.F_OK):
            time.sleep(0.1)
events = ("open", "os.listdir", "os.mkdir", "os.remove", "os.rename", "os.scandir")
sys.addaudithook(lambda event, arguments: event in events and block(arguments[0]))
def stat(path, *arguments, stat=os.stat, **options):
    block(path)
    return stat(path, *arguments, **options)
os.stat = stat

# Many extensions work in the event loop's default executor, as this one does.
from jupyter_server.services.contents.largefilemanager import AsyncLargeFileManager
class Contents(AsyncLargeFileManager):
    async def save(self, model, path=""):
        await asyncio.to_thread(int)
        return await super().save(model, path)
c.ServerApp.contents_manager_class = Contents
"""


@pytest.fixture
def hang(home):
    file, folder = home.path / "hang", home.data / "kerneldoctor"
    config = HANGING_FOLDER.format(folder=str(folder), hang=str(file))
    (home.config / "jupyter_server_config.py").write_text(config)
    return file


def ask_without_waiting(server, route):
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=PATIENCE)
    connection.request("GET", f"/api/{route}", headers={"Authorization": f"token {TOKEN}"})
    return contextlib.closing(connection)


@on_both
def test_jupyter_works_while_our_data_folder_hangs(start_server, hang, flags):
    hang.touch()
    server = start_server(*flags)
    with contextlib.ExitStack() as stack:
        # More than any shared pool has threads.
        for _ in range(50):
            stack.enter_context(ask_without_waiting(server, "kerneldoctor/incidents"))
        server.api("PUT", "contents/a.txt", json={"type": "file", "format": "text", "content": "a"})
        assert server.api("GET", "contents/a.txt")["content"] == "a"
        kernel = server.kernel()
        first = pid_of(kernel)
        server.api("POST", f"kernels/{kernel.id}/restart")
        kernel.connect()
        assert pid_of(kernel) != first
        kernel.submit(SEGFAULT)
        kernel.receive(lambda message: message["content"].get("execution_state") == "restarting")
        kernel.connect()
        assert kernel.run("print('alive')").stdout == "alive\n"
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0


def test_our_routes_say_that_the_data_folder_hangs_and_a_death_meanwhile_is_kept(
    start_server, hang
):
    server = start_server()
    kernel = server.kernel()
    pid = pid_of(kernel)
    hang.touch()
    try:
        kernel.submit(SEGFAULT)
        wait_for(lambda: has_ended(pid), "the kernel to end")
        with contextlib.ExitStack() as stack:
            waiting = [
                stack.enter_context(ask_without_waiting(server, f"kerneldoctor/{route}"))
                for route in ["incidents", "incidents/some-id", "incidents/some-id/report"] * 5
            ]
            assert kernel.status()["id"] == kernel.id
            for connection in waiting:
                response = connection.getresponse()
                assert response.status == 503
                assert "folder" in json.load(response)["message"]
    finally:
        hang.unlink()
    wait_for(lambda: server.request("GET", "api/kerneldoctor/incidents").ok, "the folder's return")
    assert server.wait_for_incident(kernel_id=kernel.id)["cell"]["line"] == 2


FORKING_RUNNER = """
import asyncio, multiprocessing, nbclient, nbformat
def run(source):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    try:
        asyncio.run(nbclient.NotebookClient(notebook).async_execute())
    except nbclient.exceptions.DeadKernelError:
        print("it died", flush=True)
def in_child():
    run("import os; os.write(1, b'from the child,')")
    run("import ctypes\\nctypes.string_at(0)")
run("import os; os.write(1, b'from the parent,')")
child = multiprocessing.get_context("fork").Process(target=in_child)
child.start()
child.join()
raise SystemExit(child.exitcode)
"""


@pytest.mark.parametrize(
    "provisioner", [pytest.param("local-provisioner", marks=pytest.mark.heavy), "kerneldoctor"]
)
@pytest.mark.heavy
def test_a_forked_batch_runner_keeps_its_output_and_verdicts(home, provisioner):
    result = subprocess.run(
        [sys.executable, "-c", FORKING_RUNNER],
        env=home.env(JUPYTER_DEFAULT_PROVISIONER_NAME=provisioner),
        cwd=home.root,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert OWN_FAILURE not in result.stderr
    assert (result.returncode, result.stdout) == (0, "from the parent,from the child,it died\n")
    if provisioner == "kerneldoctor":
        assert result.stderr.count("jupyter kerneldoctor show") == 1
        assert json.loads(home.cli("show", "--json").stdout)["cell"]["line"] == 2
        assert list(home.data.glob("kerneldoctor/live/*")) == []
