"""Variables are saved before memory runs out. MEM_LIMIT is the limit, and the tests enforce it."""

import json
import os
import platform
import shutil
from pathlib import Path

import psutil
import pytest

from jupyter_kerneldoctor.probe.protocol import POSIX_VARIABLE
from tests.harness import Home, Server, wait_for
from tests.monitor.rescue.helpers import has_ended, reasons, rescue_of, restore, saved, waiting_for
from tests.monitor.rescue.running_out import MB, WAYS, WORK, WORK_IS_BACK, enforcing, used_by

LIMIT = 800 * MB
PEAK = "import time; len([np.ones(int(0.7 * LIMIT) // 8), time.sleep(0.3)])"


@pytest.fixture(scope="module")
def _limited(tmp_path_factory):
    server = Server(Home(tmp_path_factory.mktemp("limited")), env={"MEM_LIMIT": str(LIMIT)})
    yield server
    server.stop()


@pytest.fixture
def server(_limited):
    yield _limited
    _limited.end_all_kernels()


def at_work(server, notebook=None):
    kernel = server.kernel(notebook=notebook)
    kernel.run(f"LIMIT = {LIMIT}\n{WORK}")
    return kernel


def peak_at(share, server):
    """Returns a cell that takes the server and its kernels to that share of the limit."""
    size = int(share * LIMIT) - used_by(psutil.Process(server.process.pid))
    return f"import time; len([np.ones({size // 8}), time.sleep(0.3)])"


def saves_of(kernel):
    abouts = (kernel.server.home.data / "kerneldoctor/saves").glob("*/about.json")
    return [each.parent for each in abouts if kernel.id in text_of(each)]


def text_of(file):
    try:
        return file.read_text()
    except FileNotFoundError:
        return ""


def finished_save(kernel, other_than=None):
    def find():
        found = kernel.status()["saving"] is None and saves_of(kernel)
        return found and len(found) == 1 and found[0] != other_than and found[0]

    return wait_for(find, "a save ahead")


def kill(kernel):
    return kernel.die("import os; os.kill(os.getpid(), 9)")


@pytest.mark.parametrize("way", WAYS)
def test_variables_outlive_the_kill(server, way):
    if way == "holding-the-gil" and (
        platform.machine() != "x86_64" or POSIX_VARIABLE in os.environ
    ):
        pytest.skip("needs our signal handler")
    kernel = at_work(server)
    with enforcing(LIMIT, server):
        death = kernel.die(WAYS[way])
    assert "before the kernel died, in the middle of In [2]" in death["rescue"]["reason"]
    saved(server, death)
    answer = restore(kernel, death)
    kernel.run(WORK_IS_BACK)
    assert way == "workers" or "Subprocesses" not in str(answer["reset"])
    if "rows" in WAYS[way]:
        assert "filling the memory" in reasons(answer)["rows"]
        kernel.run("assert 'rows' not in globals()\n%restore rows\nassert len(rows) > 20")


def test_another_kernel_takes_the_memory_and_the_server_dies_too(start_server):
    server = start_server(env={"MEM_LIMIT": str(LIMIT)})
    idle, hog = at_work(server, "idle.ipynb"), at_work(server, "hog.ipynb")
    with enforcing(LIMIT, server, takes_server=True):
        hog.submit(WAYS["growing-list"])
        server.process.wait()
    server = start_server()
    death = server.wait_for_incident(kernel_id=idle.id, kind="death")
    assert death["rescue"]["state"] == "available"
    server.kernel(notebook="idle.ipynb").run(f"%restore\n{WORK_IS_BACK}")
    warning = server.wait_for_incident(lambda each: each["kernel_ended"], kind="warning")
    assert warning["diagnosis"]["summary"].startswith("Memory was running out")


def test_an_unused_runaway_makes_way_for_the_next_kernels_variables(start_server, home):
    """Half of the free space is for saves, and the older save is stretched to take it all."""
    server = start_server(f"--KernelDoctor.rescue_dir={home.data}", env={"MEM_LIMIT": str(LIMIT)})
    first = at_work(server)
    with enforcing(LIMIT, server):
        death = first.die(WAYS["slow-leak"])
    values = Path(saved(server, death)["save"], "values")
    first.await_next_life(death)
    os.truncate(values, 4 * shutil.disk_usage(home.data).free)
    second = at_work(server)
    with enforcing(LIMIT, server):
        restore(second, second.die(WAYS["slow-leak"]))
    second.run(WORK_IS_BACK)
    assert "no room" in rescue_of(server, death)["reason"]
    assert "no room" in reasons(restore(first, death))["rows"]
    first.run(WORK_IS_BACK)


def test_of_two_saves_that_a_kill_left_only_the_whole_one_stays(start_server):
    server = start_server(env={"MEM_LIMIT": str(LIMIT)})
    kernel = at_work(server, "work.ipynb")
    kernel.run(PEAK)
    whole = finished_save(kernel)
    newer = Path(shutil.copytree(whole, whole.with_name("newer")))
    about = json.loads((newer / "about.json").read_text())
    (newer / "about.json").write_text(
        json.dumps(about | {"id": "newer", "time": about["time"] + 1})
    )
    (newer / "index").write_text("")
    wait_for(lambda: list(server.home.data.glob("*/live/*.json")))
    for process in (server.process, psutil.Process(kernel.status()["pid"])):
        process.kill()
    server = start_server()
    server.wait_for_incident(kernel_id=kernel.id, kind="death")
    assert saves_of(kernel) == [whole]
    server.kernel(notebook="work.ipynb").run(f"%restore\n{WORK_IS_BACK}")


