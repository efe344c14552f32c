"""What a cell sees and does is the same as on stock: its process, its children and its signals."""

import pytest

from tests.harness import PATIENCE, loading
from tests.probe.test_no_harm import FAULTHANDLER_CHANGES
from tests.stock.ways import each_way

pytestmark = each_way

LOOK_AROUND = """\
import faulthandler, os, signal, sys, tempfile, threading
print(sorted(os.environ), sys.argv[0], sys.path, sys.flags, __doc__, os.isatty(1))
print(os.getsid(0) == os.getpgrp() == os.getpid(), signal.pthread_sigmask(0, []))
print([str(signal.getsignal(number)) for number in (6, 11, 15, 23)], faulthandler.is_enabled())
print([name for name in [*sys.modules, *dir()] if "kerneldoctor" in name])
print(sorted(vars(get_ipython().kernel)), os.popen("ls /proc/self/fd").read().split())
print(sorted(type(thread).__name__ for thread in threading.enumerate()))
print(os.popen("grep 'Sig[BI]' /proc/self/status").read())"""

CHILD = """\
import ctypes, faulthandler, os, sys
def look(_=None):
    return faulthandler.is_enabled(), [n for n in os.environ if n[:6] in ("PYTHON", "KERNEL")]
def crash(): ctypes.string_at(0)
def recover(library):
    victim = ctypes.CDLL(library)
    victim.install_fault_handler(); faulthandler.enable(); faulthandler.disable()
    sys.exit(victim.fault_and_recover())
"""
CHILDREN = f"""\
with open("child.py", "w") as file: file.write({CHILD!r})
import multiprocessing, os, pickle, subprocess, sys, traceback, child
for method in ("fork", "spawn", "forkserver"):
    context = multiprocessing.get_context(method)
    with context.Pool(1) as pool:
        print(pool.map(child.look, [0]), pool.map(os.system, ["exit 3"]))
    for work, arguments in ((child.crash, []), (child.recover, [victim._name])):
        process = context.Process(target=work, args=arguments); process.start(); process.join()
        print(process.exitcode)
print(subprocess.run([sys.executable, "-c", "import child; print(child.look()); child.crash()"],
    capture_output=True, timeout=60).returncode)
!{{sys.executable}} -uc 'import child; print(child.look()); child.crash()'
print(_exit_code, os.system("kill -ABRT $$") & 127, os.kill, pickle.loads(pickle.dumps(os.kill)))
class Holder: kill = os.kill
try: Holder().kill(2**30, 15)
except OSError as error:
    frames = traceback.extract_tb(error.__traceback__)
    print(repr(error), sys.version_info < (3, 11) or len(frames) == 1)"""

STATUS_OF = """\
import faulthandler, os, signal
def status_of(work):
    child = os.fork()
    if child == 0:
        signal.alarm(10)  # Ends a child that waits to be inspected.
        try: os._exit(work() or 0)
        finally: os._exit(99)
    status = os.waitpid(child, 0)[1]
    return os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status)
"""
FORKS_THAT_EXIT = f"""{STATUS_OF}\
import ctypes
print(status_of(lambda: ctypes.CDLL(None).exit(4)), victim.exit_in_forked_child(5))"""
FORKS_THAT_REUSE_DESCRIPTORS = f"""{STATUS_OF}\
import tempfile
def reuse(then):
    os.closerange(3, 1024)
    then([os.open(f"{{folder}}/{{n}}", os.O_CREAT | os.O_WRONLY) for n in range(100)])
def fork_and_write(files):
    status_of(lambda: all(os.write(file, b"x") for file in files))
for then in (fork_and_write, lambda files: victim.write_nowhere()):
    with tempfile.TemporaryDirectory() as folder:
        status = status_of(lambda: reuse(then))
        print(status, {{open(f"{{folder}}/{{n}}").read() for n in range(100)}})"""
A_LIBRARYS_FAULT_HANDLER = f"""{STATUS_OF}\
import contextlib, io
victim.install_fault_handler()
print([status_of(work) for work in (
    victim.fault_and_recover, victim.write_nowhere, os.abort, victim.crash_in_forked_child,
    lambda: [faulthandler.disable(), victim.fault_and_recover()][1],
)], victim.crash_in_forked_child(), end="")
for change in {list(FAULTHANDLER_CHANGES.values())}:
    with contextlib.redirect_stdout(io.StringIO()): exec(change)
    print("", victim.fault_and_recover(), end="")"""

