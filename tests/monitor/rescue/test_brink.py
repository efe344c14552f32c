"""Nothing is read just as a cgroup's kill comes. tests/guest/test_second_kill.py shows why."""

import os
import sys

import pytest

from jupyter_kerneldoctor.monitor.rescue.ahead.lookout import Lookouts
from jupyter_kerneldoctor.monitor.rescue.ahead.precaution import Observed, Precaution
from jupyter_kerneldoctor.system.memory.brink import Stillness, is_at_brink
from jupyter_kerneldoctor.system.memory.cgroups import Cgroup
from jupyter_kerneldoctor.system.memory.headroom import Headroom
from tests.harness import wait_for

MB = 1 << 20


class CountedStillness(Stillness):
    times = 0

    def begin(self):
        self.times += 1
        super().begin()


def test_the_brink_comes_sooner_for_fast_growth():
    now = Headroom(600 * MB, 40 * MB, 40 * MB)
    assert is_at_brink(now, 2000 * MB) and not is_at_brink(now, 100 * MB)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has lookouts")
@pytest.mark.parametrize(
    ("room", "kills_all", "is_still"), [(5, 0, True), (50, 0, False), (5, 1, False)]
)
def test_a_lookout_keeps_still_only_where_that_spares_a_process(
    tmp_path, room, kills_all, is_still
):
    files = {"max": 600 * MB, "current": (600 - room) * MB, "oom.group": kills_all, "stat": ""}
    for name, value in files.items():
        (tmp_path / f"memory.{name}").write_text(f"{value}\n")
    cgroup, readings = Cgroup("cgroup-v2", str(tmp_path), str(tmp_path)), []
    stillness, kernel = CountedStillness(), Precaution(None, None, None, None)
    lookouts = Lookouts(lambda *_: readings.append(stillness.seconds_left), stillness)
    lookouts.update(kernel, Observed(os.getpid(), cgroup, None, 0, frozenset(), True, None))
    wait_for(lambda: len(readings) > 1)
    lookouts.remove(kernel)
    assert bool(stillness.times) == is_still and not any(readings)
