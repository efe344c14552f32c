"""Many deaths at once, and a great deal of output."""

import collections
import random
import re
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.harness import Home, wait_for
from tests.monitor.rescue.helpers import crash, folder_of, writers_of

pytestmark = [pytest.mark.soak, pytest.mark.timeout(5400)]
DEATHS = {
    "victim.read_nowhere(None)": "memory-fault",
    "victim.allocate_too_much()": "out-of-memory",
    "victim.say_and_abort(b'F a.cc:1] Check failed: ok')": "failed-assertion",
    "os._exit(7)": "exit-call",
    "os.kill(os.getpid(), 9)": "killed",
}
# Jupyter keeps each closed connection for a minute, so its own memory takes a while to level off.
WARM_UP, TOTAL, STEP = 250, 750, 125


@pytest.fixture
def home():
    """Short enough for the path of a socket."""
    with tempfile.TemporaryDirectory() as folder:
        yield Home(folder)


def test_500_deaths_12_at_a_time(start_server, load_victim):
    server = start_server(
        # Of kernels that start together over TCP, one now and then takes another's port.
        "--KernelManager.transport=ipc",
        "--KernelDoctor.max_incidents=1000",
        "--KernelRestarter.time_to_dead=0.5",
        "--KernelRestarter.restart_limit=99",
        "--KernelRestarter.random_ports_until_alive=False",
    )
    process = psutil.Process(server.process.pid)
    codes = random.Random(0).choices(list(DEATHS), k=TOTAL)

    def die_five_times(first):
        kernel = server.kernel(notebook=f"{first}.ipynb")
        for number in range(first, first + 5):
            words = f"death {number}."
            source = f"import os; {load_victim}\nos.write(2, b'{words}\\n')\n{codes[number]}"
            incident = kernel.die(source, str(number))
            assert (incident["notebook"], incident["cell"]["id"]) == (f"{first}.ipynb", str(number))
            assert re.findall(r"death \d+\.", incident["output"]["stderr"]) == [words]
            assert incident["diagnosis"]["category"] == DEATHS[codes[number]]
            assert incident["cell"]["line"] == (3 if "victim" in codes[number] else None)
            kernel.await_next_life(incident)
        # Jupyter itself leaks four sockets if the last client leaves during the shutdown.
        kernel.socket.shutdown()
        wait_for(lambda: not server.api("GET", f"kernels/{kernel.id}")["connections"])
        kernel.shut_down()

    levels = []
    for start in range(0, TOTAL, STEP):
        with ThreadPoolExecutor(12) as pool:
            list(pool.map(die_five_times, range(start, start + STEP, 5)))
        wait_for(lambda: not process.children() and not list(server.home.data.glob("*/live/*")))
        levels.append((process.num_fds(), process.num_threads(), process.memory_info().rss >> 20))
    print(f"descriptors, threads and MB after each {STEP} deaths:", levels)

    incidents = server.incidents(limit=1000)
    assert sorted(int(each["cell"]["id"]) for each in incidents) == list(range(TOTAL))
    assert {each["count"] for each in incidents} == {1}
    descriptors, threads, megabytes = zip(*levels, strict=True)
    assert descriptors[-1] <= descriptors[0] + 5 and threads[-1] <= threads[0] + 5
    # Each stored incident has a cached summary of about 10 KB.
    steady = megabytes[WARM_UP // STEP - 1 :]
    assert statistics.linear_regression(range(len(steady)), steady).slope < 3


def test_200_crashes_leave_no_process_behind(start_server, load_victim):
    server = start_server("--KernelManager.transport=ipc", "--KernelRestarter.time_to_dead=0.5")
    process, folders = psutil.Process(server.process.pid), []
    fatal = [code for code in DEATHS if "victim" in code] + ["victim.say_and_exit(b'', 1)"]

    def crash_four_times(_):
        """Its first save is restored, its second is discarded, and the others stay."""
        kernel = server.kernel()
        for turn, code in enumerate(fatal):
            incident = crash(kernel, f"{load_victim}; data = [{turn}] * 100_000", code)
            folders.append(folder_of(incident))
            route = f"kerneldoctor/incidents/{incident['id']}/restore"
            if turn < 2:
                server.api(["POST", "DELETE"][turn], route)
            kernel.await_next_life(incident)
            kernel.run("assert data[0] == 0" if turn == 0 else "assert 'data' not in dir()")
        kernel.socket.shutdown()
        wait_for(lambda: not server.api("GET", f"kernels/{kernel.id}")["connections"])
        kernel.shut_down()

    levels = []
    for _ in range(5):
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(crash_four_times, range(10)))
        wait_for(lambda: not process.children() and not any(map(writers_of, folders[-3:])))
        levels.append((process.num_fds(), process.memory_info().rss >> 20))
    print("descriptors and MB after each 40 crashes:", levels)
    states = collections.Counter(each["rescue"]["state"] for each in server.incidents(limit=1000))
    assert states == {"restored": 50, "dropped": 50, "available": 100}
    descriptors, megabytes = zip(*levels, strict=True)
    assert descriptors[-1] <= descriptors[0] + 2 and megabytes[-1] <= megabytes[1] + 6


def test_last_words_after_a_gigabyte(start_server, load_victim):
    server = start_server(log="pipe")
    kernel = server.kernel()
    kernel.submit(
        f"import os; {load_victim}\nblock = (b'x' * 1023 + b'\\n') * 1024\n"
        "for _ in range(1024): os.write(2, block)\nvictim.allocate_too_much()"
    )
    wait_for(lambda: server.incidents(kind="death"), timeout=3000)
    incident = server.wait_for_incident(kind="death")
    assert incident["output"]["stderr"].endswith("what():  std::bad_alloc\n")
    assert (len(incident["output"]["stderr"]), incident["cell"]["line"]) == (64 * 1024, 4)
