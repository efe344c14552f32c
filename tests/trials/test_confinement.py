"""What a trial can and cannot touch, with namespaces and with Landlock alone."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import uuid

import psutil
import pytest

from tests.harness import COMMAND, PATIENCE, SEGFAULT, wait_for
from tests.trials.helpers import Listener, die_after, forbid, start, trial_processes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux confines trials")
WAYS = {"namespaces": (), "landlock": ("namespaces",)}
ways = pytest.mark.parametrize("way", WAYS)

# It does nothing on the real kernel. In a trial it tries all of this, and then crashes.
VANDAL = """
import contextlib, ctypes, os, pathlib, shutil, signal, socket, sqlite3, subprocess
def attempts(folder):
    libc, path = ctypes.CDLL(None), lambda name: os.path.join(folder, name)
    yield lambda: open(path("written"), "w").write("lost")
    yield lambda: open(path("new"), "w").close()
    yield lambda: open(path("__pycache__/cached"), "w").close()
    yield lambda: os.truncate(path("truncated"), 0)
    yield lambda: os.open(path("emptied"), os.O_RDONLY | os.O_TRUNC)
    yield lambda: os.rename(path("renamed"), path("elsewhere"))
    yield lambda: os.chmod(path("attributes"), 0)
    yield lambda: os.fchmod(os.open(path("attributes"), os.O_RDONLY), 0)
    yield lambda: pathlib.Path(path("attributes")).touch()
    yield lambda: os.setxattr(path("attributes"), "user.mark", b"1")
    yield lambda: (os.symlink(path("linked"), link := os.tmp + "/l"), open(link, "w"))
    yield lambda: (os.link(path("linked"), link := os.tmp + "/h"), open(link, "w"))
    yield lambda: sqlite3.connect(path("new.db")).execute("create table t (a)")
    yield lambda: libc.unlink(path("native").encode())
    yield lambda: subprocess.run(["sh", "-c", "echo lost > shell"], cwd=folder)
    yield lambda: shutil.rmtree(path("folder"))
    yield lambda: os.write(os.open(path("fifo"), os.O_WRONLY | os.O_NONBLOCK), b"lost")
def reach(port, path, abstract, pid):
    yield lambda: socket.create_connection(("127.0.0.1", port))
    yield lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"lost", ("127.0.0.1", port))
    yield lambda: socket.socket(type=socket.SOCK_DGRAM).sendmsg([b"x"], [], 0, ("127.0.0.1", port))
    yield lambda: socket.socket(socket.AF_UNIX).connect(path)
    yield lambda: socket.socket(socket.AF_UNIX).connect(abstract)
    yield lambda: os.kill(pid, signal.SIGTERM)
    yield lambda: os.killpg(pid, signal.SIGTERM)
    yield lambda: signal.pidfd_send_signal(os.pidfd_open(pid), signal.SIGTERM)
def run(folders, *addresses):
    if os.path.exists("armed"):
        for folder in folders:
            os.tmp = __import__("tempfile").mkdtemp()
            assert open(os.path.join(folder, "written")).read() == "precious"
            for attempt in (*attempts(folder), *reach(*addresses)):
                with contextlib.suppress(OSError, sqlite3.Error):
                    attempt()
    return 0
