"""What needs another user, Yama, or a /dev/shm of its own."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.guest.conftest import V2
from tests.harness import loading

pytestmark = [
    pytest.mark.guest,
    pytest.mark.timeout(1800),
    pytest.mark.skipif(not V2, reason="once is enough"),
]
NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--inh-caps=-all")


def give_to_nobody(home, *readable):
    assert Path("/proc/sys/kernel/yama/ptrace_scope").read_text() == "1\n"
    for path in (Path(sys.executable).resolve(), home.path, *readable):
        for folder in path.parents:
            folder.chmod(folder.stat().st_mode | stat.S_IROTH | stat.S_IXOTH)
    subprocess.run(["chown", "-R", "65534:65534", home.path], check=True)


def start_as_nobody(home, start_server, victim_library, *flags):
    give_to_nobody(home, victim_library)
    return start_server(*flags, prefix=NOBODY, env={"HOME": str(home.path)})


# Under emulation pystack needs more than the default hold, which leaves the faulting function.
@pytest.mark.parametrize("hold", [3, 60])
def test_the_c_function_is_named_for_an_ordinary_user_under_yama(
    home, start_server, victim_library, hold
):
    server = start_as_nobody(
        home, start_server, victim_library, f"--KernelDoctor.hold_seconds={hold}"
    )
    for call in ("read_nowhere(None)", "crash_on_worker()"):
        kernel = server.kernel()
        assert kernel.run("import os; print(os.getuid())").stdout == "65534\n"
        incident = kernel.die(f"{loading(victim_library)}\nvictim.{call}")
        assert hold == 3 or len(incident["native_stack"]) > 3, incident["native_stack_note"]
        assert (incident["culprit"]["function"], incident["cell"]["line"]) == ("read_nowhere", 2)
        kernel.shut_down()


def test_a_full_dev_shm(start_server):
    subprocess.run(["mount", "-o", "remount,size=8m", "/dev/shm"], check=True)
    with open("/dev/shm/psm_left", "wb") as left:
        left.write(bytes(4 << 20))
    incident = (
        start_server()
        .kernel()
        .die(
            "import mmap\nfile = open('/dev/shm/batch', 'w+b'); file.truncate(32 << 20)\n"
            "mmap.mmap(file.fileno(), 0).write(bytes(32 << 20))"
        )
    )
    os.unlink("/dev/shm/batch"), os.unlink("/dev/shm/psm_left")
    assert "/dev/shm/psm_left (4 MB)" in str(incident["diagnosis"]["evidence"])
    assert incident["exit"]["signal"] == "SIGBUS"
    assert "/dev/shm" in incident["diagnosis"]["summary"]
