"""Workers that the OOM killer takes, and looks at a kernel under Yama."""

from pathlib import Path

import pytest

from tests.guest.conftest import V2, Box
from tests.guest.test_native import start_as_nobody
from tests.guest.test_oom import NO_SYSTEM_LOG, verdict
from tests.harness import loading, wait_for
from tests.heavy.test_living import LIBRARIES, LOADER
from tests.heavy.test_real_libraries import kernel_with
from tests.monitor.living_helpers import activity_with, functions, incident_of, kill

pytestmark = [pytest.mark.guest, pytest.mark.timeout(3000)]


@pytest.mark.parametrize("proof", ["system log", "counter"])
def test_a_data_loaders_worker_and_a_command(start_server, proof):
    prefix = (*Box(1000).prefix, *(NO_SYSTEM_LOG if proof == "counter" else ()))
    # The test's client answers no ping while it waits for an incident, which takes minutes here.
    no_pings = "--ServerApp.websocket_ping_interval=3600"
    server = start_server("--KernelDoctor.hang_seconds=600", no_pings, prefix=prefix)
    kernel = kernel_with(server, *LIBRARIES)
    grow = "[b'x' * (4 << 20) for _ in range(999)]"
    death, request = incident_of(kernel, LOADER.format(f"i or {grow}"), "worker")
    assert verdict(death) == ("out-of-memory", "confirmed")
    assert proof in str(death["diagnosis"]["evidence"])
    assert "num_workers" in death["diagnosis"]["fixes"][0]["text"]
    assert kernel.collect(request).status == "error"

    (server.home.root / "grow.py").write_text(grow)
    death, _ = incident_of(kernel, "import sys\n!{sys.executable} grow.py | cat", "worker")
    assert verdict(death)[0] == "out-of-memory" and "grow.py" in death["diagnosis"]["summary"]
    assert [each["count"] for each in server.incidents(kind="worker")] == [1, 1]


@pytest.mark.skipif(not V2, reason="once is enough")
def test_a_look_under_yama_and_with_ptrace_forbidden(home, start_server, victim_library):
    server = start_as_nobody(home, start_server, victim_library)
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    kernel = server.kernel()
    kernel.submit(loading(victim_library).replace("CDLL", "PyDLL") + "\nvictim.spin()")
    found = activity_with(kernel, "line 2 is computing in libvictim.so")
    assert functions(found["threads"][0]["native_stack"])[0] == "spin"
    scope.write_text("2")
    try:
        found = activity_with(kernel, "line 2 is computing")
        assert "does not allow ptrace" in found["note"]
    finally:
        scope.write_text("1")
        kill(kernel)
    wait_for(lambda: server.incidents(kind="death"))
