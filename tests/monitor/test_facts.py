"""What advice is chosen by: the line's arguments, changed packages, and where exit() was called."""

import os
import platform
import shutil
import signal
import subprocess
import sys
import time

import pytest

from jupyter_kerneldoctor.system.linux.hold import Freeze, HeldProcess
from jupyter_kerneldoctor.system.linux.threads import status_of
from tests.harness import loading, wait_for
from tests.system.installs.layouts import pip_install

SPY = """\
import numpy, pandas
def note(): open("ran", "w")
class Meta(type):
    def __getattr__(cls, name): note()
class Spy(numpy.ndarray, metaclass=Meta):
    shape = dtype = nbytes = property(lambda self: note())
class Box:
    lazy = property(lambda self: note())
    def __len__(self): note()
    def __repr__(self): note()
    def __sizeof__(self): note()
box = Box()
box.inner = numpy.zeros((2, 3), "int8")"""


def used(incident):
    return {
        each["name"]: (each["type"], each["shape"], each["dtype"]) for each in incident["arguments"]
    }


@pytest.mark.parametrize("keeps_gil", [False, True])
def test_arguments_are_as_at_the_crash_with_no_values_and_none_of_the_users_code(
    server, kernel, load_victim, keeps_gil
):
    kernel.run(SPY)
    kernel.run(load_victim.replace("CDLL", "PyDLL") if keeps_gil else load_victim)
    kernel.run("password = 'hun' + 'ter2'; unused = [1]")
    incident = kernel.die(
        "def fit(table):\n"
        "    spy = numpy.ones(4).view(Spy)\n"
        "    return victim.write_nowhere(*[\n"
        "        table, spy,\n"
        "        box.inner, box, password][:0])\n"
        "fit(pandas.DataFrame({'dtype': [password] * 5}))"
    )
    assert used(incident) == {
        "victim.write_nowhere": ("_FuncPtr", None, None),
        "table": ("DataFrame", [5, 1], None),
        "spy": ("Spy", [4], "float64"),
        "box.inner": ("ndarray", [2, 3], "int8"),
        "box": ("Box", None, None),
        "password": ("str", [7], None),
    }
    assert incident["exit"]["signal"] == "SIGSEGV" and "hunter2" not in str(incident)
    assert not (server.home.root / "ran").exists()


def test_the_users_threads_stand_still_while_the_arguments_are_read(server, kernel, load_victim):
    ticks = server.home.path / "ticks"
    kernel.run(f"""{load_victim.replace("CDLL", "PyDLL")}
import os, threading, time
file = os.open({str(ticks)!r}, os.O_WRONLY | os.O_CREAT)
crashing = []
def tick():
    while True:
        time.sleep(0.001)
        if crashing: os.write(file, b"x")
threading.Thread(target=tick, daemon=True).start()""")
    # No bytecode, and so no other thread, runs between the two calls.
    kernel.run("import functools, operator")
    steps = "steps = [functools.partial(crashing.append, 1), victim.write_nowhere]"
    incident = kernel.die(f"{steps}\nlist(map(operator.methodcaller('__call__'), steps))")
    assert "steps" in used(incident) and ticks.read_text() == ""


def test_a_kill_has_the_arguments_that_were_seen_as_memory_grew(start_server):
    server = start_server(env={"MEM_LIMIT": str(600 << 20)})
    kernel = server.kernel()
    kernel.run("import numpy, time; block = numpy.ones((1024, 512)); kept = []")
    kernel.submit("while True: kept.append(block + 1 if len(kept) < 110 else 0); time.sleep(0.01)")
    warning = server.wait_for_incident(kind="warning")
    os.kill(warning["kernel"]["pid"], 9)
    assert used(server.wait_for_incident(kind="death"))["kept"][0] == "list"


def test_the_users_own_file_is_named_and_read(server, kernel):
    (server.home.root / "steps.py").write_text(
        "import numpy as np\n"
        "def step(a):\n"
        "    return np.lib.stride_tricks.as_strided(a, (99,), (1 << 40,)).sum()\n"
        "step(np.zeros(4))\n"
    )
    incident = kernel.die("%run steps.py")
    assert "steps.py, line 3 (from In [1], line 1)" in incident["diagnosis"]["summary"]
    assert "strides" in incident["diagnosis"]["fixes"][0]["text"]
    assert used(incident) == {"a": ("ndarray", [4], "float64")}


@pytest.mark.parametrize("status", [0, 3])
def test_a_librarys_exit_has_a_line_and_a_stack(kernel, load_victim, status):
    incident = kernel.die(f"{load_victim}\nx = 1\nvictim.say_and_exit(b'bad mesh', {status})")
    assert (incident["exit"], incident["cell"]["line"]) == ({"code": status, "signal": None}, 3)
    assert incident["diagnosis"]["cause"] == "exit-call"
    assert incident["culprit"]["function"] == "say_and_exit"
    assert "bad mesh" in incident["output"]["stdout"]


