"""What needs swap, a lost disk, a GPU or macOS to happen for real."""

from types import SimpleNamespace

import pytest

from jupyter_kerneldoctor.model import Activity, NativeFrame, PythonFrame, WorkerActivity
from jupyter_kerneldoctor.monitor.activity.sampling import ActivitySample
from jupyter_kerneldoctor.monitor.evidence.hangs import deadlock_kinds
from jupyter_kerneldoctor.system.linux.thread_wording import doing
from jupyter_kerneldoctor.system.linux.waits import ProcessWaits, Wait

IN_NUMPY = [PythonFrame("/e/site-packages/numpy/linalg/_linalg.py", 9, "svd")]


@pytest.mark.parametrize(
    ("state", "where", "is_swapping", "words"),
    [
        ("D", "folio_wait_bit_common", True, "swapping"),
        ("R", "0", True, "swapping"),
        ("D", "folio_wait_bit_common", False, "waiting for a disk or a network drive"),
        ("D", "rpc_wait_bit_killable", True, "waiting for a disk or a network drive"),
        ("T", "do_signal_stop", False, "stopped by a signal or a debugger"),
        ("S", "futex_wait_queue", False, "waiting on a lock"),
        ("R", "0", False, "computing in numpy"),
    ],
)
def test_a_thread_whose_call_is_not_shown(state, where, is_swapping, words):
    wait = Wait(0, 0, "python", state, where)
    assert doing(ProcessWaits(0), wait, IN_NUMPY, (), is_swapping).words == words


def test_with_only_a_python_stack():
    assert doing(ProcessWaits(0), None, IN_NUMPY, ()).words == "running in numpy"


@pytest.mark.parametrize(
    ("library", "kind"),
    [
        ("/usr/lib/libcuda.so.570.86", "fork-cuda"),
        ("/e/torch/lib/libgomp-a34b3233.so.1", "fork-openmp"),
        ("/e/lib/libiomp5.so", "fork-openmp"),
        ("/e/libomptarget.so", "fork"),
    ],
)
def test_the_library_that_a_fork_is_stuck_in(library, kind):
    worker = WorkerActivity(7, "", native_stack=(NativeFrame(None, library),))
    family = SimpleNamespace(self_locked_forks=lambda: [ProcessWaits(7)])
    look = ActivitySample(
        Activity("busy", 60, "", workers=(worker,)), family, (), False, False, True
    )
    assert next(deadlock_kinds(look, lost_worker=False)) == kind
