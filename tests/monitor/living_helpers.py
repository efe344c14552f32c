import os
import signal
import time

from tests.harness import wait_for

WORK = "import ctypes\ndef work(i):\n    if i == 3:\n        ctypes.string_at(0)\n    return i"
TWO_LOCKS = """\
import threading
a, b, both = threading.Lock(), threading.Lock(), threading.Barrier(2)
def other():
    with b:
        both.wait()
        with a: pass
threading.Thread(target=other, name="other", daemon=True).start()
with a:
    both.wait()
    with b: pass"""
GIL_DEADLOCK = """\
import ctypes
libc, mutex = ctypes.PyDLL(None), ctypes.create_string_buffer(64)
libc.pthread_mutex_lock(mutex)
libc.pthread_mutex_lock(mutex)"""


def incident_of(kernel, code, kind, until=lambda incident: True):
    """Runs the cell, which need not end, and returns the new incident and the request."""
    known = {each["id"] for each in kernel.server.incidents(kernel_id=kernel.id)}
    request = kernel.submit(code)
    incident = kernel.server.wait_for_incident(
        lambda each: each["id"] not in known and until(each), kernel_id=kernel.id, kind=kind
    )
    return incident, request


def interrupt(kernel):
    kernel.server.api("POST", f"kernels/{kernel.id}/interrupt")


def stop(kernel, request):
    """On any Jupyter, an interrupted Pool can lose a lock, and then needs a second interrupt."""
    interrupt(kernel)
    again_at = time.monotonic() + 3

    def has_stopped():
        nonlocal again_at
        running = kernel.status()["cell"]
        if running and time.monotonic() > again_at:
            again_at += 3
            interrupt(kernel)
        return not running

    wait_for(has_stopped, "the cell to stop")
    return kernel.collect(request)


def activity(kernel):
    return kernel.server.api("GET", f"kerneldoctor/kernels/{kernel.id}/activity")


def activity_with(kernel, words):
    """Once the cell has got that far."""
    seen = []

    def look():
        seen.append(activity(kernel))
        return words in seen[-1]["summary"]

    try:
        wait_for(look)
    except AssertionError:
        raise AssertionError(f"{words!r} is not in {seen[-1:]}") from None
    return seen[-1]


def functions(stack):
    return [frame["function"] for frame in stack]


def kill(kernel):
    """Jupyter gives a stuck kernel 5 s to end. Its stuck workers would outlive the test."""
    os.killpg(kernel.status()["pid"], signal.SIGKILL)