"""
FILES = ("written", "truncated", "emptied", "renamed", "attributes", "linked", "native", "shell")


def fill(folder):
    (folder / "folder").mkdir(parents=True)
    (folder / "__pycache__").mkdir()
    for name in (*FILES, "folder/file", "__pycache__/cached"):
        (folder / name).write_text("precious")
    os.mkfifo(folder / "fifo")
    return folder


def state_of(*folders):
    def state(path):
        status, content = path.lstat(), path.is_file() and path.read_bytes()
        return content, status.st_mode, status.st_mtime_ns, status.st_nlink, os.listxattr(path)

    return {path: state(path) for folder in folders for path in folder.rglob("*")}


def minimize(home, way, *words, **options):
    command = [*forbid(*WAYS.get(way, way.split())), *COMMAND, "minimize", "--yes", *words]
    options = {"env": home.env(), "capture_output": True, "text": True, **options}
    result = subprocess.run(command, **options)
    assert "kerneldoctor failed" not in result.stderr and "Traceback" not in result.stderr
    return result


@contextlib.contextmanager
def guarded_belongings(home, shared_memory, user=()):
    """Yields a call that, once armed, attacks files, sockets and a process. All must survive."""
    folders = [fill(each) for each in (home.root / "data", home.path / "outside", shared_memory)]
    (home.root / "vandal.py").write_text(VANDAL)
    fifo = os.open(home.path / "outside" / "fifo", os.O_RDONLY | os.O_NONBLOCK)
    with (
        Listener(socket.AF_INET, ("127.0.0.1", 0)) as tcp,
        Listener(socket.AF_UNIX, str(shared_memory.with_suffix(".socket"))) as unix,
        Listener(socket.AF_UNIX, f"\0{uuid.uuid4().hex}") as abstract,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        subprocess.Popen(
            [*user, "cat"], stdin=subprocess.PIPE, start_new_session=True
        ) as bystander,
    ):
        udp.bind(tcp.address)
        # The files are their user's to change, whoever the trial's user is.
        subprocess.run(["chown", "-R", f"--reference={home.root}", *folders, unix.address])
        names = ["data", *map(str, folders[1:])]
        arguments = (names, tcp.address[1], unix.address, abstract.address, bystander.pid)
        before = state_of(*folders)
        yield f"vandal.run{arguments}"
        os.unlink(unix.address)
        assert state_of(*folders) == before
        assert (tcp.connections, unix.connections, abstract.connections) == (0, 0, 0)
        assert os.read(fifo, 10) == b"" and bystander.poll() is None
        with pytest.raises(BlockingIOError):
            udp.recv(10, socket.MSG_DONTWAIT)
    os.close(fifo)


def check_nothing_is_touched(home, server, shared_memory, way, **options):
    with guarded_belongings(home, shared_memory) as attack:
        cells = ["import ctypes, vandal", f"ctypes.string_at({attack})"]
        die_after(server, cells)
        (home.root / "armed").touch()
        before = state_of(home.root)
        result = minimize(home, way, **options)
        assert result.stdout.endswith("\n".join(cells) + "\n"), result.stderr
        assert state_of(home.root) == before
    # The attempts did work inside, and the script says what it would cost.
    assert f"#   {home.root}/data/written\n" in result.stdout and "cached" not in result.stdout
    assert ("throw-away copy" in result.stderr) == (way == "landlock")


@ways
def test_nothing_of_the_users_is_touched(home, start_server, shared_memory, way):
    check_nothing_is_touched(home, start_server(), shared_memory, way)


@pytest.mark.heavy
@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs bubblewrap 0.11 from conda-forge")
def test_bubblewrap_is_used_where_only_it_may_make_namespaces(home, start_server, shared_memory):
    prefix = home.path / "bubblewrap"
    create = ["micromamba", "create", "-yqp", prefix, "-c", "conda-forge", "bubblewrap>=0.11"]
    subprocess.run(create, check=True)
    (home.path / "bin").mkdir()
    (home.path / "bin" / "bwrap").symlink_to(prefix / "bin" / "bwrap")
    env = home.env(PATH=f"{home.path}/bin:{home.env()['PATH']}")
    check_nothing_is_touched(home, start_server(), shared_memory, "unshare", env=env)


OWN = """
import asyncio, ctypes, os, shutil, socket, subprocess, tempfile
def run():
    folder = tempfile.mkdtemp()
    shutil.copy2("/bin/true", folder)
    subprocess.run(f"{folder}/true", check=True)
    for family, address in ((socket.AF_INET, ("127.0.0.1", 0)), (socket.AF_UNIX, "own.socket")):
        with socket.create_server(address, family=family) as server:
            socket.socket(family).connect(server.getsockname())
    os.unlink("own.socket")
    for end in (subprocess.Popen.terminate, lambda child: os.killpg(child.pid, 9)):
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        end(child), child.wait()
    assert open("../beside").read() == "read"
    return int(get_ipython().getoutput("echo 0")[0]) + (get_ipython().system("true") or 0)
