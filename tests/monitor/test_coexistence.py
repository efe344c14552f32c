"""A kernel behaves the same with us as without us."""

import sys

import pytest

from tests.harness import SEGFAULT, wait_for

OFF = "--ServerApp.jpserver_extensions=jupyter_kerneldoctor=False"
LOOK_AROUND = """
import json, os, signal, sys, threading
print(json.dumps([
    sorted(name for name in globals() if name != "_exit_code"), __doc__, sys.argv[:2], sys.path,
    sorted(name for name in os.environ), os.environ.get("PYTHONSTARTUP"),
    [name for name in sys.modules if "kerneldoctor" in name], sorted(vars(get_ipython().kernel)),
    sorted(type(thread).__name__ for thread in threading.enumerate()),
    [str(signal.getsignal(number)) for number in (6, 11, 23)], os.isatty(1),
    os.popen("ls /proc/self/fd").read(),
]))
"""


def test_the_kernel_looks_the_same_and_disabling_leaves_stock_jupyter(home, start_server):
    startup = home.path / "startup.ipy"
    startup.write_text(
        "%xmode Plain\nimport os\nran = globals().get('ran', 0) + 1\n"
        "seen = os.environ['PYTHONSTARTUP']"
    )
    (home.path / "extra.py").write_text("from_exec_files = __file__")
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    home.add_kernelspec("mine", [*argv, f"--IPKernelApp.exec_files={home.path / 'extra.py'}"])
    env = {"PYTHONSTARTUP": str(startup)}
    stock, watched = start_server(OFF, env=env), start_server(env=env)
    assert stock.request("GET", "api/kerneldoctor/status").status_code == 404
    for name in ("mine", "python3"):
        kernels = [server.kernel(name, f"{name}.ipynb") for server in (stock, watched)]
        assert kernels[0].run(LOOK_AROUND).stdout == kernels[1].run(LOOK_AROUND).stdout
        assert kernels[1].run("print(ran, seen)").stdout == f"1 {startup}\n"
    assert kernels[1].status()["watch"] == "full"
    enabled = "import faulthandler; print(faulthandler.is_enabled())"
    assert kernels[0].run(enabled).stdout == "False\n"


def test_no_variable_is_left_in_the_environment(kernel):
    code = (
        "import os; print([n for n in os.environ if 'KERNELDOCTOR_PROBE' in n or 'STARTUP' in n])"
    )
    assert kernel.run(code).stdout == "[]\n"


def test_a_wrapper_script_that_hides_the_exit_status(server):
    wrapper = f'"{sys.executable}" -m ipykernel_launcher -f "$0" || exit 1'
    name = server.home.add_kernelspec("wrapped", ["sh", "-c", wrapper, "{connection_file}"])
    kernel = server.kernel(name)
    pid = int(kernel.run("import os; print(os.getpid())").stdout)
    assert (kernel.status()["watch"], kernel.status()["pid"]) == ("full", pid)
    incident = kernel.die(SEGFAULT)
    assert (incident["exit"]["signal"], incident["cell"]["line"]) == ("SIGSEGV", 2)
    assert incident["runtime"]["interpreter"] == sys.executable


@pytest.mark.parametrize(
    "flag",
    [
        "--AsyncMappingKernelManager.use_pending_kernels=True",
        "--ServerApp.kernel_manager_class=custom.Kernels",
        "--MultiKernelManager.kernel_manager_class=custom.Kernel",
        "--KernelManager.transport=ipc --KernelManager.ip=short-path",
        "--ServerApp.jpserver_extensions=jupyter_resource_usage=True",
    ],
)
@pytest.mark.heavy
def test_other_ways_to_run_a_server(home, start_server, flag):
    (home.path / "custom.py").write_text(
        "from jupyter_server.services.kernels import kernelmanager as m\n"
        "class Kernels(m.AsyncMappingKernelManager): pass\n"
        "class Kernel(m.ServerKernelManager): pass\n"
    )
    server = start_server(*flag.split(), env={"PYTHONPATH": str(home.path)})
    kernel = server.kernel()
    if "resource_usage" in flag:
        assert server.api("GET", "metrics/v1")["rss"] > 0
    assert kernel.status()["watch"] == "full"
    assert kernel.die(SEGFAULT)["cell"]["line"] == 2


def test_without_ipykernels_redirect(server, load_victim):
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    name = server.home.add_kernelspec("direct", [*argv, "--IPKernelApp.capture_fd_output=False"])
    incident = server.kernel(name).die(f"{load_victim}\nvictim.allocate_too_much()")
    assert incident["output"]["stderr"].count("what():  std::bad_alloc") == 1
    assert incident["diagnosis"]["category"] == "out-of-memory"


