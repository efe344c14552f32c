"""Warnings, leaks and the guard, against MEM_LIMIT, which nothing enforces here."""

import os
import signal

import pytest

from tests.harness import wait_for

MB = 1 << 20
LIMIT = 700 * MB


def grow(megabytes):
    return (
        "import time\nheld = []\n"
        f"for _ in range({megabytes // 5}):\n"
        "    held.append(b'x' * (5 << 20)); time.sleep(0.03)\n"
    )


@pytest.fixture
def limited(start_server):
    return lambda *flags: start_server(*flags, env={"MEM_LIMIT": str(LIMIT)})


def test_a_cell_is_not_blamed_for_memory_that_it_has_given_back(limited):
    server = limited()
    kernel = server.kernel()
    kernel.run("kept = b'x' * (60 << 20)", "keeps")
    kernel.run("table = b'x' * (150 << 20)", "loads")
    kernel.run(f"import time; del table; time.sleep(0.5)\n{grow(480)}", "loads")
    explanation = server.wait_for_incident(kind="warning")["diagnosis"]["explanation"]
    assert "In [1] added" in explanation and "In [2] added" not in explanation


def test_one_warning_for_each_episode_and_only_for_the_kernel_that_grows(limited):
    server = limited("--KernelDoctor.memory_advice=Ask for a Large server.")
    neighbour, kernel = server.kernel(notebook="eda.ipynb"), server.kernel()
    neighbour.run("kept = b'x' * (40 << 20)")
    kernel.run("table = b'x' * (60 << 20)")
    kernel.run(grow(360))
    warning = server.wait_for_incident(kind="warning")
    assert (warning["kernel"]["id"], warning["diagnosis"]["cause"]) == (
        kernel.id,
        "memory-near-limit",
    )
    assert (warning["cell"]["execution_count"], warning["cell"]["line"] in (3, 4)) == (2, True)
    memory = warning["memory"]
    assert (memory["limit"], memory["limit_source"]) == (LIMIT, "MEM_LIMIT")
    assert memory["growth"]["pattern"] == "steady"
    assert [variable["name"] for variable in memory["variables"]] == ["table"]
    assert memory["cells"][0]["growth"] == pytest.approx(60 * MB, rel=0.1)
    assert "eda.ipynb holds another" in warning["diagnosis"]["explanation"]
    assert "Ask for a Large server." in [fix["text"] for fix in warning["diagnosis"]["fixes"]]

    kernel.run("del held")
    wait_for(lambda: kernel.status()["memory"]["used"] < 200 * MB)
    kernel.run(grow(360))
    server.wait_for_incident(lambda incident: incident["cell"]["execution_count"] == 4)
    assert len(server.incidents()) == 2


def test_the_guard_saves_the_variables(limited):
    server = limited("--KernelDoctor.memory_guard=True")
    kernel = server.kernel()
    kernel.run("precious = 42")
    stopped = kernel.run(grow(2000), may_fail=True)
    assert stopped.errors == ["KeyboardInterrupt: "]
    assert "memory guard interrupted this cell" in stopped.stderr
    assert kernel.run("del held; print(precious)").stdout == "42\n"
    assert kernel.run("raise KeyboardInterrupt", may_fail=True).stderr == ""
    guard = server.wait_for_incident(lambda each: each["diagnosis"]["cause"] == "memory-guard")
    assert (guard["kind"], guard["cell"]["execution_count"]) == ("warning", 2)


def test_the_guard_spares_the_cell_after_one_that_grew(limited):
    """The server first sees the growth when the next cell is running."""
    server = limited("--KernelDoctor.memory_guard=True")
    kernel, root, pid = server.kernel(), server.home.root, server.process.pid
    kernel.run(
        "import os, time\ndef wait(name):\n while not os.path.exists(name): time.sleep(0.01)"
    )
    kernel.submit(f"wait('go'); os.kill({pid}, {int(signal.SIGSTOP)}); big = b'x' * {LIMIT}")
    request = kernel.submit(f"os.kill({pid}, {int(signal.SIGCONT)}); wait('enough')")
    wait_for(lambda: kernel.status()["state"] == "busy" and kernel.status()["memory"])
    (root / "go").touch()
    assert server.wait_for_incident(kind="warning")["diagnosis"]["cause"] == "memory-near-limit"
    (root / "enough").touch()
    assert kernel.collect(request).status == "ok"


