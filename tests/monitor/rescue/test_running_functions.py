"""The variables of the functions that were running come back under `crashed`."""

from tests.monitor.rescue.helpers import crash, reasons, restore
from tests.monitor.rescue.twins import kernel_beside

TRAIN = """\
import ctypes, steps
data = [1, 2]
def train(rows, epochs):
    history, log = [], open("log.txt", "w")
    for epoch in range(epochs):
        history.append(epoch)
        steps.step(epoch, ctypes)"""
STEPS = "def step(epoch, ctypes):\n    rate = epoch / 2\n    if epoch == 99: ctypes.string_at(0)"


def test_locals_come_back_and_the_restore_says_so(server):
    kernel = kernel_beside(server, {"steps.py": STEPS})
    answer = restore(kernel, crash(kernel, TRAIN, "train(data, 200)"))
    assert "`crashed`" in answer["note"] and "crashed.train.history" in answer["note"]
    assert list(reasons(answer)) == ["crashed.train.log"]
    assert answer["restored_count"] == answer["count"]
    kernel.run("assert crashed.train.history == list(range(100)) and crashed.train.rows is data")
    kernel.run("assert crashed.step.rate == 49.5 and sorted(vars(crashed)) == ['step', 'train']")

    restore(kernel, kernel.die("def again(n=5): ctypes.string_at(0)\nagain()"))
    kernel.run("assert (crashed.again.n, crashed.earlier.train.epoch) == (5, 99)")


def test_the_users_own_name_is_left_alone(kernel):
    setup = "import ctypes\ncrashed = False\ndef go(n): go(n - 1) if n else ctypes.string_at(0)"
    assert "`crashed_`" in restore(kernel, crash(kernel, setup, "go(1)"))["note"]
    kernel.run("assert crashed is False and (crashed_.go.n, crashed_.go_2.n) == (1, 0)")


def test_local_arrays_are_held_like_others(kernel):
    setup = "import ctypes\ndef go(n):\n    raw = bytearray(n)\n    ctypes.memset(1 << 40, 0, 8)"
    incident = crash(kernel, setup, "go(3)")
    assert list(reasons(restore(kernel, incident))) == ["crashed.go.raw"]
    kernel.run("%restore crashed.go.raw\nassert len(crashed.go.raw) == crashed.go.n")
