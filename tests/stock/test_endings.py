"""A kernel ends with the status that it has on stock, and its children meet the same fate."""

import json
import shutil
import signal

import psutil
import pytest

from tests.harness import PATIENCE, loading, wait_for
from tests.stock.ways import Ways, each_way, state_of

pytestmark = each_way

RESET = "import signal\nfor n in (signal.SIGURG, 39, 40): signal.signal(n, signal.SIG_DFL)\n"
START_WORKERS = """\
import multiprocessing, subprocess, time
pool = multiprocessing.get_context("fork").Pool(2, time.sleep, [600])  # Idle workers would end.
job = subprocess.Popen(["sleep", "600"])"""


def end(kernel, source):
    kernel.submit(source)
    return kernel.await_end()


@pytest.mark.parametrize(
    ("source", "status"),
    [(RESET + "victim.say_and_exit(b'', 8)", 8), (RESET + "victim.write_nowhere()", -11)],
    ids=["exit", "fault"],
)
def test_the_status_whatever_the_handlers(ways, way, victim_library, source, status):
    assert ways.compare(end, way, f"{loading(victim_library)}\n{source}") == status


def use_fault_handler_at_exit(kernel, load_victim):
    source = (
        f"{load_victim}\nimport atexit, pathlib\nvictim.install_fault_handler()\n"
        "atexit.register(lambda write=pathlib.Path('result').write_text, victim=victim: "
        "write(str(victim.fault_and_recover())))\nexit()"
    )
    return end(kernel, source), (kernel.home.root / "result").read_text()


def test_a_librarys_fault_handler_works_until_the_kernel_has_exited(ways, way, load_victim):
    assert ways.compare(use_fault_handler_at_exit, way, load_victim) == (0, "1")


def end_with_workers_and_restart(kernel, source):
    """Restarts as Jupyter's restarter does, on the ports that the workers have inherited."""
    kernel.run(START_WORKERS)
    workers = psutil.Process(kernel.pid).children()
    try:
        if source:
            kernel.submit(source)
        else:
            kernel.process.kill()
        status = kernel.process.wait(PATIENCE)
        wait_for(lambda: state_of(kernel.watcher) == "ended" if len(kernel.family) > 1 else True)
        seen = [status, *map(state_of, workers)]
        kernel.manager.restart_kernel(now=True)
        wait_for(lambda: {*map(state_of, workers)} == {"ended"}, "the end of the workers")
    finally:
        for each in workers:
            if state_of(each) != "ended":
                each.kill()
    kernel.reconnect()
    return [*seen, kernel.run("print('restarted')")]


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("import ctypes; ctypes.CDLL(None).exit(1)", 1),
        ("import ctypes; ctypes.string_at(0)", -signal.SIGSEGV),
        (None, -signal.SIGKILL),
    ],
    ids=["exit", "fault", "launched-process-killed"],
)
def test_workers_live_until_the_restart_and_no_longer(ways, way, source, status):
    seen = ways.compare(end_with_workers_and_restart, way, source)
    assert seen == [status, "alive", "alive", "alive", "restarted\n"]


def kill_group_with_workers(kernel):
    kernel.run(START_WORKERS)
    workers = psutil.Process(kernel.pid).children()
    if len(kernel.family) > 1:
        kernel.watcher.kill()  # Nothing here may depend on it.
    kernel.manager.signal_kernel(signal.SIGKILL)
    wait_for(lambda: {*map(state_of, workers)} == {"ended"}, "the end of the workers")
    return kernel.await_end()


def test_killing_the_group_ends_the_workers(ways, way):
    assert ways.compare(kill_group_with_workers, way) == -signal.SIGKILL


def end_by_a_signal_of_the_hold(kernel):
    handled = kernel.run("print(open('/proc/self/status').read().split('SigCgt:')[1].split()[0])")
    kernel.manager.signal_kernel(39)
    return int(handled, 16) >> 34, kernel.await_end()


def test_with_hold_seconds_of_zero_there_is_no_hold(tmp_path, way):
    with Ways(tmp_path) as ways:
        settings = json.dumps({"KernelDoctor": {"hold_seconds": 0}})
        (ways.homes[way].config / "jupyter_kerneldoctor_config.json").write_text(settings)
        assert ways.compare(end_by_a_signal_of_the_hold, way) == (0, -39)


def use_and_crash_a_jvm(kernel):
    kernel.run(
        "import faulthandler, jpype\n"
        "jpype.startJVM('-XX:ErrorFile=hs_err.log', '-XX:-CreateCoredumpOnCrash')\n"
        "faulthandler.disable()\n"
        "field = jpype.JClass('sun.misc.Unsafe').class_.getDeclaredField('theUnsafe')\n"
        "field.setAccessible(True)"
    )
    # The JVM turns a segfault of its own into an exception.
    error = kernel.run("jpype.java.io.File('a').compareTo(None)")
    status = end(kernel, "field.get(None).putAddress(0, 0)")
    report = (kernel.home.root / "hs_err.log").read_text(errors="replace")
    return "NullPointerException" in error, status, "SIGSEGV" in report, "Unsafe" in report


@pytest.mark.skipif(not shutil.which("java"), reason="needs a JVM")
def test_a_jvm_handles_its_faults_and_writes_its_error_file(ways, way):
    assert ways.compare(use_and_crash_a_jvm, way) == (True, 1, True, True)
