"""Under `run` and `enable`, a kernel behaves as on stock whatever becomes of its watcher."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.harness import PATIENCE, wait_for
from tests.standalone.launchers import RUN, Editor, Manager
from tests.stock.ways import WAITS, state_of

FLOOD = "import os, sys\nfor _ in range(100): os.write(sys.stderr.fileno(), b'x' * 4096)"
# Each stands in for the watcher's Python. Its last arguments are the probe's socket and a link.
BROKEN = {
    "fails-at-once": "",
    "fails-as-the-probe-connects": "select.select([listener], [], [])",
    "fails-after-the-probe-spoke": "socket.socket(fileno=listener).accept()[0].recv(1)",
    "hangs": "signal.pause()",
}


def interrupt_flood_and_crash(kernel):
    outputs = kernel.outputs(kernel.submit(WAITS))
    next(outputs)
    kernel.process.send_signal(signal.SIGINT)
    seen = [each["ename"] for each in outputs], kernel.run(f"{FLOOD}\nprint('alive')")
    kernel.submit("import ctypes; ctypes.string_at(0)")
    return *seen, kernel.await_end(), kernel.console.read_text().count("x" * 4096)


def lose_watcher_first(kernel):
    if len(kernel.family) > 1:
        kernel.watcher.kill()
    return interrupt_flood_and_crash(kernel)


@pytest.mark.parametrize(("client", "way"), [(Editor, "enable"), (Manager, "run")])
def test_a_watcher_that_is_killed(ways, client, way):
    seen = ways.compare(lose_watcher_first, way, client=client)
    assert seen == (["KeyboardInterrupt"], "alive\n", -signal.SIGSEGV, 100)


def enable_with_watcher(home, code):
    home.cli("enable", check=True)
    python = home.path / "python"
    python.write_text(
        f"#!{sys.executable}\nimport os, select, signal, socket, sys, time\n"
        f"listener = int(sys.argv[-2])\n{code}\nsys.exit('ImportError')"
    )
    python.chmod(0o700)
    config = home.path / "ipython" / "profile_default" / "ipython_kernel_config.py"
    config.write_text(config.read_text().replace(repr(sys.executable), repr(str(python))))


@pytest.mark.parametrize("fault", BROKEN)
def test_a_watcher_that_never_starts(home, launch, monkeypatch, tmp_path_factory, fault):
    monkeypatch.setenv("TMPDIR", str(temporary := tmp_path_factory.mktemp("t")))
    enable_with_watcher(home, BROKEN[fault])
    seen = interrupt_flood_and_crash(launch(Editor, "stock"))
    assert seen == (["KeyboardInterrupt"], "alive\n", -signal.SIGSEGV, 100)
    assert list(temporary.glob("kerneldoctor-*")) == []


def test_a_crashed_kernel_does_not_wait_for_a_watcher_that_has_failed(home, launch):
    enable_with_watcher(home, "signal.pause()")
    kernel = launch(Editor, "stock")
    kernel.submit("import ctypes; ctypes.string_at(0)")
    status = f"/proc/{kernel.pid}/status"
    wait_for(lambda: "SigBlk:\t5008" in open(status).read(), "the hold")  # noqa: SIM115
    kernel.watcher.kill()
    assert kernel.process.wait(8) == -signal.SIGSEGV  # The hold itself ends after 11 s.


@pytest.mark.parametrize("prefix", [[], RUN], ids=["stock", "run"])
def test_another_languages_kernel_outlives_its_client(home, prefix):
    script = "trap 'echo answered' USR1; echo $$; while :; do sleep 0.05; done"
    client = (
        "import sys, jupyter_client.launcher as launcher\n"
        "print(launcher.launch_kernel(sys.argv[1:]).pid, file=sys.stderr, flush=True); input()"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", client, *prefix, "sh", "-c", script]
    with subprocess.Popen(command, env=home.env(), text=True, **pipes) as process:
        launched, kernel = int(process.stderr.readline()), int(process.stdout.readline())
        try:
            process.kill()
            process.wait(PATIENCE)
            for _ in range(3):  # Each wakes the stand-in, which then looks for its client.
                os.kill(launched, signal.SIGUSR1)
                assert process.stdout.readline() == "answered\n"
            assert state_of(psutil.Process(kernel)) == "alive"
        finally:
            os.killpg(launched, signal.SIGKILL)
