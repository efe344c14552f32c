"""Variables outlive real kills for memory, and a cell that fits is never killed because of us.

KERNELDOCTOR_TEST_TIMES says how often each kill is repeated. At most one in twenty may fail."""

import os
import time
import uuid
from collections import Counter

import psutil
import pytest

from tests.guest.conftest import MB, V2, Box
from tests.harness import Home, wait_for
from tests.monitor.rescue.helpers import reasons, restore
from tests.monitor.rescue.running_out import WAYS, WORK, WORK_IS_BACK
from tests.standalone.launchers import Editor

pytestmark = [pytest.mark.guest, pytest.mark.timeout(0)]

TIMES = int(os.environ.get("KERNELDOCTOR_TEST_TIMES", "1"))
SETTINGS = ["cgroup", "whole-group", "no-cgroup"] if V2 else ["cgroup"]
# Linux refuses one request for more than the machine has, and kills only for a smaller one.
MACHINE_LIMIT = int(0.98 * psutil.virtual_memory().total / 1.5)
NOTEBOOK = "work.ipynb"
# Or Linux would end only a worker, or the other kernel.
BE_KILLED_FIRST = """\
import os
def rank(points):
    with open("/proc/self/oom_score_adj", "w") as file: file.write(points)
rank("900"); os.register_at_fork(after_in_child=lambda: rank("0"))"""
PEAK = """\
def used():
    stat = dict(line.split() for line in open({stat!r}))
    cached = ("active_file", "inactive_file", "slab_reclaimable")
    return int(open({usage!r}).read()) - sum(int(stat.get(each, 0)) for each in cached)
print(used() >> 20, "MB before a peak of", {share})
peak = np.ones(int({share} * LIMIT - used()) // 8); del peak"""


@pytest.fixture
def home():
    return Home(f"/disk/{uuid.uuid4().hex[:8]}")


class Session:
    """A server under one kind of limit, which is started again if it is killed."""

    def __init__(self, setting, box, start_server):
        if setting == "whole-group":  # As Kubernetes has it.
            (box.path / "memory.oom.group").write_text("1")
        self.kills_all, self._start = setting == "whole-group", start_server
        self.limit, self._prefix = (
            (MACHINE_LIMIT, ()) if setting == "no-cgroup" else (box.limit, box.prefix)
        )
        self.server, self.kernel = start_server(prefix=self._prefix), None

    def at_work(self, notebook):
        kernel = self.server.kernel(notebook=notebook)
        kernel.run(f"LIMIT = {self.limit}\n{WORK}")
        return kernel

    def comes_back(self, way):
        """The kernel that was restored is the next to be killed, as it is for a user."""
        began = time.monotonic()
        kernel = hog = self.kernel or self.at_work(NOTEBOOK)
        known = {each["id"] for each in self.server.incidents(kind="death")}
        if way == "another-kernel":
            hog = self.server.kernel()
            hog.run("import numpy as np")
        if not self.kills_all and way in ("another-kernel", "workers"):
            kernel.run(BE_KILLED_FIRST)
        hog.submit(WAYS.get(way, WAYS["growing-list"]))
        if self.kills_all:
            wait_for(lambda: self.server.process.poll() is not None, "the kill")
            self.server = self._start(prefix=self._prefix)
        death = self.server.wait_for_incident(
            lambda each: each["id"] not in known, kernel_id=kernel.id, kind="death"
        )
        if self.kills_all:
            kernel = self.server.kernel(notebook=NOTEBOOK)
        else:
            if hog is not kernel:
                hog.shut_down()
            kernel.await_next_life(death)
        result = kernel.run(f"%restore\n{WORK_IS_BACK}", may_fail=True)
        for each in self.server.incidents(kind="death"):  # The guest's disk is small.
            self.server.request("DELETE", f"api/kerneldoctor/incidents/{each['id']}/restore")
        took = f"{time.monotonic() - began:.0f} s"
        print(way, took, death["diagnosis"]["cause"], death["rescue"]["reason"], result)
        self.kernel = kernel if result.status == "ok" else self.server.end_all_kernels()
        return result.status == "ok"


@pytest.mark.parametrize("setting", SETTINGS)
def test_variables_come_back_after_each_kind_of_kill(setting, box, start_server):
    session, ways = Session(setting, box, start_server), (*WAYS, "another-kernel")
    failures = Counter(way for way in ways * TIMES if not session.comes_back(way))
    print("Failures in", TIMES, "of each:", dict(failures))
    assert max(failures.values(), default=0) <= TIMES // 20


@pytest.mark.parametrize("setting", SETTINGS[:2][-1:])
def test_cells_that_nearly_fill_the_memory_finish(setting, box, start_server):
    session, count = Session(setting, box, start_server), 5 * TIMES
    usage = box.path / ("memory.current" if V2 else "memory.usage_in_bytes")
    for at in range(count):
        if at % 2 == 0:  # A new kernel is always saved.
            session.server.end_all_kernels()
            kernel = session.at_work(None)
        share = 0.98 - 0.18 * at / (count - 1)
        peak = PEAK.format(stat=str(box.path / "memory.stat"), usage=str(usage), share=share)
        print(kernel.run(peak).stdout)
        wait_for(lambda kernel=kernel: kernel.status()["saving"] is None)
    assert session.server.incidents(kind="death") == []


@pytest.mark.skipif(not V2, reason="needs cgroup v2")
def test_memory_high_counts_as_the_limit(box, start_server):
    """Linux only slows the kernel down there, and a program such as systemd-oomd then kills it."""
    (box.path / "memory.max").write_text("max")
    (box.path / "memory.high").write_text(str(box.limit))
    session = Session("cgroup", box, start_server)
    kernel = session.at_work(NOTEBOOK)
    process = psutil.Process(kernel.status()["pid"])
    kernel.submit(WAYS["growing-list"])
    wait_for(lambda: int((box.path / "memory.current").read_text()) > box.limit + MB)
    process.kill()
    restore(kernel, session.server.wait_for_incident(kind="death"))
    kernel.run(WORK_IS_BACK)


@pytest.mark.skipif(not V2, reason="once is enough")
def test_in_an_editor(box, home):
    editors = [Editor(home, way) for way in ("enable", "stock")]
    editors[0].prefix = box.prefix
    dying = editors[0].start()
    wait_for(lambda: "watch: full" in home.cli("status").stdout)
    assert dying.run(f"LIMIT = {box.limit}\n{WORK}") == ""
    assert dying.run(WAYS["one-array"]) == "KernelDied"
    dying.close()
    new = editors[1].start()
    assert "Restored" in new.run("%restore") and new.run(WORK_IS_BACK) == ""
    new.close()


@pytest.mark.skipif(not V2, reason="once is enough")
def test_twenty_million_small_objects_cost_no_other_variable(start_server):
    session = Session("whole-group", box := Box(1500), start_server)
    kernel = session.at_work(NOTEBOOK)
    kernel.run("numbers = np.arange(2e7).tolist()")
    began = time.monotonic()
    kernel.submit(WAYS["growing-list"])
    wait_for(lambda: session.server.process.poll() is not None, "the kill", timeout=1800)
    print(f"Killed after {time.monotonic() - began:.0f} s")
    server = start_server(prefix=box.prefix)
    kernel, death = server.kernel(notebook=NOTEBOOK), server.wait_for_incident(kind="death")
    answer = server.api("POST", f"kerneldoctor/incidents/{death['id']}/restore")
    print(answer["restored"], reasons(answer))
    kernel.run(WORK_IS_BACK)
    if "numbers" not in reasons(answer):
        kernel.run("assert np.array_equal(numbers, np.arange(2e7))")