# Sending a signal makes the probe write an event. At each line of that, another is sent.
REENTRY = """\
import ctypes, os, signal, sys, threading, time
def send(*_): os.kill(os.getpid(), signal.SIGWINCH)
def on_thread(*_):
    thread = threading.Thread(target=send, daemon=True); thread.start(); thread.join()
class Finalized: __del__ = send
def in_native_fork():
    # The child would hang, on stock too, if another thread had asked for the GIL.
    usual = sys.getswitchinterval(); sys.setswitchinterval(1000); time.sleep(usual)
    child = ctypes.PyDLL(None).fork()
    if child == 0: send(); os._exit(0)
    sys.setswitchinterval(usual)
    os.waitpid(child, 0)
def in_handler(handler):
    signal.signal(signal.SIGUSR1, handler)
    ctypes.PyDLL(None)["raise"](signal.SIGUSR1)
def trace(*_):
    global entered
    entered = True
    {}
    return trace
entered = False
sys.settrace(trace); send(); sys.settrace(None)
print(entered)"""
A_HANDLER_THAT_RAISES = """\
import os, signal
def expire(*_):
    global has_expired
    has_expired = True
    raise TimeoutError
signal.signal(signal.SIGALRM, expire)
raised = 0
for turn in range(300):
    has_expired = False
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.0002 + turn / 1e6)
        while not has_expired: os.kill(os.getpid(), signal.SIGWINCH)
    except TimeoutError:
        raised += 1
print(raised)"""
# The collector runs at each allocation in turn while a command's crash is noted.
A_FINALIZER_THAT_WAITS = """\
import gc, os, threading
class Cycle:
    def __init__(self): self.itself = self
    def __del__(self):
        thread = threading.Thread(target=int); thread.start(); thread.join()
def crash(): return os.system("kill -SEGV $$") & 127
usual, statuses = gc.get_threshold(), set()
for allocations in range(1, 60):
    gc.collect(0); Cycle(); gc.set_threshold(allocations)
    statuses.add(crash())
    gc.set_threshold(*usual)
gc.collect()
print(statuses)"""
NEAR_THE_RECURSION_LIMIT = """\
import os, signal
def descend():
    try: descend()
    except RecursionError: os.kill(os.getpid(), signal.SIGWINCH)
descend(); print("back")"""
MANY_SIGNALS_AT_ONCE = """\
import signal, threading
numbers, seen = range(42, 62), []
for number in numbers: signal.signal(number, lambda number, frame: seen.append(number))
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
for number in numbers: signal.pthread_kill(threading.get_ident(), number)
signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)
print(len(seen))"""

# Each has the end of what it prints, which shows that it did on stock what it is meant to do.
CELLS = {
    "children": (CHILDREN, "'No such process') True\n"),
    "forks-that-exit": (FORKS_THAT_EXIT, "4 5\n"),
    "forks-that-reuse-descriptors": (FORKS_THAT_REUSE_DESCRIPTORS, "0 {'x'}\n-11 {''}\n"),
    "kill-in-a-handler": (REENTRY.format("in_handler(send)"), "True\n"),
    "kill-on-a-handlers-thread": (REENTRY.format("in_handler(on_thread)"), "True\n"),
    "kill-in-a-finalizer": (REENTRY.format("Finalized()"), "True\n"),
    "kill-in-a-native-fork": (REENTRY.format("in_native_fork()"), "True\n"),
    "a-handler-that-raises": (A_HANDLER_THAT_RAISES, "300\n"),
    "a-finalizer-that-waits": (A_FINALIZER_THAT_WAITS, "{11}\n"),
    "many-signals-at-once": (MANY_SIGNALS_AT_ONCE, "20\n"),
    "near-the-recursion-limit": (NEAR_THE_RECURSION_LIMIT, "back\n"),
    "a-librarys-fault-handler": (A_LIBRARYS_FAULT_HANDLER, "[1, -11, -6, 11, 1] 11 1 1 1"),
}


def run(kernel, source):
    return kernel.run(source).replace(str(kernel.home.path), "HOME")


def test_the_kernel_looks_the_same(ways, way):
    assert "\nTrue set()\n" in ways.compare(run, way, LOOK_AROUND, shared=True)


@pytest.mark.parametrize("name", CELLS)
def test_a_cell(ways, way, name, victim_library):
    source, ending = CELLS[name]
    printed = ways.compare(run, way, f"{loading(victim_library)}\n{source}", shared=True)
    assert printed.endswith(ending)
    assert name != "children" or printed.count("-11") == 5


def answer_input(kernel):
    request = kernel.submit("print(input())")
    kernel.client.get_stdin_msg(timeout=PATIENCE)
    kernel.client.input("typed")
    return "".join(each["text"] for each in kernel.outputs(request))


def test_input(ways, way):
    assert ways.compare(answer_input, way, shared=True) == "typed\n"


def count_in_order(kernel, runs):
    return sum(kernel.run("os.system('echo A'); print('B')") == "A\nB\n" for _ in range(runs))


def test_native_and_python_output_are_in_order_as_often(ways, way):
    attempts = []
    with ways.kernel("stock") as stock, ways.kernel(way) as watched:
        for _ in range(3):
            # In turns, so that both meet the same load.
            turns = [[count_in_order(each, 10) for each in (stock, watched)] for _ in range(15)]
            on_stock, on_watched = map(sum, zip(*turns, strict=True))
            attempts.append({"stock": on_stock, way: on_watched})
            if on_stock and on_watched >= on_stock - 20:
                return
    pytest.fail(f"in order, of 150: {attempts}")
