"""Signals and crash handlers inside the probe's own work. tests/stock has the comparisons."""

import psutil
import pytest

from tests.harness import SEGFAULT, wait_for
from tests.monitor.living_helpers import activity

STOCK = "--ServerApp.jpserver_extensions=jupyter_kerneldoctor=False"
RUN_PYTEST = (
    "import pytest, tempfile\n"
    "with tempfile.TemporaryDirectory() as empty:\n"
    "    pytest.main(['-q', '--disable-plugin-autoload', '-p', 'no:cacheprovider', empty])"
)
FAULTHANDLER_CHANGES = {
    "disable": "import faulthandler; faulthandler.disable()",
    "enable-disable": "import faulthandler; faulthandler.enable(); faulthandler.disable()",
    "pytest": RUN_PYTEST,
}


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def pid_of(kernel):
    return int(kernel.run("import os; print(os.getpid())").stdout)


@pytest.mark.parametrize("change", ["nothing", *FAULTHANDLER_CHANGES])
def test_a_library_keeps_its_fault_handler_and_a_real_crash_is_still_seen(
    kernel, load_victim, change
):
    kernel.run(f"{load_victim}\nvictim.install_fault_handler()")
    kernel.run(FAULTHANDLER_CHANGES.get(change, "pass"))
    assert kernel.run("print(victim.fault_and_recover())").stdout == "1\n"
    incident = kernel.die("x = 1\nvictim.write_nowhere()")
    assert (incident["exit"]["signal"], incident["cell"]["line"]) == ("SIGSEGV", 2)
    wait_for(lambda: has_ended(incident["kernel"]["pid"]), "the kernel to end")


def test_reading_the_stacks_keeps_no_local_alive(kernel, tmp_path):
    gate = tmp_path / "gate"
    kernel.run(f"""\
import gc, os, time, weakref
class Big: pass
def work():
    big = Big()
    while not os.path.exists({str(gate)!r}): time.sleep(0.01)
    return weakref.ref(big)
gc.disable()""")
    request = kernel.submit("reference = work()")
    wait_for(lambda: "work" in str(activity(kernel)["threads"]))
    gate.touch()
    kernel.collect(request)
    kernel.run("assert reference() is None")


INTERRUPTER = """
import signal, sys
def expire(*_): raise TimeoutError
signal.signal(signal.SIGALRM, expire)
def interrupt_at(call, after_the_cell, number):
    global ran, interrupted
    ran = interrupted = False
    def profile(frame, event, argument):
        nonlocal call
        global interrupted
        if event != "call" or "/probe/" not in frame.f_code.co_filename or ran != after_the_cell:
            return
        if after_the_cell and frame.f_code.co_name == "trigger":
            return  # As on entering IPython's own, which this calls: no code has begun to catch it.
        if get_ipython().parent_header["content"].get("code") == "ran = True":
            call -= 1
            if call == 0:
                interrupted = True
                signal.raise_signal(number)
    sys.setprofile(profile)
"""


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize(
    ("name", "error"), [("SIGINT", "KeyboardInterrupt: "), ("SIGALRM", "TimeoutError: ")]
)
def test_an_interrupt_during_our_work_around_a_cell_stops_the_cell(kernel, when, name, error):
    """A real signal, on entering each of the probe's functions in turn."""
    kernel.run(INTERRUPTER)
    for call in range(1, 40):
        kernel.run(f"interrupt_at({call}, {when == 'after'}, signal.{name})")
        result = kernel.run("ran = True", may_fail=True)
        interrupted, ran = kernel.run(
            "sys.setprofile(None); print(interrupted, ran)"
        ).stdout.split()
        if interrupted == "False":
            break
        assert "Error in callback" not in result.stdout + result.stderr, call
        assert (result.status, result.errors) == ("error", [error]), call
        assert ran == str(when == "after"), call
    assert call > 1, "the probe was never entered"
    cell = kernel.die(SEGFAULT, "fatal")["cell"]
    assert (cell["id"], cell["source"], cell["line"]) == ("fatal", SEGFAULT, 2)


SIGNAL_AT_EACH_STEP_OF_A_FORK = """\
import ctypes, itertools, os, sys
parent, libc, endings = os.getpid(), ctypes.PyDLL(None), []
def step(*_):
    global steps
    if os.getpid() != parent:
        steps -= 1
        if steps == 0: libc.kill(os.getpid(), 11)
def fork():
    sys.setprofile(step); child = os.fork(); sys.setprofile(None)
    if child == 0: os._exit(7 if steps > 0 else 0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
for steps in itertools.count(1):
    endings.append(fork())
    if endings[-1] != -11: break
print(len(endings) > 10, endings[-1])"""


def test_a_fatal_signal_ends_a_fork_however_young(kernel):
    assert kernel.run(SIGNAL_AT_EACH_STEP_OF_A_FORK).stdout == "True 7\n"