def test_the_debugger(kernel):
    def debug(command, **arguments):
        content = {"type": "request", "seq": 1, "command": command, "arguments": arguments}
        request = kernel.send("debug_request", content, channel="control")
        reply = kernel.receive(
            lambda message: (
                message["header"]["msg_type"] == "debug_reply"
                and message["parent_header"]["msg_id"] == request
            )
        )
        assert reply["content"]["success"], reply
        return reply["content"].get("body")

    debug("initialize", clientID="test", adapterID="", linesStartAt1=True, pathFormat="path")
    debug("attach")
    source = "x = 1\nprint(x)"
    file = debug("dumpCell", code=source)["sourcePath"]
    debug("setBreakpoints", source={"path": file}, breakpoints=[{"line": 2}])
    debug("configurationDone")
    request = kernel.submit(source)
    stop = kernel.receive(lambda message: message["content"].get("event") == "stopped")
    thread = stop["content"]["body"]["threadId"]
    assert debug("stackTrace", threadId=thread)["stackFrames"][0]["line"] == 2
    content = {
        "type": "request",
        "seq": 2,
        "command": "continue",
        "arguments": {"threadId": thread},
    }
    kernel.send("debug_request", content, channel="control")
    assert kernel.collect(request).stdout == "1\n"
    assert kernel.die(SEGFAULT)["cell"]["line"] == 2


@pytest.mark.parametrize("choice", ["enable()", "enable(open('dump.txt', 'w'))", "disable()"])
def test_the_users_own_faulthandler(server, kernel, choice):
    kernel.run(f"import faulthandler; faulthandler.{choice}")
    incident = kernel.die(SEGFAULT)
    assert incident["exit"]["signal"] == "SIGSEGV"
    if "dump.txt" in choice:
        assert "Segmentation fault" in (server.home.root / "dump.txt").read_text()
    elif choice == "enable()":
        assert "Fatal Python error: Segmentation fault" in incident["output"]["stderr"]
        assert incident["cell"]["line"] == 2


def test_a_faulthandler_from_the_environment_is_left_in_charge(server):
    name = server.home.add_kernelspec("dev", env={"PYTHONFAULTHANDLER": "1"})
    incident = server.kernel(name).die(SEGFAULT)
    assert "Fatal Python error" in incident["output"]["stderr"]
    assert (incident["exit"]["signal"], incident["cell"]["line"]) == ("SIGSEGV", 2)


def test_a_childs_crash_dump_does_not_end_a_kernel_that_reset_its_signals(server, kernel):
    kernel.run("import signal, subprocess, sys; signal.signal(signal.SIGABRT, signal.SIG_DFL)")
    child = "subprocess.run([sys.executable, '-X', 'faulthandler', '-c', 'import os; os.abort()'])"
    kernel.run(child, until=lambda result: "Fatal Python error" in result.stderr)
    assert kernel.die("import os; os._exit(5)")["exit"] == {"code": 5, "signal": None}


def test_capture_wurlitzer_input_and_multiprocessing(kernel):
    assert kernel.run("%%capture caught\nprint('hidden')").stdout == ""
    assert kernel.run("print(caught.stdout, end='')").stdout == "hidden\n"

    result = kernel.run(
        "import ctypes, wurlitzer\n"
        "with wurlitzer.pipes() as (out, _): ctypes.CDLL(None).puts(b'from C')\n"
        "print(repr(out.read()))"
    )
    assert result.stdout == "'from C\\n'\n"

    request = kernel.submit("print(input() * 2)")
    kernel.receive(lambda message: message["header"]["msg_type"] == "input_request")
    kernel.send("input_reply", {"value": "ab"}, channel="stdin")
    assert kernel.collect(request).stdout == "abab\n"

    for method in ("fork", "spawn"):
        pool = f"import multiprocessing as m\nwith m.get_context('{method}').Pool(2) as pool: "
        assert kernel.run(pool + "print(pool.map(abs, [-1, -2]))").stdout == "[1, 2]\n"

    incident = kernel.die("import os; os.write(2, b'still tapped'); os.abort()")
    assert incident["output"]["stderr"].endswith("still tapped")


def test_a_cell_in_a_subshell(kernel):
    request = kernel.send("create_subshell_request", {}, channel="control")
    reply = kernel.receive(
        lambda message: (
            message["channel"] == "control" and message["parent_header"]["msg_id"] == request
        )
    )
    kernel.header_extras = {"subshell_id": reply["content"]["subshell_id"]}
    assert (
        kernel.run("import threading; print(threading.current_thread().name)").stdout
        != "MainThread\n"
    )
    wait_for(lambda: kernel.status()["state"] == "idle")
    assert kernel.die(SEGFAULT)["cell"]["line"] == 2
