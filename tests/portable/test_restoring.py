"""Variables come back on every system. Linux uses POSIX alone here, with a fork and without."""

import contextlib
import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from jupyter_kerneldoctor.probe.protocol import POSIX_VARIABLE
from tests.harness import SEGFAULT, Home, Server, wait_for
from tests.monitor.rescue.helpers import crash, reasons, restart, restore
from tests.monitor.rescue.test_twins import CASES
from tests.monitor.rescue.twins import check
from tests.portable.test_watch import OPENMP, TIMES, start_cell
from tests.standalone.launchers import Editor

IS_WINDOWS = sys.platform == "win32"
pytestmark = pytest.mark.timeout(240 + 120 * TIMES)
on_windows = pytest.mark.skipif(not IS_WINDOWS, reason="needs Windows")
# Linux runs these in the whole suite of restores, under the same variable.
not_on_linux = pytest.mark.skipif(sys.platform == "linux", reason="needs Windows or macOS")

C_LIBRARY = "import ctypes, os, sys\nNAME = 'ucrtbase' if sys.platform == 'win32' else None"
WORK = f"""{C_LIBRARY}
import numpy as np, pandas as pd
class Point:
    def __init__(self, x): self.x = x
def make():
    array = np.random.default_rng(1).random((500, 300))
    return array, pd.DataFrame({{"n": range(1000), "word": ["é", "b"] * 500}}), Point(array[0])
array, frame, point = make()"""
WORK_IS_BACK = """\
new = make()
assert np.array_equal(array, new[0]) and frame.equals(new[1])
assert type(point) is Point and np.array_equal(point.x, new[2].x) and point.x.base is array"""
ENDINGS = {
    "fault": (SEGFAULT, "memory-fault"),
    "openmp": (f"os.write(2, b'{OPENMP}\\n')\nos.abort()", "runtime-conflict"),
    "exit": ("pass\nctypes.CDLL(NAME).exit(7)", "exit-call"),
    "exit-with-the-gil": ("pass\nctypes.PyDLL(NAME).exit(7)", "exit-call"),
}
BAD = """\
import time
class Bad:
    def __reduce__(self): {}
"""
# It keeps the GIL, and so the guard cannot run either.
HANG_WITH_THE_GIL = "ctypes.PyDLL('kernel32').Sleep(-1) if NAME else ctypes.PyDLL(None).sleep(999)"


