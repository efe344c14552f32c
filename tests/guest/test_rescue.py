"""A save under a real limit, on a real disk."""

import pytest

from tests.guest.conftest import MB, V2
from tests.monitor.rescue.helpers import crash, restore, saved, waiting_for

pytestmark = [pytest.mark.guest, pytest.mark.timeout(1800)]

# Emulation is tens of times slower, and files elsewhere in the guest are memory.
FLAGS = ("--KernelDoctor.hold_seconds=60", "--KernelDoctor.rescue_dir=/disk")
FILL = """\
import numpy
def used(): return int(open({usage!r}).read()) - cached()
def cached():
    stat = dict(line.split() for line in open({stat!r}))
    return int(stat["active_file"]) + int(stat["inactive_file"])
arrays = []
while used() < {goal}: arrays.append(numpy.full(1 << 19, len(arrays)))
print(len(arrays))"""


@pytest.fixture(params=[False, True] if V2 else [False], ids=lambda each: f"kills-all-{each}")
def server(request, start_server, box):
    if request.param:  # As Kubernetes has it.
        (box.path / "memory.oom.group").write_text("1")
    return start_server(*FLAGS, prefix=box.prefix)


@pytest.fixture
def box(box):
    (box.path / ("memory.max" if V2 else "memory.limit_in_bytes")).write_text(str(1000 * MB))
    return box


def test_a_kernel_at_90_percent_of_the_limit(server, box):
    kernel = server.kernel()
    usage = str(box.path / ("memory.current" if V2 else "memory.usage_in_bytes"))
    fill = FILL.format(usage=usage, stat=str(box.path / "memory.stat"), goal=900 * MB)
    count = int(kernel.run(fill).stdout)
    assert restore(kernel, crash(kernel))["skipped"] == []
    kernel.run(
        f"assert len(arrays) == {count}\nfor n, a in enumerate(arrays): assert (a == n).all()"
    )
    assert len(server.incidents(kind="death")) == 1


def test_a_save_never_gets_the_new_kernel_killed(server):
    kernel = server.kernel()
    incident = crash(kernel, f"answer = 42; work = b'x' * {400 * MB}\n{waiting_for('/nowhere')}")
    kernel.await_next_life(incident)
    kernel.run("held = []\nfor _ in range(160): held.append(b'x' * (4 << 20))\ndel held")
    assert "cut short" in saved(server, incident)["reason"]
    assert "answer" in restore(kernel, incident)["restored"]
    assert len(server.incidents(kind="death")) == 1
