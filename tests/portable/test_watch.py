"""What holds on every system. Nothing here needs a compiler, a shell or /proc."""

import contextlib
import json
import os
import sys

import psutil
import pytest

from tests.harness import SEGFAULT, wait_for

TIMES = int(os.environ.get("KERNELDOCTOR_TEST_TIMES", 1))
OPENMP = "OMP: Error #15: Initializing libiomp5md.dll, but found libomp.dll already initialized."
IN_NUMPY = """\
import numpy as np
beyond = np.lib.stride_tricks.as_strided(np.zeros(1), (10**6,), (10**9,))
beyond.sum()"""
OVERFLOW = """\
import functools
numbers = functools.reduce(lambda inner, _: map(abs, inner), range(10**6), [1])
next(numbers)"""
# Wine leaves one page for handling an overflow, and then ends only the thread. Windows leaves more.
ROOM_TO_OVERFLOW = """\
import ctypes, sys
if sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version"):
    system, low, high = ctypes.windll.kernel32, ctypes.c_size_t(), ctypes.c_size_t()
    system.GetCurrentThreadStackLimits(ctypes.byref(low), ctypes.byref(high))
    system.SetThreadStackGuarantee(ctypes.byref(ctypes.c_uint(65536)))
    guard = ctypes.c_size_t(low.value + 65536)
    system.VirtualProtect(guard, ctypes.c_size_t(4096), 0x104, ctypes.byref(high))
"""
RUNNING = "import time; print('running', flush=True)\nwhile True: time.sleep(0.01)"

pytestmark = pytest.mark.timeout(240 + 60 * TIMES)


def deaths(server, source):
    for _ in range(TIMES):
        kernel = server.kernel()
        yield kernel.die(source, "the-cell")
        kernel.shut_down()


def start_cell(kernel, source=RUNNING):
    request = kernel.submit(source)
    kernel.receive(lambda message: message["header"]["msg_type"] == "stream")
    return request


def test_last_words_and_an_abort(server):
    for death in deaths(server, f"import os\nos.write(2, b'{OPENMP}\\n')\nos.abort()"):
        assert death["diagnosis"]["cause"] == "duplicate-openmp"
        assert (death["cell"]["id"], death["cell"]["line"]) == ("the-cell", 3)


def test_a_fault_inside_numpy(server):
    for death in deaths(server, IN_NUMPY):
        assert death["diagnosis"]["category"] == "memory-fault"
        assert (death["cell"]["id"], death["cell"]["line"]) == ("the-cell", 3)
        assert death["culprit"]["package"] == "numpy"
        assert "_multiarray_umath" in death["culprit"]["library"]
        assert [each["shape"] for each in death["arguments"]] == [[10**6]]


def test_an_exit_call(server):
    for death in deaths(server, "import os\nos._exit(7)"):
        assert (death["diagnosis"]["category"], death["exit"]["code"]) == ("exit-call", 7)
        assert death["cell"]["id"] == "the-cell"


def test_a_stack_overflow(kernel):
    kernel.run(ROOM_TO_OVERFLOW)
    death = kernel.die(OVERFLOW)
    assert death["diagnosis"]["category"] == "stack-overflow"
    assert death["cell"]["source"] == OVERFLOW


def test_history_variables_and_output_belong_to_their_cells(kernel):
    first = f"import os; os.write(2, b'{OPENMP}\\n'); table = bytearray(b'x') * (200 << 20)"
    kernel.run(first)
    wait_for(lambda: kernel.status()["memory"]["used"] > 200 << 20)
    death = kernel.die(f"os.write(2, b'goodbye\\n')\n{SEGFAULT}")
    assert (death["diagnosis"]["category"], death["cell"]["line"]) == ("memory-fault", 3)
    assert [cell["source"] for cell in death["history"]["cells"]][:-1] == [first]
    assert death["memory"]["variables"][0]["name"] == "table"
    output = death["output"]
    starts = {part["execution_count"]: part["start"] for part in output["parts"]}
    assert output["stderr"][starts[1] : starts[2]].strip() == OPENMP
    is_kept = wait_for(lambda: kernel.server.wait_for_incident(kernel_id=kernel.id)["rescue"])
    assert is_kept["state"] == "available"


