"""What `run` and `enable` add to a kernel. tests/stock compares such kernels with stock ones."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.harness import KERNEL_PYTHON, OWN_FAILURE, PATIENCE, SEGFAULT, wait_for
from tests.standalone.launchers import KILL, RUN, Editor, Manager, incidents

PAIRS = [(Editor, "enable"), (Manager, "run")]


@pytest.mark.parametrize(("launcher", "way"), PAIRS)
@pytest.mark.parametrize(
    ("source", "number", "words"),
    [
        (SEGFAULT, signal.SIGSEGV, "line 2\n    ctypes.string_at(0)"),
        (KILL, signal.SIGKILL, "killed"),
    ],
)
def test_the_cell_is_told_before_the_process_ends(
    home, launch, launcher, way, source, number, words
):
    kernel = launch(launcher, way)
    request = kernel.submit(source, "vscode-notebook-cell:/my%20work/a.ipynb#W0sZmlsZQ%3D%3D")
    (error,) = kernel.outputs(request)
    assert kernel.await_end() == -number
    (incident,) = incidents(home)
    assert error["ename"] == "KernelDied" and words in "\n".join(error["traceback"])
    assert error["traceback"][-1].endswith(f"show {incident['id']}")
    assert (incident["complete"], incident["notebook"]) == (True, "/my work/a.ipynb")
    assert (incident["exit"]["signal"], incident["cell"]["execution_count"]) == (number.name, 2)
    assert list(home.path.glob("runtime/kerneldoctor*")) == []


def test_the_library_is_named_and_restore_says_what_to_run(home, launch, load_victim):
    kernel = launch(Editor, "enable")
    kernel.run(f"{load_victim}\nvictim.allocate_too_much()")
    kernel.await_end()
    incident = json.loads(home.cli("show", "--json").stdout)
    assert incident["culprit"]["library"].endswith("victim.so")
    assert "bad_alloc" in incident["output"]["stderr"]
    assert f"%restore --from {incident['id'][-8:]}" in home.cli("restore").stderr


@pytest.mark.parametrize("way", ["run", "enable"])
@pytest.mark.heavy
def test_restarts_and_the_debugger(home, launch, way):
    kernel = launch(Manager, way)
    for now in (False, True):
        kernel.manager.restart_kernel(now=now)
        kernel.reconnect()

    def debug(command, **arguments):
        request = {"type": "request", "seq": 1, "command": command, "arguments": arguments}
        kernel.client.control_channel.send(kernel.client.session.msg("debug_request", request))
        reply = kernel.client.get_control_msg(timeout=PATIENCE)["content"]
        assert reply["success"], reply
        return reply.get("body")

    debug("initialize", adapterID="python", linesStartAt1=True)
    debug("attach")
    path = debug("dumpCell", code=(code := "x = 1\nprint(x)"))["sourcePath"]
    debug("setBreakpoints", source={"path": path}, breakpoints=[{"line": 2}])
    debug("configurationDone")
    request = kernel.submit(code)
    while (event := kernel.client.get_iopub_msg(timeout=PATIENCE)["content"]).get(
        "event"
    ) != "stopped":
        pass
    debug("continue", threadId=event["body"]["threadId"])
    assert "".join(each["text"] for each in kernel.outputs(request)) == "1\n"
    kernel.end()
    kernel.await_end()
    assert incidents(home) == []


@pytest.mark.parametrize(("launcher", "way"), PAIRS)
def test_killing_the_launched_process_leaves_nothing(home, launch, launcher, way):
    kernel = launch(launcher, way)
    kernel.process.kill()
    assert kernel.await_end() == -signal.SIGKILL
    assert incidents(home) == []


def test_a_kernel_ends_with_the_client_that_started_it(home):
    home.cli("enable", check=True)
    client = "import jupyter_client.manager as m, os\nkernel = m.start_new_kernel()[1]\nos._exit(0)"
    # The output ends only when the kernel and all of ours have.
    ran = subprocess.run(
        [sys.executable, "-c", client], env=home.env(), capture_output=True, timeout=PATIENCE
    )
    assert (ran.returncode, incidents(home)) == (0, [])


def test_status_and_stack_see_it(home, launch):
    kernel = launch(Editor, "enable")
    kernel.submit("import time\ntime.sleep(600)", "vscode-notebook-cell:/work/a.ipynb#X1")
    wait_for(lambda: "line 2 is sleeping" in home.cli("stack", "a.ipynb").stdout)
    status = json.loads(home.cli("status", "--json").stdout)
    assert [(each["pid"], each["watch"]) for each in status["kernels"]] == [(kernel.pid, "full")]
    assert status["servers"] == []
    assert "is enabled\n  /work/a.ipynb  busy" in home.cli("status").stdout


@pytest.mark.parametrize("provisioner", ["kerneldoctor", "local-provisioner"])
def test_a_kernel_is_never_watched_twice(home, start_server, provisioner):
    home.cli("enable", check=True)
    argv = [*RUN, KERNEL_PYTHON, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    metadata = {"kernel_provisioner": {"provisioner_name": provisioner}}
    server = start_server()
    kernel = server.kernel(home.add_kernelspec("both", argv, metadata=metadata))
    is_ours = provisioner == "kerneldoctor"
    wait_for(lambda: kernel.status()["watch"] == ("full" if is_ours else "none"))
    assert len(list(home.path.glob("runtime/kerneldoctor-*"))) == (not is_ours)
    assert len(kernel.errors_until_restart(SEGFAULT)) == 1
    kernel.socket.shutdown()
    kernel.connect()
    assert server.wait_for_incident()["cell"]["line"] == 2
    assert len(server.incidents()) == 1


def run(home, *argv, **options):
    ran = subprocess.run([*RUN, *argv], env=home.env(), capture_output=True, **options)
    assert OWN_FAILURE.encode() not in ran.stderr
    return ran


def test_run_passes_arguments_streams_and_status(home):
    script = 'cat; printf "[%s]" "$@"; echo words >&2; exit 7'
    ran = run(home, "sh", "-c", script, "sh", "--", "-h", "", "a b", input=b"\xff in")
    assert (ran.returncode, ran.stdout) == (7, b"\xff in[--][-h][][a b]")
    assert ran.stderr.startswith(b"words\n")
    assert run(home, "sh", "-c", "kill -PIPE $$").returncode == -signal.SIGPIPE

    for command in (
        ["env", "-u", "_"],
        ["ls", "/proc/self/fd"],
        ["grep", "Sig[BI]", "/proc/self/status"],
    ):
        stock = subprocess.run(command, env=home.env(), capture_output=True).stdout
        assert sorted(run(home, *command).stdout.split()) == sorted(stock.split())
    assert len(incidents(home)) == 2


def test_run_refuses_clearly(home):
    assert run(home).returncode == 2
    missing = run(home, "no-such-kernel")
    assert missing.returncode == 127 and b"'no-such-kernel' is not a program" in missing.stderr
    assert run(home, os.devnull).returncode == 126


@pytest.mark.parametrize(("number", "deaths"), [(signal.SIGINT, 0), (signal.SIGUSR1, 1)])
def test_an_idle_kernel_may_fail_at_the_interrupt_before_a_shutdown(home, number, deaths):
    script = "trap 'exit 1' INT USR1; echo ready; while :; do sleep 0.05; done"
    with subprocess.Popen(
        [*RUN, "sh", "-c", script], env=home.env(), stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        process.stdout.readline()
        wait_for(lambda: json.loads(home.cli("status", "--json").stdout)["kernels"])
        process.send_signal(number)
        assert process.wait(PATIENCE) == 1
    assert len(incidents(home)) == deaths


def test_run_watches_another_language(home, start_server):
    argv = [*RUN, "R", "--slave", "-e", "IRkernel::main()", "--args", "{connection_file}"]
    server = start_server("--ServerApp.jpserver_extensions=jupyter_kerneldoctor=False")
    name = home.add_kernelspec("r", argv, language="R")
    kernel = server.kernel(name)
    wait_for(lambda: " idle " in home.cli("status").stdout)
    (error,) = kernel.errors_until_restart("Sys.sleep(0.2); tools::pskill(Sys.getpid(), 9)")
    assert "In [1]" in error["evalue"]
    kernel.socket.shutdown()
    kernel.connect()
    kernel.shut_down()
    assert len(incidents(home)) == 1
