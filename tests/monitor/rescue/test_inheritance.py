"""After a crash, a restore and another crash, the earlier cells are part of the history."""

import signal
import subprocess
import sys

import pytest

from tests.monitor.rescue.helpers import restart
from tests.trials.helpers import find_fix
from tests.trials.test_find_fix import add_experiments

FATAL = "if not os.getenv('SAFE'): ctypes.string_at(address + offset)"


def second_death(kernel):
    kernel.run("import ctypes, os\nunused = 1")
    restart(kernel)
    kernel.run("address = 0")
    first = kernel.die("offset = 8\nos.abort()\noffset = id(None)")
    kernel.await_next_life(first)
    kernel.run("%restore")
    death = kernel.die(FATAL)
    kernel.shut_down()
    return death


def test_the_script_crashes_as_the_kernel_did(server, kernel, tmp_path):
    script = tmp_path / "crash.py"
    server.home.cli("script", second_death(kernel)["id"], "-o", script)
    assert subprocess.run([sys.executable, script], env={}).returncode == -signal.SIGSEGV


@pytest.mark.heavy
def test_minimize_and_find_fix(home, start_server, tmp_path):
    add_experiments(home)
    death = second_death(start_server().kernel())
    home.cli("minimize", death["id"], "--yes", "-o", tmp_path / "short.py")
    lines = (tmp_path / "short.py").read_text().splitlines()
    assert lines[:3] == ["import ctypes, os", "address = 0", "offset = 8"]
    assert "SAFE=1" in str(find_fix(home, death["id"])["fix"])
