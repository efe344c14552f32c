"""Watching a kernel run out of memory does not get the watcher killed along with it."""

import subprocess
import sys

import pytest

from tests.guest.conftest import Box

pytestmark = [pytest.mark.guest, pytest.mark.timeout(0)]

KILLS = 200  # A lookout that does not keep still is killed about once in twenty.
# A server would take a minute for each kill, so this is a lookout alone.
WATCHER = """\
import os, sys, threading
from jupyter_kerneldoctor.monitor.rescue.ahead.lookout import Lookouts
from jupyter_kerneldoctor.monitor.rescue.ahead.precaution import Observed, Precaution
from jupyter_kerneldoctor.system.memory.brink import Stillness
from jupyter_kerneldoctor.system.memory.cgroups import cgroup_of

for _ in range(int(sys.argv[1])):
    if not (pid := os.fork()):
        b"x" * (900 << 20)
    lookouts, kernel = Lookouts(lambda *_: None, Stillness()), Precaution(None, None, None, None)
    lookouts.update(kernel, Observed(pid, cgroup_of(pid), None, 0, frozenset(), True, None))
    print(os.waitpid(pid, 0)[1], flush=True)
    lookouts.remove(kernel)
    for each in threading.enumerate()[1:]: each.join()
"""


def test_the_watcher_outlives_each_kill():
    command = [*Box(120).prefix, sys.executable, "-c", WATCHER, str(KILLS)]
    statuses = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.split()
    assert statuses == ["9"] * KILLS
