"""What a busy kernel is doing."""

import json
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from jupyter_kerneldoctor.system.linux.waits import ProcessWaits
from jupyter_kerneldoctor.system.live_native_stacks import read_native_stacks
from tests.harness import wait_for
from tests.monitor.living_helpers import (
    GIL_DEADLOCK,
    activity,
    activity_with,
    functions,
    kill,
    stop,
)

TRACER = """\
import ctypes, os, sys
for thread in os.listdir(f"/proc/{sys.argv[1]}/task")[:1]:
    assert ctypes.CDLL(None).ptrace(*map(ctypes.c_long, (0x4206, int(thread), 0, 0))) == 0
print(flush=True); input()"""


def test_each_kind_of_wait_has_its_sentence(kernel):
    assert activity(kernel)["summary"].startswith("The kernel has been idle for")
    kernel.run("import multiprocessing, queue, socket, subprocess, threading, time")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        for source, words in {
            "while True: pass": "line 1 is computing in Python.",
            "x = 1\ntime.sleep(600)": "line 2 is sleeping.",
            "lock = threading.Lock(); lock.acquire(); lock.acquire()": "is waiting on a lock.",
            "queue.Queue().get()": "is waiting on an empty queue.",
            f"socket.create_connection({address}).recv(1)": f"to 127.0.0.1, port {address[1]}",
            f"socket.create_connection({address}, 600).recv(1)": "is reading a socket to 127.0.0.1",
            "s = socket.socket(); s.bind(('127.0.0.1', 0)); s.listen(); s.accept()": (
                "is listening on port"
            ),
            "subprocess.run(['sleep', '600'])": "is waiting for sleep, which is sleeping.",
            "!head -1": "waiting for head, which is waiting for keyboard input",
            "with multiprocessing.Pool(2) as pool: pool.map(time.sleep, [600] * 2)": (
                "is waiting for 2 workers, which are sleeping."
            ),
            "input()": "is waiting for your input.",
        }.items():
            request = kernel.submit(source)
            found = activity_with(kernel, words)
            assert (found["state"], found["cell"]["source"]) == ("busy", source)
            assert found["threads"][0]["native_stack"] and found["note"] is None, source
            stop(kernel, request)


@pytest.mark.heavy
def test_threads_and_workers_have_stacks(server, kernel, load_victim):
    kernel.run(
        f"{load_victim}\nimport multiprocessing, threading, time\n"
        "def nap(): time.sleep(600)\n"
        "def turn(): victim.spin()\n"
        "threading.Thread(target=nap, name='napper', daemon=True).start()"
    )
    kernel.submit(
        "child = multiprocessing.Process(target=turn, daemon=True)\nchild.start(); child.join()"
    )
    found = activity_with(kernel, "waiting for a worker, which is computing in libvictim.so")
    own, napper, *others = found["threads"]
    assert (own["name"], own["python_stack"][-1]["file"]) == ("MainThread", "<cell 2>")
    assert (napper["name"], napper["python_stack"][0]) == (
        "napper",
        {"file": "<cell 1>", "line": 3, "function": "nap"},
    )
    assert re.search("nanosleep|select", napper["native_stack"][0]["function"])  # select until 3.11
    assert {each["role"] for each in others} == {"background"}
    assert all(each["native_stack"] for each in others)
    (worker,) = found["workers"]
    assert functions(worker["native_stack"])[0] == "spin"
    assert functions(worker["python_stack"])[0] == "turn"

    shown = server.home.cli("stack").stdout
    assert "line 2: child.start(); child.join()" in shown and "nap at <cell 1>:3" in shown
    assert json.loads(server.home.cli("stack", kernel.id[:8], "--json").stdout)["state"] == "busy"
    refusal = server.home.cli("stack", "nothing.ipynb")
    assert refusal.returncode and kernel.id[:8] in refusal.stderr
    subprocess.run(["kill", "-KILL", str(worker["pid"])], check=True)


