"""Each way in which a kernel ends, or cannot go on."""

import os

import pytest

import jupyter_kerneldoctor
from jupyter_kerneldoctor.probe.protocol import POSIX_VARIABLE
from tests.harness import wait_for
from tests.monitor.rescue.helpers import ask_to_restore, crash, restart, restore

ANSWER_IS_BACK = "assert answer == 42"
BUSY = "while True: sum(range(100))"
HELD = "held = ctypes.PyDLL(victim._name)"
RIVALS = f"""import threading, time
def turn():
    {BUSY}
for _ in range(4): threading.Thread(target=turn).start()
time.sleep(0.1)"""


@pytest.mark.parametrize(
    ("fatal", "status"),
    [
        ("victim.read_nowhere(None)", "SIGSEGV"),
        ("victim.allocate_too_much()", "SIGABRT"),
        ("victim.recurse(0)", "SIGSEGV"),
        ("victim.crash_on_worker()", "SIGSEGV"),
        (f"{HELD}; held.crash_on_worker()", "SIGSEGV"),
        ("victim.crash_on_worker_later()", "SIGSEGV"),
        (f"victim.crash_on_worker_later()\n{BUSY}", "SIGSEGV"),
        (f"{HELD}\n{RIVALS}\nheld.read_nowhere(None)", "SIGSEGV"),
        ("victim.say_and_exit(b'', 3)", 3),
        (f"{HELD}; held.say_and_exit(b'', 0)", 0),
    ],
)
def test_the_kernel_ends_as_it_would_have_and_its_variables_come_back(
    kernel, load_victim, fatal, status
):
    incident = crash(kernel, f"{load_victim}; answer = 42", fatal)
    assert status in incident["exit"].values()
    assert restore(kernel, incident)["skipped"] == []
    kernel.run(ANSWER_IS_BACK)


@pytest.mark.skipif(POSIX_VARIABLE in os.environ, reason="only /proc shows what a thread does")
@pytest.mark.parametrize("stops", [1, 4], ids=["briefly", "at-every-stop"])
def test_a_thread_that_is_frozen_with_the_gils_own_mutex(kernel, load_victim, stops):
    """Any thread that waits for the GIL takes that mutex for a moment, every 5 ms."""
    setup = f"""{load_victim}; answer = 42; import sys
sys.path.append({jupyter_kerneldoctor.__path__[0]!r})
mutex = __import__("probe.forker").forker.find_gil_locks() + 48"""
    fatal = f"{HELD}; held.lock_until_continued(ctypes.c_void_p(mutex), {stops})"
    restore(kernel, crash(kernel, setup, fatal))
    kernel.run(ANSWER_IS_BACK)


@pytest.mark.skipif(POSIX_VARIABLE in os.environ, reason="only /proc shows a crash with no dump")
def test_a_crash_whose_dump_goes_to_the_users_own_file(kernel, tmp_path):
    own = f"import faulthandler; faulthandler.enable(open({str(tmp_path / 'dump')!r}, 'w'))"
    incident = crash(kernel, f"answer = 42; {own}")
    assert incident["cell"]["line"] == 2 and "Segmentation fault" in (tmp_path / "dump").read_text()
    restore(kernel, incident)
    kernel.run(ANSWER_IS_BACK)


@pytest.mark.parametrize("size", [64, 5000], ids=["from-the-cache", "under-the-arenas-lock"])
def test_a_crash_inside_free_holds_back_only_raw_memory(kernel, size):
    twice = "c = ctypes.CDLL(None); c.malloc.restype = ctypes.c_void_p\n"
    twice += f"p = ctypes.c_void_p(c.malloc({size})); c.malloc({size}); c.free(p); c.free(p)"
    incident = crash(kernel, "import ctypes; answer, raw = 42, bytearray(1)", twice)
    assert [each["name"] for each in restore(kernel, incident)["skipped"] if each["held"]] == [
        "raw"
    ]
    kernel.run(ANSWER_IS_BACK)


@pytest.mark.parametrize(
    ("setup", "fatal", "reason"),
    [
        ("answer = 42", "import os; os.kill(os.getpid(), 9)", "ended at once"),
        ("answer = 42", "import os; os._exit(1)", "ended at once"),
        ("pass", "__import__('ctypes').string_at(0)", "had no variables"),
    ],
)
def test_with_nothing_to_restore_the_answer_says_why(kernel, setup, fatal, reason):
    incident = crash(kernel, setup, fatal)
    assert incident["rescue"]["state"] == "none" and reason in incident["rescue"]["reason"]
    response = ask_to_restore(kernel, incident)
    assert (response.status_code, response.json()["message"]) == (409, incident["rescue"]["reason"])