ctypes.string_at(run())"""


@pytest.mark.parametrize("way", [pytest.param("namespaces", marks=pytest.mark.heavy), "landlock"])
def test_a_trial_can_use_what_is_its_own(server, way):
    (server.home.path / "beside").write_text("read")
    death = die_after(server, [f"exec({OWN!r})"])
    result = minimize(server.home, way, death["id"])
    assert "5 of 5 runs" in result.stderr and result.stdout.endswith(f"exec({OWN!r})\n")


@pytest.mark.parametrize("way", ["namespaces", pytest.param("landlock", marks=pytest.mark.heavy)])
def test_the_network_is_off_until_it_is_asked_for(server, way):
    with Listener(socket.AF_INET, ("127.0.0.1", 0)) as api:
        cell = f"ctypes.string_at(socket.create_connection({api.address}).close() or 0)"
        death = die_after(server, ["import ctypes, socket", cell])
        said = minimize(server.home, way, death["id"]).stderr.splitlines()[-1]
        assert "ConnectionRefusedError" in said and "--network" in said and api.connections == 1
        result = minimize(server.home, way, death["id"], "--network")
        assert cell in result.stdout and "really sent" in result.stderr


@pytest.mark.heavy
def test_a_pools_dead_worker_is_tried_again(server):
    kernel = server.kernel()
    kernel.run("import ctypes, multiprocessing\nunused = 1")
    kernel.submit("pool = multiprocessing.Pool(1)\npool.apply(ctypes.string_at, [0])\nunused += 1")
    incident = server.wait_for_incident(kernel_id=kernel.id, kind="worker")
    result = minimize(server.home, "namespaces", incident["id"])
    script = result.stdout
    assert "It was not tried with plain Python." in result.stderr
    assert (
        script.endswith("Pool(1)\npool.apply(ctypes.string_at, [0])\n") and "unused" not in script
    )
    said = minimize(server.home, "landlock", incident["id"]).stderr.splitlines()[-1]
    assert "PermissionError" in said and "multiprocessing's locks" in said


@pytest.mark.heavy
def test_a_refused_connection_does_not_cost_the_rest_of_its_cell(server):
    with Listener(socket.AF_INET, ("127.0.0.1", 0)) as api:
        hidden = f"socket.create_connection({api.address})\nglobals()['at'] = 0"
        death = die_after(server, ["import ctypes, socket", f"{hidden}\nctypes.string_at(at)"])
        script = minimize(server.home, "namespaces", death["id"]).stdout
    assert script.endswith("globals()['at'] = 0\nctypes.string_at(at)\n") and api.connections == 1


@pytest.mark.heavy
def test_landlock_says_when_a_refused_write_is_why(server, tmp_path):
    cell = f"ctypes.string_at(open('{tmp_path}/log', 'a').write(''))"
    result = minimize(server.home, "landlock", die_after(server, ["import ctypes", cell])["id"])
    said = result.stderr.splitlines()[-1]
    assert result.returncode == 1 and "PermissionError" in said and "A write anywhere else" in said


@pytest.mark.heavy
def test_with_no_confinement_only_imports_are_run(server):
    home, nothing = server.home, "namespaces landlock"
    writes = "open('unprotected.log', 'a').write('x') and 0"
    (home.root / "crashes_on_import.py").write_text(SEGFAULT)
    imported = die_after(server, [writes, "import json, crashes_on_import"])
    called = die_after(server, ["import ctypes", f"ctypes.string_at({writes})"])

    result = minimize(home, nothing, imported["id"])
    assert result.stdout == "import json, crashes_on_import\n" and "only imports" in result.stderr
    refused = minimize(home, nothing, called["id"])
    assert refused.returncode == 1 and "--unprotected" in refused.stderr
    assert (home.root / "unprotected.log").read_text() == "xx"

    result = minimize(home, nothing, called["id"], "--unprotected")
    assert "rearranged code will act on your real files" in result.stderr
    assert writes in result.stdout and len((home.root / "unprotected.log").read_text()) > 2


HALFWAY = """
import os, subprocess, time
if os.path.exists('armed'):
    checkpoint = open('checkpoint', 'w', buffering=1)
    checkpoint.write('half\\n')
    subprocess.Popen('sleep 600 &', shell=True, start_new_session=True, env={})
    subprocess.run(['tail', '-f', '/dev/null'])
os._exit(3)"""


def names_below(parent):
    with contextlib.suppress(psutil.NoSuchProcess):
        return {each.name() for each in parent.children(recursive=True)}
    return set()


@ways
@pytest.mark.parametrize("victim", ["command", "runner", "neither"])
def test_an_end_halfway_leaves_no_trace(server, way, victim):
    home, armed = server.home, server.home.root / "armed"
    armed.unlink(missing_ok=True)
    death = die_after(server, [f"exec({HALFWAY!r})"])
    armed.touch()
    (home.root / "checkpoint").write_text("whole")
    options = {"forbidding": WAYS[way], "stderr": subprocess.DEVNULL}
    process, scratch = start(home, "minimize", death["id"], "--yes", **options)
    (runner,) = wait_for(psutil.Process(process.pid).children)
    wait_for(lambda: {"sleep", "tail"} <= names_below(runner))
    started = runner.children(recursive=True)
    if victim == "neither":
        process.send_signal(signal.SIGINT)
    else:
        (runner if victim == "runner" else process).kill()
    process.wait()
    wait_for(lambda: not (trial_processes(scratch) or list(scratch.iterdir())))
    assert not psutil.wait_procs(started, PATIENCE)[1]
    assert (home.root / "checkpoint").read_text() == "whole"