def test_with_the_gil_held(kernel, victim_library):
    kernel.run(
        f"import ctypes, threading, time\nvictim = ctypes.PyDLL({str(victim_library)!r})\n"
        "def nap(): time.sleep(600)\nthreading.Thread(target=nap).start()"
    )
    kernel.submit("def turn():\n    victim.spin()\nturn()")
    found = activity_with(kernel, "line 2 is computing in libvictim.so")
    assert functions(found["threads"][0]["python_stack"]) == ["turn", "<module>"]
    assert functions(found["threads"][0]["native_stack"])[0] == "spin"
    assert functions(found["threads"][1]["python_stack"])[0] == "nap"
    kill(kernel)


def test_a_thread_that_has_a_debugger_already(kernel):
    kernel.submit(GIL_DEADLOCK)
    activity_with(kernel, "line 4 is waiting on a lock")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", TRACER, str(kernel.status()["pid"])], **pipes
    ) as tracer:
        assert tracer.stdout.readline()
        found = activity(kernel)
        tracer.communicate(b"\n")
    assert found["cell"]["line"] == 4
    assert "pthread_mutex_lock" in str(found["threads"][0]["native_stack"])
    kill(kernel)


def test_looking_cuts_no_call_short_and_loses_no_signal(kernel):
    request = kernel.submit("""\
import ctypes, os, select, signal, threading
libc, (source, sink), results, rings = ctypes.CDLL(None), os.pipe(), [], []
poller = select.epoll(); poller.register(source, select.EPOLLIN)
room = ctypes.create_string_buffer(64)
def wait(): results.append(libc.epoll_wait(poller.fileno(), room, 1, -1))
thread = threading.Thread(target=wait); thread.start()
signal.signal(signal.SIGUSR1, lambda *_: rings.append(1))
sent = 0
while not os.path.exists("enough"):
    signal.pthread_kill(threading.get_ident(), signal.SIGUSR1); sent += 1
os.write(sink, b"x"); thread.join()
print(results, sent == len(rings))""")
    activity_with(kernel, "computing")
    with ThreadPoolExecutor(3) as pool:
        assert all(each["threads"] for each in pool.map(activity, [kernel] * 9))
    (kernel.server.home.root / "enough").touch()
    assert kernel.collect(request).stdout == "[1] True\n"


def test_an_unknown_kernel(server):
    assert server.request("GET", "api/kerneldoctor/kernels/none/activity").status_code == 404


def test_a_thread_that_is_caught_printing_is_still_the_users(kernel):
    request = kernel.submit(
        "import queue, sys, threading, time, types\n"
        "sys.stderr.echo = types.SimpleNamespace(write=queue.SimpleQueue().get, flush=int)\n"
        "def report(): print('half way', file=sys.stderr)\n"
        "threading.Thread(target=report, name='reporter', daemon=True).start(); time.sleep(600)"
    )
    activity_with(kernel, "sleeping")
    threads = activity(kernel)["threads"]
    (reporter,) = (each for each in threads if each["role"] == "user")
    assert "ipykernel" in reporter["python_stack"][0]["file"]
    stop(kernel, request)


def test_a_thread_that_has_moved_into_a_fragile_call_is_not_stopped():
    source = """\
import ctypes, select, signal
poller = select.epoll(); poller.register(0, select.EPOLLIN)
signal.signal(signal.SIGUSR1, lambda *_: None); signal.pause()
print(ctypes.CDLL(None).epoll_wait(poller.fileno(), ctypes.create_string_buffer(64), 1, -1))"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", source], **pipes) as child:

        def seen_in(call):
            process = ProcessWaits(child.pid)
            return process.waits[0].call == call and process

        earlier = wait_for(lambda: seen_in("sleep"))
        child.send_signal(signal.SIGUSR1)
        wait_for(lambda: seen_in("epoll"))
        stacks = read_native_stacks(earlier, earlier.waits)
        assert child.communicate(b"x")[0] == b"1\n"
    assert "epoll_wait" in stacks.native[child.pid][0].function