@pytest.fixture(scope="module", params=["fork", "no-fork"] if sys.platform == "linux" else [""])
def mode(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param:
            patch.setenv(POSIX_VARIABLE, request.param)
        yield "no-fork" if IS_WINDOWS else request.param


@pytest.fixture(scope="module")
def _shared_server(mode, tmp_path_factory):
    server = Server(Home(tmp_path_factory.mktemp("portable")))
    yield server
    server.stop()


@pytest.fixture
def inside(mode):
    if mode != "no-fork":
        pytest.skip("a fork saves")


@pytest.fixture
def ending(request, tmp_path):
    """On Windows, two real copies of Intel's OpenMP meet."""
    cell, category = ENDINGS[request.param]
    if request.param == "openmp" and IS_WINDOWS:
        (original,) = Path(sys.prefix).glob("**/libiomp5md.dll")
        copies = [tmp_path / name / original.name for name in ("torch", "mkl")]
        for copy in copies:
            copy.parent.mkdir()
            shutil.copy(original, copy)
        # Wine cannot say which processors there are.
        cell = "os.environ['KMP_AFFINITY'] = 'disabled'\n"
        cell += f"for path in {list(map(str, copies))}: ctypes.CDLL(path).omp_get_max_threads()"
    return cell, category


@pytest.mark.parametrize("ending", ENDINGS, indirect=True)
def test_with_a_server(kernel, ending):
    kernel.run(WORK)
    for _ in range(min(TIMES, 5)):  # Each time, it is the restored kernel that dies.
        death = kernel.die(ending[0])
        assert (death["diagnosis"]["category"], death["cell"]["line"]) == (ending[1], 2)
        assert restore(kernel, death)["skipped"] == []
        kernel.run(WORK_IS_BACK)


@pytest.mark.parametrize("ending", list(ENDINGS)[:3] if IS_WINDOWS else ["exit"], indirect=True)
def test_with_enable_and_the_status_is_as_on_stock(mode, home, launch, ending):
    stock = launch(Editor, "stock")
    stock.run(C_LIBRARY)
    list(stock.outputs(stock.submit(ending[0])))
    editor = launch(Editor, "enable")
    assert editor.run(WORK) == ""
    for _ in range(min(TIMES, 5)):
        wait_for(lambda: "watch: full" in home.cli("status").stdout)
        error = list(editor.outputs(editor.submit(ending[0])))[-1]
        assert editor.await_end() == stock.await_end()
        (line,) = (
            each[each.index("%restore") :] for each in error["traceback"] if "%restore" in each
        )
        editor = launch(Editor, "stock")
        assert "Restored" in editor.run(line)
        assert editor.run(WORK_IS_BACK) == ""


@not_on_linux
@pytest.mark.parametrize("name", sorted(CASES.keys() - {"native libraries"}))
def test_later_cells_give_what_they_give_in_a_twin(server, name):
    check(server, CASES[name], ["crash"])


@not_on_linux
def test_a_restart_runs_no_finalizer(server):
    check(server, CASES["finalizers"], ["restart"])


@pytest.mark.parametrize(
    "stuck",
    [None, "while True: count += 1", "lock = threading.Lock(); lock.acquire(); lock.acquire()"],
    ids=["well", "python-loop", "deadlock"],
)
def test_restart_and_keep_variables(server, kernel, stuck):
    kernel.run("import threading; answer, count = 42, 0")
    if stuck:
        start_cell(kernel, f"print('running', flush=True)\n{stuck}")
    assert "answer" in restart(kernel)["restored"]
    kernel.run("assert answer == 42")
    assert server.incidents(kernel_id=kernel.id) == []


def test_a_kernel_that_is_not_restarted_goes_on_as_it_was(server, kernel):
    facts = (
        "import gc, os, sys, tempfile, threading\nprint(sys.getrecursionlimit(), gc.isenabled(),"
    )
    facts += (
        " tempfile.gettempdir(), dict(os.environ), threading.enumerate(), threading.stack_size())"
    )
    before = kernel.run(f"answer = 42; {facts}").stdout
    request = start_cell(kernel, "print(1, flush=True)\nwhile not os.path.exists('go on'): pass")
    route = f"kerneldoctor/kernels/{kernel.id}/copy"
    assert server.api("POST", route) == {"stuck": False, "lost": [], "reset": []}
    server.api("DELETE", route)
    (server.home.root / "go on").touch()
    kernel.collect(request)
    (server.home.root / "go on").unlink()
    assert kernel.run(facts).stdout == before


def test_an_interrupt_during_the_saving_reaches_the_cell(inside, server, kernel, tmp_path):
    begun, gate = tmp_path / "begun", tmp_path / "gate"
    wait = f"""
        os.mkdir({str(begun)!r})
        while not os.path.exists({str(gate)!r}): time.sleep(0.01)"""
    kernel.run("import os\n" + BAD.format(f"{wait}\n        return list, ()") + "slow = Bad()")
    request, route = start_cell(kernel), f"kerneldoctor/kernels/{kernel.id}/copy"
    with ThreadPoolExecutor() as threads:
        saving = threads.submit(server.api, "POST", route)
        wait_for(begun.exists)
        server.api("POST", f"kernels/{kernel.id}/interrupt")
        gate.touch()
    result = kernel.collect(request)
    assert (saving.result()["lost"], result.errors, result.stderr) == (
        [],
        ["KeyboardInterrupt: "],
        "",
    )


def test_a_crash_on_another_thread_stops_the_cell(kernel):
    body = "ctypes.c_int.from_address(8).value" if IS_WINDOWS else "ctypes.CDLL(None).abort()"
    kernel.run(f"import ctypes, threading\ndef crash(): {body}\nfirst, second = [], []")
    cell = "def fill(rows):\n    while True: rows += [0]; first.append(0); second.append(0)\n"
    death = kernel.die(f"{cell}threading.Timer(0.1, crash).start(); fill([])")
    restore(kernel, death)
    kernel.run("assert first and 0 <= len(crashed.fill.rows) - len(second) <= 1")


def test_arrays_are_held_back_after_a_stray_address(kernel):
    death = crash(
        kernel,
        "import ctypes; raw, answer = bytearray(1), 42",
        "ctypes.c_int.from_address(1 << 44).value",
    )
    assert "was at a stray address" in reasons(restore(kernel, death))["raw"]
    kernel.run("assert answer == 42")


def test_a_crash_after_a_refused_allocation(kernel):
    fatal = "c = ctypes.CDLL(NAME); c.malloc.restype = ctypes.c_size_t\n"
    fatal += "ctypes.c_int.from_address(c.malloc(ctypes.c_size_t(1 << 60))).value = 1"
    restore(kernel, crash(kernel, f"{C_LIBRARY}\nraw = bytearray(b'x')", fatal))
    kernel.run("assert raw == b'x'")


def test_an_object_that_hangs_costs_only_itself_and_the_user_sees_the_saving(inside, kernel):
    kernel.run(BAD.format("time.sleep(999)") + "parts, large = [1, Bad()], bytes(5 << 20)")
    kernel.submit(SEGFAULT)
    notice = kernel.receive(lambda message: message["header"]["msg_type"] == "display_data")
    assert "is saving your variables" in notice["content"]["data"]["text/plain"]
    assert kernel.status()["saving"]["crashed"]
    answer = kernel.server.api("POST", f"kerneldoctor/kernels/{kernel.id}/restore")  # so soon
    assert "hung" in reasons(answer)["parts[1]"]
    last = kernel.receive(lambda message: "finished saving" in str(message["content"]))
    assert last["content"]["transient"] == notice["content"]["transient"]
    death = kernel.server.wait_for_incident(kernel_id=kernel.id)
    assert death["rescue"]["state"] == "restored"
    kernel.await_next_life(death)
    kernel.run("assert parts[0] == 1 and len(large) == 5 << 20")


@on_windows
def test_an_object_that_crashes_costs_only_itself(kernel):
    kernel.run(C_LIBRARY + "\n" + BAD.format("ctypes.c_int.from_address(8).value") + "bad = Bad()")
    answer = kernel.server.api("POST", f"kerneldoctor/kernels/{kernel.id}/copy")
    assert [each["name"] for each in answer["lost"]] == ["bad"]
    death = crash(kernel, "large = bytes(5 << 20)", "pass\nos.abort()")
    assert (death["exit"]["signal"], death["cell"]["line"]) == ("SIGABRT", 2)
    assert "crashed" in reasons(restore(kernel, death))["bad"]
    kernel.run("assert len(large) == 5 << 20")


def test_a_save_that_stands_still_ends_and_the_fatal_lines_object_comes_last(inside, kernel):
    set_up = f"{C_LIBRARY}\n{BAD.format(HANG_WITH_THE_GIL)}bad, large = Bad(), bytes(5 << 20)"
    death = crash(kernel, set_up, "bad, ctypes.c_int.from_address(8).value")
    assert death["exit"]["signal"] == "SIGSEGV" or death["exit"]["code"] == 0xC0000005
    assert list(reasons(restore(kernel, death))) == ["bad"]
    kernel.run("assert len(large) == 5 << 20")


def test_a_restart_during_the_saving_keeps_the_death_and_what_was_saved(inside, server, kernel):
    kernel.run(BAD.format("time.sleep(999)") + "answer, bad = 42, [Bad(), bytes(5 << 20)]")
    kernel.submit(SEGFAULT)
    kernel.receive(lambda message: message["header"]["msg_type"] == "display_data")
    server.api("POST", f"kernels/{kernel.id}/restart")
    death = server.wait_for_incident(kernel_id=kernel.id)
    assert (death["diagnosis"]["category"], death["cell"]["line"]) == ("memory-fault", 2)
    restore(kernel, death)
    kernel.run("assert answer == 42")


def test_the_kernel_ends_though_its_server_is_suspended(inside, start_server):
    server = start_server()
    kernel = server.kernel()
    kernel.run(f"{C_LIBRARY}\n{BAD.format(HANG_WITH_THE_GIL)}bad = Bad()")
    processes = psutil.Process(server.process.pid), psutil.Process(kernel.status()["pid"])
    kernel.submit(SEGFAULT)
    wait_for(lambda: kernel.status()["saving"])
    processes[0].suspend()
    try:
        with contextlib.suppress(psutil.NoSuchProcess):
            wait_for(lambda: not processes[1].is_running() or processes[1].status() == "zombie")
    finally:
        processes[0].resume()
    death = server.wait_for_incident(kernel_id=kernel.id)
    assert death["diagnosis"]["category"] == "memory-fault"
    kernel.await_next_life(death)


@pytest.mark.skipif(IS_WINDOWS, reason="needs fork")
@pytest.mark.parametrize(("call", "status"), [("abort()", 6), ("exit(7)", 7 << 8)])
def test_the_end_of_a_native_fork_is_not_the_kernels(server, kernel, call, status):
    # The child would hang, on stock too, if another thread had asked for the GIL.
    fork = f"""{C_LIBRARY}; import time; sys.setswitchinterval(1000); time.sleep(0.1)
c = ctypes.PyDLL(None); child = c.fork()
if child == 0: c.{call}
sys.setswitchinterval(0.005); found = ctypes.c_int()
c.waitpid(child, ctypes.byref(found), 0); print(found.value & ~0x80)"""
    assert kernel.run(fork).stdout == f"{status}\n"
    assert (
        kernel.run(fork.replace("c.waitpid", "ctypes.CDLL(None).waitpid")).stdout == f"{status}\n"
    )
    death = kernel.die(f"time.sleep(1)\nc.{call}")
    assert (death["cell"]["execution_count"], death["cell"]["line"]) == (3, 2)
    assert "child" in restore(kernel, death)["restored"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs namespaces")
def test_a_kernel_that_sees_no_proc_chooses_posix_by_itself(home, start_server, monkeypatch):
    monkeypatch.delenv(POSIX_VARIABLE, raising=False)
    hidden = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "sh"]
    argv = [*hidden, sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    kernel = start_server().kernel(home.add_kernelspec("no-proc", argv))
    death = crash(kernel, f"{WORK}\nassert not os.listdir('/proc')")
    assert "does not let another process" in death["native_stack_note"]
    assert restore(kernel, death)["skipped"] == []
    kernel.run(WORK_IS_BACK)


@on_windows
def test_a_save_is_private_and_one_that_others_may_use_is_refused(server, kernel):
    from jupyter_kerneldoctor.incidents.store import private_windows

    death = crash(kernel)
    folder = Path(death["rescue"]["save"])
    for path in (folder.parent, folder, folder / "index", folder / "values"):
        assert private_windows._holders(path, 4 | 1) <= {*private_windows._trusted()}, path
    assert "WD" not in private_windows._trusted()
    _open_to_everyone(folder / "values")
    route = f"api/kerneldoctor/incidents/{death['id']}/restore"
    assert "Someone else could" in server.request("POST", route).json()["message"]


def _open_to_everyone(path):
    import ctypes

    security, access = ctypes.windll.advapi32, ctypes.c_void_p()
    convert = security.ConvertStringSecurityDescriptorToSecurityDescriptorW
    assert convert("D:(A;;FA;;;WD)", 1, ctypes.byref(access), None)
    assert security.SetFileSecurityW(str(path), 4, access)


def test_the_selftest(mode, home):
    result = home.cli("selftest", "--json")
    found = [each for crash in json.loads(result.stdout)["crashes"] for each in crash["abilities"]]
    failed = {each["name"]: each["reason"] for each in found if not each["works"]}
    if POSIX_VARIABLE in os.environ:
        assert result.returncode == 1 and "native stack" in failed.pop("library")
    assert (len(found), failed, home.records()) == (11, {}, [])