DEADLOCK = """\
libc = ctypes.PyDLL(None); mutex = ctypes.create_string_buffer(64)
libc.pthread_mutex_lock(mutex); begin(); libc.pthread_mutex_lock(mutex)"""
ON_A_THREAD = (
    f"import threading; threading.Thread(target=exec, args=({DEADLOCK!r}, globals())).start()"
)


@pytest.mark.parametrize(
    "cell",
    [
        "begin()",
        f"begin()\n{BUSY}",
        DEADLOCK,
        ON_A_THREAD,
        "begin(); victim.spin()",
        f"{HELD}; begin(); held.spin()",
    ],
    ids=["well", "python-loop", "deadlock", "thread-deadlock", "native-loop", "native-loop-gil"],
)
def test_a_restart_keeps_the_variables(server, kernel, load_victim, tmp_path, cell):
    begin = f"def begin(): ctypes.PyDLL(None).mkdir({bytes(tmp_path / 'begun')!r}, 0o700)"
    kernel.run(f"{load_victim}; answer = 42\n{begin}")
    before = kernel.status()["pid"]
    kernel.submit(cell)
    wait_for((tmp_path / "begun").exists)
    assert "answer" in restart(kernel)["restored"]
    kernel.run(ANSWER_IS_BACK)
    assert kernel.status()["pid"] != before and kernel.status()["copy"] is None
    assert server.incidents(kernel_id=kernel.id) == []


# Small pages make a fork outlast the 5 ms after which a thread asks for the GIL.
SLOW_TO_FORK = """\
ctypes.CDLL(None).prctl(*map(ctypes.c_long, (41, 1, 0, 0, 0)))  # PR_SET_THP_DISABLE
import mmap; pages = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)
pages[::4096] = bytes(1 << 18); ctypes.held_pages = pages; del pages"""


@pytest.mark.parametrize("rivals", ["", RIVALS], ids=["alone", "among-threads"])
def test_a_large_kernel_in_a_python_loop_keeps_its_variables(kernel, tmp_path, rivals):
    kernel.run(f"import ctypes, os; answer = 42\n{SLOW_TO_FORK}")
    kernel.submit(f"{rivals}\nos.mkdir({str(tmp_path / 'begun')!r})\n{BUSY}")
    wait_for((tmp_path / "begun").exists)
    assert "answer" in restart(kernel)["restored"]
    kernel.run(ANSWER_IS_BACK)


def test_a_restart_imports_what_was_upgraded(kernel, tmp_path):
    (tmp_path / "tool.py").write_text("version = 1")
    kernel.run(f"import sys; sys.path.append({str(tmp_path)!r})\nimport tool")
    (tmp_path / "tool.py").write_text("version = 200")
    answer = restart(kernel)
    assert (answer["restored"], answer["skipped"], answer["note"]) == (["sys", "tool"], [], None)
    assert kernel.run("print(tool.version)").stdout == "200\n"


def test_a_kernel_whose_variables_cannot_be_saved_is_not_restarted(start_server):
    server = start_server("--KernelDoctor.rescue_dir=/dev/null")
    kernel = server.kernel()
    kernel.run("answer = 42")
    response = server.request("POST", f"api/kerneldoctor/kernels/{kernel.id}/restart")
    assert response.status_code == 409 and "could not be saved" in response.json()["message"]
    kernel.run(ANSWER_IS_BACK)
    assert server.request("POST", "api/kerneldoctor/kernels/nobody/restart").status_code == 404


def test_a_living_kernel_says_what_it_would_lose_and_can_stay_as_it_was(server, kernel):
    kernel.run("import sqlite3; answer = 42; db = sqlite3.connect(':memory:'); links = [db]")
    route = f"kerneldoctor/kernels/{kernel.id}"
    answer = server.api("POST", f"{route}/copy")
    assert not answer["stuck"] and [each["name"] for each in answer["lost"]] == ["db", "links[0]"]
    assert "not been restarted" in server.request("POST", f"api/{route}/restore").json()["message"]
    server.api("DELETE", f"{route}/copy")
    assert "No variables" in server.request("POST", f"api/{route}/restore").json()["message"]
    children = "import psutil; print(psutil.Process().children())"
    wait_for(lambda: kernel.run(f"{ANSWER_IS_BACK}; {children}").stdout == "[]\n")


def test_ten_crashes_at_once(server, tmp_path):
    go, kernels = tmp_path / "go", [server.kernel() for _ in range(10)]
    for number, kernel in enumerate(kernels):
        kernel.run(f"import os, time; answer = {number}")
        kernel.submit(f"while not os.path.exists({str(go)!r}): time.sleep(0.01)\nos.abort()")
    go.touch()
    for number, kernel in enumerate(kernels):
        restore(kernel, server.wait_for_incident(kernel_id=kernel.id))
        kernel.run(f"assert answer == {number}")