def test_the_cell_is_told_and_the_kernel_comes_back(kernel):
    (error,) = kernel.errors_until_restart(SEGFAULT)
    assert "Cell In[1], line 2" in error["traceback"]
    kernel.await_next_life(kernel.server.wait_for_incident(kernel_id=kernel.id))
    assert kernel.run("print(1)").stdout == "1\n"


def test_a_crash_on_a_thread_is_not_the_running_cells(kernel):
    body = SEGFAULT.replace("\n", "; ")
    kernel.run(f"import threading\ngo = threading.Event()\ndef f():\n    go.wait(); {body}")
    kernel.run("threading.Thread(target=f).start()")
    death = kernel.die("go.set(); import time; time.sleep(600)")
    assert (death["cell"]["execution_count"], death["cell"]["line"]) == (1, 4)
    assert death["origin"] == {"kind": "thread", "running": 3}


def test_a_pool_that_loses_a_worker(server, kernel):
    pool = "multiprocessing.get_context('spawn').Pool(1)"
    cell = f"import multiprocessing, os\nwith {pool} as pool:\n    pool.apply(os.abort)"
    kernel.submit(cell, "vscode-notebook-cell:/a.ipynb#W1")
    notice = kernel.receive(lambda message: message["header"]["msg_type"] == "display_data")
    assert "worker" in notice["content"]["data"]["text/plain"]
    death = server.wait_for_incident(kernel_id=kernel.id, kind="worker")
    assert death["cell"]["line"] == 3 and "for ever" in death["diagnosis"]["summary"]


def test_a_child_that_outlives_its_kernel_delays_nothing(server, kernel):
    start = "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)']).pid"
    child = psutil.Process(int(kernel.run(f"import subprocess, sys; print({start})").stdout))
    try:
        kernel.await_next_life(kernel.die(SEGFAULT))
        assert kernel.die("import os; os._exit(7)")["exit"]["code"] == 7
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()


def test_what_a_busy_kernel_is_doing(server, kernel):
    start_cell(kernel)
    activity = server.api("GET", f"kerneldoctor/kernels/{kernel.id}/activity")
    assert (activity["state"], activity["cell"]["line"]) == ("busy", 2)


@pytest.mark.parametrize("is_stock", [False, True])
def test_interrupt_restart_and_shutdown_are_no_deaths(home, start_server, is_stock):
    server = start_server(f"--ServerApp.jpserver_extensions=jupyter_kerneldoctor={not is_stock}")
    kernel = server.kernel()
    request = start_cell(kernel)
    server.api("POST", f"kernels/{kernel.id}/interrupt")
    assert kernel.collect(request).errors == ["KeyboardInterrupt: "]
    server.api("POST", f"kernels/{kernel.id}/restart")
    kernel.connect()
    kernel.run("import atexit, os; atexit.register(os.mkdir, 'ended well')")
    kernel.shut_down()
    assert (home.root / "ended well").exists()
    start_cell(server.kernel())
    server.stop()
    assert not home.records()


def test_the_commands(home, start_server):
    server = start_server()
    death = server.kernel(notebook="größe ü.ipynb").die(f"# größe 日本\n{SEGFAULT}")
    assert "watch: full" in wait_for(lambda: home.cli("status", errors="replace").stdout)
    assert json.loads(home.cli("show", "--json", errors="replace").stdout)["id"] == death["id"]
    for command in ("list", "show", "report", "script"):
        assert home.cli(command, errors="replace").returncode == 0, command


def test_the_shortest_script(server, kernel):
    kernel.run("unused = 1")
    death = kernel.die(SEGFAULT)
    if sys.platform != "linux":
        refused = server.home.cli("minimize", death["id"], "--yes")
        assert refused.returncode == 1 and "only imports are run" in refused.stderr
    result = server.home.cli("minimize", death["id"], "--yes", "--unprotected")
    assert result.stdout == f"{SEGFAULT}\n"
