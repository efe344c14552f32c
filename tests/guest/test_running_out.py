"""Variables outlive real kills for memory, and a cell that fits is never killed because of us.

KERNELDOCTOR_TEST_TIMES says how often each kill is repeated. At most one in twenty may fail."""

import os
import uuid

import psutil
import pytest

from tests.guest.conftest import V2
from tests.harness import Home, wait_for
from tests.monitor.rescue.running_out import WAYS, WORK, WORK_IS_BACK

pytestmark = [pytest.mark.guest, pytest.mark.timeout(0)]

TIMES = int(os.environ.get("KERNELDOCTOR_TEST_TIMES", "1"))
SETTINGS = ["cgroup", "whole-group", "no-cgroup"] if V2 else ["cgroup"]
# Linux refuses one request for more than the machine has, and kills only for a smaller one.
MACHINE_LIMIT = int(0.98 * psutil.virtual_memory().total / 1.5)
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
        self.server = start_server(prefix=self._prefix)

    def at_work(self, notebook):
        kernel = self.server.kernel(notebook=notebook)
        kernel.run(f"LIMIT = {self.limit}\n{WORK}")
        return kernel

    def comes_back(self, way):
        notebook = f"{uuid.uuid4().hex[:8]}.ipynb"
        kernel = hog = self.at_work(notebook)
        if way == "another-kernel":
            hog = self.server.kernel()
            hog.run("import numpy as np")
        if not self.kills_all:  # Or Linux would end only the worker, or the other kernel.
            kernel.run(
                "open('/proc/self/oom_score_adj', 'w').write('900')" * (way == "another-kernel")
            )
        hog.submit(WAYS.get(way, WAYS["growing-list"]))
        if self.kills_all:
            wait_for(lambda: self.server.process.poll() is not None, "the kill")
            self.server = self._start(prefix=self._prefix)
        death = self.server.wait_for_incident(kernel_id=kernel.id, kind="death")
        self.server.end_all_kernels()
        result = self.server.kernel(notebook=notebook).run(
            f"%restore\n{WORK_IS_BACK}", may_fail=True
        )
        self.server.end_all_kernels()
        self.server.request("DELETE", f"api/kerneldoctor/incidents/{death['id']}/restore")
        print(way, death["diagnosis"]["cause"], death["rescue"]["reason"], result)
        return result.status == "ok"


@pytest.mark.parametrize("setting", SETTINGS)
def test_variables_come_back_after_each_kind_of_kill(setting, box, start_server):
    session = Session(setting, box, start_server)
    # Unless the whole group is killed, the workers die and the kernel keeps its variables.
    ways = [way for way in (*WAYS, "another-kernel") if session.kills_all or way != "workers"]
    failures = {way: sum(not session.comes_back(way) for _ in range(TIMES)) for way in ways}
    print("Failures in", TIMES, failures)
    assert max(failures.values()) <= TIMES // 20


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