def test_a_merge_is_counted_and_its_tables_come_back(server):
    kernel = at_work(server)
    kernel.run("import pandas as pd\norders = pd.DataFrame({'k': [0, 1] * 8_000 + [2], 'x': 1.0})")
    with enforcing(LIMIT, server):
        death = kernel.die("pairs = orders.merge(orders[:-1], on='k', how='left')")
    assert "would have made 128,000,001 rows" in death["diagnosis"]["explanation"]
    assert "orders" in restore(kernel, death)["restored"]


def test_a_kernel_that_survives_notices_nothing(server):
    kernel = at_work(server)
    kernel.run(
        "import os, signal, psutil\nheard = []\nsignal.signal(17, lambda *_: heard.append(1))"
    )
    kernel.run("os.register_at_fork(before=lambda: heard.append(2))")
    kernel.run("peak = b'x' * int(0.7 * LIMIT)\nassert peak.count(b'x') == len(peak); del peak")
    save = finished_save(kernel)
    wait_for(lambda: not psutil.Process(kernel.status()["pid"]).children())
    kernel.run("assert heard == []")
    assert kernel.status()["copy"] is None
    assert {each["kind"] for each in server.incidents(kernel_id=kernel.id)} <= {"warning"}
    kernel.shut_down()
    wait_for(lambda: not save.exists(), "the end of the save")


def test_unchanged_data_is_not_written_again_and_the_offer_names_later_cells(server):
    kernel = at_work(server)
    kernel.run(peak_at(0.88, server))
    first = finished_save(kernel)
    size = (first / "values").stat().st_size
    kernel.run("batches[-1][-1] = -1; added = 1")
    kernel.run(peak_at(1.05, server))
    second = finished_save(kernel, other_than=first)
    assert 20 * MB < (second / "values").stat().st_size - size < 22 * MB  # It is `batches` alone.
    kernel.run("too_late = 1")
    death = kill(kernel)
    assert "ran after that: In [5], In [6]." in death["rescue"]["reason"]
    restore(kernel, death)
    kernel.run(f"assert (batches[-1][-1], added) == (-1, 1); batches[-1][-1] = 19\n{WORK_IS_BACK}")


def test_a_leak_soon_after_a_peak_has_a_save_of_its_own(server):
    kernel = at_work(server)
    kernel.run(peak_at(0.88, server))
    finished_save(kernel)
    kernel.run("later = 1")
    with enforcing(LIMIT, server):
        death = kernel.die(WAYS["slow-leak"])
    saved(server, death)
    assert "later" in restore(kernel, death)["restored"]


def test_so_has_an_array_that_cannot_fit_before_it_has_outgrown_that_peak(server):
    kernel = at_work(server)
    kernel.run(peak_at(0.88, server))
    first = finished_save(kernel)
    size = int(0.87 * LIMIT) - used_by(psutil.Process(server.process.pid))
    kernel.run(f"huge = np.empty(2 * LIMIT, 'u1'); huge[:{size}] = 1; time.sleep(2); del huge")
    assert finished_save(kernel, other_than=first).exists() and not first.exists()


def paused(server, gate):
    kernel = at_work(server)
    kernel.run(waiting_for(gate))
    request = kernel.submit("rows = []\nwhile len(rows) < LIMIT >> 22: rows.append(np.ones(2**19))")
    process = psutil.Process(kernel.status()["pid"])
    wait_for(lambda: (now := kernel.status()["saving"]) and now["paused"] and now["written"])
    wait_for(lambda: process.status() == psutil.STATUS_STOPPED)
    return kernel, request, process


def test_stop_works_during_the_pause(server, tmp_path):
    kernel, request, _ = paused(server, tmp_path / "never")
    server.api("POST", f"kernels/{kernel.id}/interrupt")
    assert kernel.collect(request).errors == ["KeyboardInterrupt: "]
    kernel.run("del rows")
    warning = server.wait_for_incident(
        lambda each: "was running out" in each["diagnosis"]["summary"], kernel_id=kernel.id
    )
    assert not any("Interrupt" in fix["text"] for fix in warning["diagnosis"]["fixes"])


def test_a_paused_kernel_goes_on_if_the_server_is_killed(start_server, tmp_path):
    server = start_server(env={"MEM_LIMIT": str(LIMIT)})
    _, _, process = paused(server, tmp_path / "never")
    forks = process.children(recursive=True)
    server.process.kill()
    wait_for(lambda: has_ended(process) or process.status() != psutil.STATUS_STOPPED)
    wait_for(lambda: all(map(has_ended, forks)))


def test_a_crash_replaces_the_save_ahead(server):
    kernel = at_work(server)
    kernel.run(PEAK)
    ahead = finished_save(kernel)
    death = kernel.die("later = 1\nimport os; os.abort()")
    wait_for(lambda: not ahead.exists())
    assert "later" in restore(kernel, death)["restored"]