def test_only_the_exiting_thread_is_asked_for_its_stack():
    """Another thread's answer would take the place of the line that called exit()."""
    code = "import signal as s; s.pthread_sigmask(s.SIG_BLOCK, [s.SIGURG]); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", code], **pipes) as child:
        child.stdout.readline()
        with Freeze(HeldProcess(child.pid, signal.SIGURG, child.pid, is_exiting=True), 60):
            pass
        status = status_of(child.pid, child.pid)
        child.communicate(b"\n")
    assert status.has("SigPnd", signal.SIGURG) and not status.has("ShdPnd", signal.SIGURG)


def test_an_exit_on_a_thread_with_no_python_keeps_its_status(kernel, load_victim):
    incident = kernel.die(f"{load_victim}\nvictim.exit_on_worker(6)")
    assert (incident["exit"]["code"], incident["cell"]["execution_count"]) == (6, 1)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the machine code is for x86-64")
def test_generated_code_is_put_on_no_library_that_lies_near_it(kernel, load_victim):
    incident = kernel.die(f"{load_victim}\nvictim.crash_in_generated_code()")
    assert incident["native_stack"][0] == {"function": None, "library": None, "package": None}
    assert "???" not in str(incident)


@pytest.mark.parametrize(
    ("command", "cause", "says_restart"),
    [
        ("cp new.so lib.so", "library-overwritten", True),
        ("mv new.so lib.so", "segfault", True),
        ("touch lib.so", "segfault", False),
    ],
)
def test_a_library_that_changed_while_loaded(
    kernel, victim_library, tmp_path, command, cause, says_restart
):
    for name in ("lib.so", "lib.so", "new.so"):  # Written twice before it is loaded, too.
        shutil.copy(victim_library, tmp_path / name)
    kernel.run(loading(tmp_path / "lib.so"))
    kernel.run("crash = victim.write_nowhere")
    subprocess.run(command, shell=True, cwd=tmp_path, check=True)
    diagnosis = kernel.die("crash()")["diagnosis"]
    assert diagnosis["cause"] == cause
    assert ("estart" in diagnosis["fixes"][0]["text"]) == says_restart


def test_packages_that_were_installed_lately(home, start_server, victim_library):
    site = home.path / "site-packages"
    for name, days in (("ancient", 400), ("yesterdays", 1)):
        pip_install(site, name, "1.0", {f"{name}/lib.so": victim_library.read_bytes()})
        moment = time.time() - days * 86400
        os.utime(site / f"{name}-1.0.dist-info", (moment, moment))
    spec = home.add_kernelspec("own", python=sys.executable, env={"PYTHONPATH": str(site)})
    kernel = start_server().kernel(spec)
    pip_install(site, "just-now", "2.0", [])
    incident = kernel.die(f"{loading(site / 'yesterdays/lib.so')}\nvictim.write_nowhere()")
    since_start = {each["package"]: each["since_start"] for each in incident["changes"]}
    assert since_start.pop("just-now") and not any(since_start.values())
    assert "ancient" not in since_start
    assert "yesterdays 1.0 (24 hours earlier)" in incident["diagnosis"]["explanation"]
    assert "just-now" not in str(incident["diagnosis"])


@pytest.mark.heavy
def test_our_commands_run_as_pasted_and_the_log_gives_the_same_verdict(home, start_server):
    server = start_server()
    kernel = server.kernel()
    first = kernel.die(
        "import os; os.write(2, b'Check failed: n \\xff\\x01\\xfe\\x02k\\x90\\n'); os.abort()"
    )
    kernel.await_next_life(first)
    kernel.die("import os; os._exit(1)")
    command = next(f["command"] for f in first["diagnosis"]["fixes"] if "script" in f["text"])
    options = {"shell": True, "env": home.env(), "capture_output": True, "text": True}
    script = subprocess.run(f"{command} --yes", **options)
    assert "os.abort()" in script.stdout and "os._exit(1)" not in script.stdout
    assert "\ufffd" not in home.cli("report", first["id"]).stdout + first["diagnosis"]["summary"]

    wait_for(lambda: server.log().count("kerneldoctor_incident") == 2)
    explained = server.api("POST", "kerneldoctor/explain", json={"text": server.log()})
    keys = ("cause", "confidence")  # The stored summary quotes the kernel, and the log does not.
    assert [explained["others"][0][key] for key in keys] == [
        first["diagnosis"][key] for key in keys
    ]
    assert explained["others"][0]["fixes"][0]["command"].endswith(f"show {first['id']}")
    assert explained["diagnosis"]["cause"] == "exit-call"


@pytest.mark.parametrize(
    ("cell", "verdict", "words"),
    [
        ("import os; os.kill(os.getpid(), 15)", ("killed-by-itself", "confirmed"), "os.kill"),
        ("import os\n!kill -9 {os.getpid()}", ("killed-by-cell", "likely"), "kill command"),
        ("import os; os._exit(3)", ("exit-call", "confirmed"), "os._exit()"),
        ("import ctypes; ctypes.string_at(0)", ("segfault", "confirmed"), "each pointer"),
    ],
)
def test_a_cell_that_ends_its_own_kernel_is_told_so(kernel, cell, verdict, words):
    diagnosis = kernel.die(cell)["diagnosis"]
    assert (diagnosis["cause"], diagnosis["confidence"]) == verdict
    assert words in diagnosis["fixes"][0]["text"] and "Upgrade" not in str(diagnosis["fixes"])
