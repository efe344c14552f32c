"""A signal does what it does on stock, whether it is sent to one process, a group or a tree."""

import os
import signal
import subprocess

import psutil
import pytest

from tests.harness import PATIENCE, wait_for
from tests.standalone.launchers import RUN, Editor, Manager, incidents
from tests.stock.ways import WAITS, each_client_and_way, each_way, state_of

NOT_SENT = ("SIGKILL", "SIGSTOP", "SIGCHLD", "SIGPIPE", "SIGXFSZ")
LAST = int(signal.SIGRTMAX)
# SIGCONT cancels a stop signal that is still pending, so it is sent apart.
SIGNALS = sorted(
    map(int, signal.valid_signals() - {LAST, signal.SIGCONT, *map(vars(signal).get, NOT_SENT)})
)
NOTE_SIGNALS = f"""\
import os, signal, time
def note_signals(name):
    file, seen = os.open(name, os.O_CREAT | os.O_WRONLY | os.O_TRUNC), []
    def note(number, frame):
        os.write(file, b"%d " % number); seen.append(number)
    earlier = {{n: signal.signal(n, note) for n in {[*SIGNALS, int(signal.SIGCONT), LAST]}}}
    note(0, None)
    while {LAST} not in seen: time.sleep(0.005)
    for number, handler in earlier.items(): signal.signal(number, handler or signal.SIG_DFL)
# From Python 3.12 on a fork warns, on stock too, and the warning holds the pid.
__import__("warnings").filterwarnings("ignore", "This process .* is multi-threaded")
child = os.fork()
if child == 0:
    try: note_signals("child")
    finally: os._exit(0)
note_signals("kernel")
os.kill(child, {LAST}); print(os.waitpid(child, 0)[1])"""
START_CHILD = "import subprocess; child = subprocess.Popen(['sleep', '600']); print(child.pid)"


def send(kernel, number, to_all):
    """Sends it as the client does, or to the one process that the client launched."""
    if not to_all:
        kernel.process.send_signal(number)
    elif isinstance(kernel, Manager):
        kernel.manager.signal_kernel(number)
    else:
        kernel.signal_tree(number)


def handle_each_signal(kernel, to_all):
    files = [kernel.home.root / name for name in ("kernel", "child")]

    def noted(file):
        return sorted(map(int, file.read_text().split()))

    def await_all(numbers):
        for file in files[: 1 + to_all]:
            wait_for(lambda file=file: {*numbers} <= {*noted(file)}, f"signals in the {file.name}")

    for file in files:
        file.write_text("")
    request = kernel.submit(NOTE_SIGNALS)
    wait_for(lambda: all(map(noted, files)), "the handlers")
    for numbers in (SIGNALS, [signal.SIGCONT]):
        for number in numbers:
            send(kernel, number, to_all)
        await_all(numbers)
    send(kernel, LAST, to_all=False)  # Behind any signal that is passed on a second time.
    return "".join(each["text"] for each in kernel.outputs(request)), *map(noted, files)


@each_client_and_way
@pytest.mark.parametrize("to_all", [True, False], ids=["to-all", "to-one"])
def test_each_signal_is_handled_once(ways, client, way, to_all):
    seen = ways.compare(handle_each_signal, way, to_all, client=client, shared=True)
    everything = sorted([0, *SIGNALS, signal.SIGCONT, LAST])
    assert seen == ("0\n", everything, everything if to_all else [0, LAST])


def stop_and_continue(kernel, to_all, continues_itself):
    process, child = psutil.Process(kernel.pid), psutil.Process(int(kernel.run(START_CHILD)))
    send(kernel, signal.SIGSTOP, to_all)
    for each in [process, child][: 1 + to_all]:
        wait_for(lambda each=each: state_of(each) == "stopped", "the stop")
    seen, request = [state_of(child)], kernel.submit("print('again')")
    if continues_itself:  # by the pid that a cell sees
        os.kill(kernel.pid, signal.SIGCONT)
    else:
        send(kernel, signal.SIGCONT, to_all)
    seen.append("".join(each["text"] for each in kernel.outputs(request)))
    wait_for(lambda: state_of(kernel.family[0]) == "alive", "the launched process to go on")
    return [*seen, state_of(child), kernel.run("child.kill(); print(child.wait())")]


@each_client_and_way
@pytest.mark.parametrize(
    ("to_all", "continues_itself"),
    [(True, False), (False, False), (False, True)],
    ids=["to-all", "to-one", "continued-by-its-own-pid"],
)
def test_stop_and_continue(ways, client, way, to_all, continues_itself):
    arguments = to_all, continues_itself
    seen = ways.compare(stop_and_continue, way, *arguments, client=client, shared=True)
    assert seen == ["stopped" if to_all else "alive", "again\n", "alive", "-9\n"]


def interrupt_and_shut_down(kernel):
    earlier = incidents(kernel.home)
    seen = [kernel.run("import sys, tempfile; print(sys.argv[0], tempfile.tempdir)")]
    interrupts = [kernel.interrupt, lambda: kernel.process.send_signal(signal.SIGINT)]
    if isinstance(kernel, Manager):
        message = kernel.client.session.msg("interrupt_request", {})
        interrupts.append(lambda: kernel.client.control_channel.send(message))
    for interrupt in interrupts:
        kernel.run(START_CHILD)
        outputs = kernel.outputs(kernel.submit(WAITS))
        next(outputs)
        interrupt()
        seen += [each["ename"] for each in outputs]
        seen.append(kernel.run("child.terminate(); print(child.wait())"))
    kernel.end()
    status = kernel.await_end()
    assert incidents(kernel.home) == earlier
    return seen[0], seen[1:], status


@each_client_and_way
def test_interrupts_and_a_shutdown(ways, client, way):
    _, seen, status = ways.compare(interrupt_and_shut_down, way, client=client)
    children = ["-2\n", "-15\n"] if client is Editor else ["-2\n", "-15\n", "-2\n"]
    assert (seen[::2], seen[1::2]) == (["KeyboardInterrupt"] * len(children), children)
    assert status == (-signal.SIGTERM if client is Editor else 0)


def kill_while_stopped(kernel):
    send(kernel, signal.SIGSTOP, to_all=True)
    wait_for(lambda: state_of(psutil.Process(kernel.pid)) == "stopped", "the stop")
    os.kill(kernel.pid, signal.SIGKILL)
    return kernel.await_end()


@each_way
def test_the_client_hears_of_a_kernel_that_was_killed_while_stopped(ways, way):
    assert ways.compare(kill_while_stopped, way) == -signal.SIGKILL


@pytest.mark.parametrize("prefix", [[], RUN], ids=["stock", "run"])
def test_a_shell_can_suspend_and_resume_it(home, prefix):
    """As with Ctrl-Z and `fg`, which signal the job's group and wait for its first process."""
    command = [*prefix, "sh", "-c", "echo ready; read word; exit $word"]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "preexec_fn": os.setpgrp}
    with subprocess.Popen(command, env=home.env(), **options) as job:
        job.stdout.readline()
        os.killpg(job.pid, signal.SIGTSTP)
        assert os.WSTOPSIG(os.waitpid(job.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
        os.killpg(job.pid, signal.SIGCONT)
        job.communicate(b"7\n", timeout=PATIENCE)
    assert job.returncode == 7
