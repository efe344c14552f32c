"""A kernel's memory is counted once, whatever else shares it."""

import subprocess
import sys

import psutil
import pytest

from jupyter_kerneldoctor.system.memory.usage import measure

MB = 1 << 20
WITH_A_FORK_AND_A_WORKER = """\
import os, subprocess, sys
data = b"x" * (100 << 20)
work = "data = b'x' * (70 << 20); print(flush=True); open(0).read()"
worker = subprocess.Popen([sys.executable, "-c", work], stdout=subprocess.PIPE)
worker.stdout.readline()
fork = os.fork()
if fork: print(worker.pid, fork, flush=True)
sys.stdin.read()"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_fork_neither_adds_to_the_kernels_memory_nor_takes_from_it():
    command, pipe = [sys.executable, "-c", WITH_A_FORK_AND_A_WORKER], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as kernel:
        worker, fork = map(int, kernel.stdout.readline().split())
        for counted in ([worker], [worker, fork]):
            assert 170 * MB < measure(psutil.Process(kernel.pid), counted).total < 200 * MB
        # Our own forks are not counted.
        assert measure(psutil.Process(kernel.pid), [worker]).larger_workers == ()
