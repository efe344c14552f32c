"""An end that was asked for is no death."""

import sys

from tests.harness import SEGFAULT, wait_for

FOREVER = "print('running', flush=True)\nwhile True: pass"


def start_cell(kernel, code):
    request = kernel.submit(code)
    kernel.receive(lambda message: message["header"]["msg_type"] == "stream")
    return request


def stored_after_shutdown(server):
    """The server finishes its verdicts before it exits, so this misses none."""
    server.stop()
    assert server.process.returncode == 0
    return server.home.records()


def test_interrupt_restart_and_shutdown(home, start_server):
    server = start_server(
        "--KernelManager.shutdown_wait_time=1", "--KernelRestarter.time_to_dead=600"
    )
    kernel = server.kernel()
    request = start_cell(kernel, FOREVER)
    server.api("POST", f"kernels/{kernel.id}/interrupt")
    assert kernel.collect(request).errors == ["KeyboardInterrupt: "]
    server.api("POST", f"kernels/{kernel.id}/restart")
    kernel.connect()
    deaf = "import signal\nfor n in (2, 15): signal.signal(n, signal.SIG_IGN)\n"
    start_cell(kernel, deaf + FOREVER)
    kernel.shut_down()

    server.api("DELETE", f"kernels/{server.start_session()}")  # while it is starting

    crashes_on_exit = server.kernel()
    crashes_on_exit.run("import atexit, ctypes; atexit.register(ctypes.string_at, 0)")
    crashes_on_exit.shut_down()

    asked_directly = server.kernel()
    asked_directly.send("shutdown_request", {"restart": False}, channel="control")
    wait_for(lambda: asked_directly.status()["state"] == "dead")

    start_cell(server.kernel(), FOREVER)  # The server's own shutdown ends this one.
    assert stored_after_shutdown(server) == []


def test_an_interrupt_that_ends_the_process(home, start_server):
    program = (
        "import os, signal; signal.signal(2, signal.SIG_DFL); os.write(1, b'up\\n'); signal.pause()"
    )
    server = start_server("--KernelManager.autorestart=False")
    kernel_id = server.start_session(home.add_kernelspec("plain", [sys.executable, "-c", program]))
    wait_for(lambda: "up\n" in server.log())
    server.api("POST", f"kernels/{kernel_id}/interrupt")
    wait_for(lambda: server.api("GET", "kerneldoctor/status")["kernels"][0]["state"] == "dead")
    assert stored_after_shutdown(server) == []


def test_a_cull(start_server):
    server = start_server(
        *(f"--MappingKernelManager.cull_{each}" for each in ("idle_timeout=4", "interval=1")),
        "--MappingKernelManager.cull_connected=True",
    )
    server.start_session()
    wait_for(lambda: not server.api("GET", "kernels"))
    assert "Culling" in server.log()
    assert stored_after_shutdown(server) == []


def test_a_restart_just_after_a_death_does_not_undo_it(start_server):
    server = start_server("--KernelRestarter.time_to_dead=600")
    kernel = server.kernel()
    kernel.die(SEGFAULT)
    server.api("POST", f"kernels/{kernel.id}/restart")
    assert len(stored_after_shutdown(server)) == 1
