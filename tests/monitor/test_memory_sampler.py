"""The sampler, on real processes and with no kernel."""

import math
import subprocess
import sys

from jupyter_kerneldoctor.monitor.sources import memory_sampler
from jupyter_kerneldoctor.system.memory.meter import Meter

MB = 1 << 20
WORKER = "import sys; block = b'x' * (60 << 20); print(flush=True); sys.stdin.read()"
PARENT = f"""\
import subprocess, sys
worker = subprocess.Popen([sys.executable, "-c", {WORKER!r}], stdin=subprocess.PIPE)
input(); block = b'x' * (80 << 20); print(flush=True); sys.stdin.read()"""


def test_a_young_worker_still_counts_once_the_kernel_has_outgrown_it(monkeypatch):
    monkeypatch.setattr(memory_sampler, "_YOUNG_SECONDS", math.inf)
    sampler, pipe = memory_sampler.MemorySampler(Meter()), subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", PARENT], stdin=pipe, stdout=pipe) as parent:
        request = memory_sampler.SampleRequest(parent.pid, True, False, None, 0, None)
        parent.stdout.readline()
        before = sampler.sample(request).reading.usage.total
        parent.stdin.write(b"\n")
        parent.stdin.flush()
        parent.stdout.readline()
        assert sampler.sample(request).reading.usage.total > before + 70 * MB
