"""A thread that waits for the GIL must never be parked, so none may be overlooked."""

import subprocess
import sys

import pytest

from jupyter_kerneldoctor.system.linux import gil
from jupyter_kerneldoctor.system.linux.threads import thread_ids
from tests.harness import wait_for

STUCK_AMONG_WAITERS = """\
import ctypes, sys, threading
sys.setswitchinterval(0.0005)
def turn():
    while True: pass
for _ in range(4): threading.Thread(target=turn).start()
libc = ctypes.PyDLL(None); libc.write(1, b"\\n", 1); libc.pause()"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_waiter_is_found_though_it_keeps_waking():
    command = [sys.executable, "-c", STUCK_AMONG_WAITERS]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            others = set(thread_ids(process.pid)) - {process.pid}
            wait_for(lambda: set(gil.waiters(process.pid)) == others)
            assert {len(gil.waiters(process.pid)) for _ in range(200)} == {4}
        finally:
            process.kill()
