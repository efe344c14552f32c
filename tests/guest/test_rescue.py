"""A kept copy under a real limit."""

import signal

import pytest

from tests.guest.conftest import V2
from tests.harness import wait_for
from tests.monitor.rescue.helpers import copy_of, crash, has_ended, restore, why_dropped

pytestmark = [pytest.mark.guest, pytest.mark.timeout(1800)]

LONG_HOLD = "--KernelDoctor.hold_seconds=60"  # Emulation is tens of times slower.
WORK = "work = b'x' * (160 << 20)"
# Each fits beside the server alone, and not beside the copy as well.
SLOWLY = (
    "import time\nheld = []\nfor _ in range(95): held.append(b'x' * (4 << 20)); time.sleep(0.05)"
)
AT_ONCE = "held = b'x' * (380 << 20)"


@pytest.mark.parametrize("kills_all", [False, True] if V2 else [False])
def test_a_copy_never_gets_a_living_kernel_killed(start_server, box, kills_all):
    if kills_all:  # As Kubernetes has it.
        (box.path / "memory.oom.group").write_text("1")
    server = start_server(LONG_HOLD, prefix=box.prefix)
    kernel = server.kernel()
    for growth in (SLOWLY, AT_ONCE):
        incident = crash(kernel, WORK)
        kernel.await_next_life(incident)
        copy = copy_of(kernel)
        kernel.run(growth)
        print(why_dropped(server, incident, copy))
        kernel.run("del held")
    assert len(server.incidents(kind="death")) == 2


def test_the_oom_killer_takes_the_copy_first_if_the_server_cannot_act(start_server, box):
    server = start_server(LONG_HOLD, prefix=box.prefix)
    kernel = server.kernel()
    incident = crash(kernel, WORK)
    kernel.await_next_life(incident)
    copy = copy_of(kernel)
    stop = f"import os; os.kill({server.process.pid}, {int(signal.SIGSTOP)})"
    request = kernel.submit(f"{stop}\n{AT_ONCE}")
    wait_for(lambda: has_ended(copy))
    server.process.send_signal(signal.SIGCONT)
    assert kernel.collect(request).status == "ok"
    assert "memory" in why_dropped(server, incident, copy)


def test_the_largest_copy_that_is_kept_can_be_restored(start_server, box):
    server = start_server(LONG_HOLD, prefix=box.prefix)
    kernel = server.kernel()
    restore(kernel, crash(kernel, WORK))
    kernel.run("assert len(work) == 160 << 20")
    death = kernel.die("block = b'x' * (1200 << 20)")
    assert death["rescue"]["state"] == "none" and "out-of-memory" in death["rescue"]["reason"]