def test_a_kill_at_the_limit_is_likely_and_never_confirmed(limited):
    server = limited()
    kernel = server.kernel()
    kernel.run(f"big = b'x' * {LIMIT - 130 * MB}")
    wait_for(lambda: kernel.status()["memory"]["used"] > LIMIT - 130 * MB)
    os.kill(kernel.status()["pid"], signal.SIGKILL)
    diagnosis = server.wait_for_incident(kind="death")["diagnosis"]
    assert (diagnosis["category"], diagnosis["confidence"]) == ("out-of-memory", "likely")


def test_reading_a_large_file_raises_no_warning(home, limited):
    server = limited()
    kernel = server.kernel()
    kernel.run(
        "import mmap, time, zlib\n"
        f"with open('large', 'w+b') as file:\n"
        f"    for _ in range({LIMIT // MB + 100}): file.write(b'x' * (1 << 20))\n"
        "    file.seek(0)\n"
        "    while file.read(1 << 20): pass\n"
        "    mapped = mmap.mmap(file.fileno(), 0); zlib.crc32(mapped)\n"
        "small = b'x' * (50 << 20)"
    )
    wait_for(lambda: kernel.status()["memory"]["used"] > 80 * MB)
    (home.root / "large").unlink()
    assert kernel.status()["memory"]["used"] < 200 * MB
    assert server.incidents() == []


def test_a_leak_is_reported_once_with_its_rate(server, kernel):
    kernel.run("cache = []")
    for _ in range(5):
        kernel.run("replaced = b'x' * (40 << 20)")
    for _ in range(6):
        kernel.run("cache.append(b'x' * (40 << 20))", cell_id="leaky")
    kernel.die("import os; os._exit(1)")
    server.wait_for_incident(kernel_id=kernel.id, kind="warning")
    (leak,) = server.incidents(kernel_id=kernel.id, kind="warning")
    assert (leak["diagnosis"]["cause"], leak["cell"]["id"]) == ("memory-leak", "leaky")
    assert leak["memory"]["growth"]["rate"] == pytest.approx(40 * MB, rel=0.03)
    assert "with each run" in leak["diagnosis"]["summary"]
    assert "predict_on_batch" in str(leak["diagnosis"]["fixes"])


def test_forked_workers_shared_pages_count_once_and_their_own_count(kernel):
    kernel.run(
        "import multiprocessing, time\nshared = b'x' * (200 << 20)\n"
        "def work():\n    own = b'y' * (50 << 20)\n    time.sleep(600)\n"
        "for _ in range(3):\n"
        "    multiprocessing.get_context('fork').Process(target=work, daemon=True).start()"
    )
    wait_for(lambda: kernel.run("1") and kernel.status()["memory"]["used"] > 370 * MB)
    assert kernel.status()["memory"]["used"] < 520 * MB


def test_an_rlimit_is_named_as_the_limit(kernel):
    kernel.run("import resource; resource.setrlimit(resource.RLIMIT_DATA, (2 << 30,) * 2)")
    wait_for(lambda: kernel.status()["memory"]["limit_source"] == "RLIMIT_DATA")
    assert kernel.status()["memory"]["limit"] == 2 << 30


def test_the_line_is_seen_inside_one_allocation_that_holds_the_gil(limited, load_victim):
    kernel = limited().kernel()
    incident = kernel.die(
        f"import os; {load_victim.replace('CDLL', 'PyDLL')}\n"
        f"victim.fill_slowly(ctypes.c_long({LIMIT})); os.kill(os.getpid(), 9)"
    )
    assert incident["cell"]["line"] == 2
    assert incident["memory"]["growth"]["pattern"] == "one-allocation"
