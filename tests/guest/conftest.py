"""These tests change cgroups and exhaust memory. They run only in a throw-away guest."""

import os
import subprocess
import uuid
from pathlib import Path

import pytest

MB = 1 << 20
V2 = Path("/sys/fs/cgroup/cgroup.controllers").exists()


@pytest.fixture(autouse=True)
def _only_in_a_guest():
    if os.environ.get("KERNELDOCTOR_THROWAWAY_GUEST") != "1":
        pytest.fail("run these with scripts/test-in-guest, never on a machine that matters")
    yield
    log = subprocess.run(["dmesg", "--read-clear"], capture_output=True, text=True).stdout
    print("", *(line[:140] for line in log.splitlines() if "Killed process" in line), sep="\n")


class Box:
    """A cgroup with a memory limit, as a hub gives each server."""

    def __init__(self, megabytes):
        self.limit = megabytes * MB
        self.version = "cgroup-v2" if V2 else "cgroup-v1"
        self.path = Path("/sys/fs/cgroup", "" if V2 else "memory", uuid.uuid4().hex)
        self.path.mkdir()
        (self.path / ("memory.max" if V2 else "memory.limit_in_bytes")).write_text(str(self.limit))
        self.prefix = ("sh", "-c", f'echo $$ > {self.path}/cgroup.procs && exec "$@"', "sh")


@pytest.fixture
def box():
    return Box(600)
