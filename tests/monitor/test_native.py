"""The hold, the native stack and the culprit."""

import platform
import shutil
import subprocess
import sys

import psutil
import pytest

from jupyter_kerneldoctor.system.native_frames import below_handlers
from tests.harness import SEGFAULT, wait_for


@pytest.mark.parametrize("call", ["read_nowhere(None)", "crash_on_worker()"])
def test_the_c_function_is_named_and_the_script_dies_the_same_way(
    server, kernel, load_victim, call
):
    kernel.run(load_victim)
    incident = kernel.die(f"%time x = 1\nvictim.{call}")
    assert (
        incident["culprit"]["function"] == incident["native_stack"][0]["function"] == "read_nowhere"
    )
    assert incident["culprit"]["library"].endswith("libvictim.so")
    assert "read_nowhere" in incident["diagnosis"]["summary"]
    assert incident["cell"]["line"] == 2
    script = server.request("GET", f"api/kerneldoctor/incidents/{incident['id']}/script").text
    assert subprocess.run([sys.executable, "-c", script], cwd=server.home.root).returncode == -11


def test_the_package_and_its_version(kernel):
    import numpy

    source = (
        "import numpy as np\nnp.lib.stride_tricks.as_strided(np.ones(1), (99,), (1 << 40,)).sum()"
    )
    incident = kernel.die(source)
    assert (incident["culprit"]["package"], incident["culprit"]["version"]) == (
        "numpy",
        numpy.__version__,
    )
    assert incident["diagnosis"]["summary"].startswith(f"numpy {numpy.__version__} crashed in ")


def test_the_true_signal_reaches_the_parent(home, start_server):
    wrapper = f'"{sys.executable}" -m ipykernel_launcher -f "$0"; echo "status $?"'
    server = start_server()
    kernel = server.kernel(home.add_kernelspec("sh", ["sh", "-c", wrapper, "{connection_file}"]))
    assert kernel.die(SEGFAULT)["native_stack"]
    wait_for(lambda: "status 139" in server.log())


def test_nothing_runs_on_after_a_crash_on_another_thread(server, kernel, load_victim):
    marker = server.home.path / "ran-on"
    kernel.run(f"{load_victim}\nimport time, threading")
    incident = kernel.die(
        "threading.Thread(target=victim.recurse, args=(0,)).start()\n"
        f"time.sleep(1)\nopen('{marker}', 'w')"
    )
    assert incident["exit"]["signal"] == "SIGSEGV"
    wait_for(lambda: not psutil.pid_exists(incident["kernel"]["pid"]))
    assert not marker.exists()


def test_a_crash_in_the_background_of_an_idle_kernel(server, kernel, load_victim):
    incident = kernel.die(f"{load_victim}\nvictim.crash_on_worker_later()")
    assert (incident["phase"], incident["culprit"]["function"]) == ("idle", "read_nowhere")


@pytest.mark.parametrize(
    "source",
    [
        "victim.recurse(0)",
        "import sys; sys.setrecursionlimit(10**7)\nf = lambda n: list(map(f, [n]))\nf(0)",
    ],
)
def test_a_stack_overflow_is_told_from_other_segfaults(kernel, load_victim, source):
    if "recursionlimit" in source and sys.version_info >= (3, 12):
        pytest.skip("this Python guards its C stack")
    incident = kernel.die(f"{load_victim}\n{source}")
    assert incident["diagnosis"]["category"] == "stack-overflow"
    assert len(incident["native_stack"]) <= 200


def test_a_truncated_mapped_file_is_named(kernel):
    incident = kernel.die(
        "import mmap\nfile = open('shrinks.bin', 'w+b'); file.truncate(99999)\n"
        "data = mmap.mmap(file.fileno(), 0); file.truncate(10)\ndata[50000]"
    )
    assert incident["exit"]["signal"] == "SIGBUS"
    assert "shrinks.bin" in incident["diagnosis"]["summary"]


def test_both_copies_of_openmp_are_named(server, kernel, victim_library):
    copies = [
        str(shutil.copy(victim_library, server.home.path / name))
        for name in ("libomp.so", "libiomp5.so")
    ]
    words = b"OMP: Error #15: Initializing libiomp5.so, but found libomp.so already initialized."
    incident = kernel.die(f"import ctypes\n[*map(ctypes.CDLL, {copies})][1].say_and_abort({words})")
    assert sorted(copy["path"] for copy in incident["runtime_copies"]) == sorted(copies)
    assert all(copy in str(incident["diagnosis"]) for copy in copies)


def test_a_forked_workers_segfault_is_neither_held_nor_a_death(server, kernel):
    result = kernel.run(
        "import ctypes, os, signal\n"
        "if (pid := os.fork()) == 0:\n"
        "    signal.alarm(10)  # Ends a child that waits to be inspected.\n"
        "    ctypes.string_at(0)\n"
        "print(os.waitpid(pid, 0)[1] & 127)"
    )
    assert result.stdout == "11\n"
    incident = kernel.die("import os; os._exit(4)")
    assert (incident["exit"]["code"], incident["python_stack"]) == (4, [])
    assert len(server.incidents(kernel_id=kernel.id, kind="death")) == 1


def test_a_child_that_native_code_forked_is_let_go(server, kernel, load_victim):
    # Left to itself the child would wait for 11 s, and the alarm would end the kernel first.
    kernel.run(f"{load_victim}\nimport signal; signal.alarm(10)")
    assert kernel.run("print(victim.crash_in_forked_child()); signal.alarm(0)").stdout == "11\n"
    assert server.incidents(kernel_id=kernel.id) == []


@pytest.mark.skipif(not shutil.which("java"), reason="needs a JVM")
def test_a_jvm_runs_normally(server, kernel):
    # The JVM turns segfaults of its own into NullPointerExceptions.
    result = kernel.run(
        "import jpype; jpype.startJVM()\ncaught = 0\n"
        "for _ in range(3000):\n"
        "    try: jpype.java.util.Objects.requireNonNull(jpype.java.io.File('a').compareTo(None))\n"
        "    except jpype.java.lang.NullPointerException: caught += 1\n"
        "jpype.java.lang.System.gc(); print(caught)"
    )
    assert result.stdout == "3000\n"
    assert server.incidents(kernel_id=kernel.id) == []


def test_with_the_hold_off_the_python_stack_remains(start_server):
    incident = start_server("--KernelDoctor.hold_seconds=0").kernel().die(SEGFAULT)
    assert (incident["native_stack"], incident["cell"]["line"]) == ([], 2)
    assert "turned off" in incident["native_stack_note"]


@pytest.mark.parametrize(
    ("pystack", "note"),
    [("raise RuntimeError('no luck')", "no luck"), ("import os; os.abort()", "crashed itself")],
)
def test_when_pystack_cannot_help_the_note_says_why(home, start_server, pystack, note):
    (home.path / "pystack.py").write_text(pystack)
    incident = start_server(env={"PYTHONPATH": str(home.path)}).kernel().die(SEGFAULT)
    assert (incident["exit"]["signal"], incident["cell"]["line"]) == ("SIGSEGV", 2)
    assert note in incident["native_stack_note"]
    wait_for(lambda: not psutil.pid_exists(incident["kernel"]["pid"]))


def test_the_kernel_is_let_go_before_its_stack_is_named(home, start_server, load_victim):
    go = home.path / "go"
    (home.path / "sitecustomize.py").write_text(
        "import os, sys, time\n"
        f"while 'read_stacks' in str(sys.orig_argv) and not os.path.exists('{go}'):\n"
        "    time.sleep(0.01)"
    )
    server = start_server(env={"PYTHONPATH": str(home.path)})
    kernel = server.kernel()
    kernel.submit(f"{load_victim}\nvictim.say_and_abort(b'no')")
    try:
        (first,) = wait_for(server.incidents)
        kernel.await_next_life(first)
        second = kernel.die("import os; os._exit(3)")
        assert [each["complete"] for each in server.incidents()] == [True, False]
    finally:
        go.touch()
    completed = server.wait_for_incident(lambda each: each["id"] == first["id"])
    assert "say_and_abort" in [frame["function"] for frame in completed["native_stack"]]
    assert server.api("GET", f"kerneldoctor/incidents/{second['id']}") == second


def test_a_hold_that_runs_out_ends_the_kernel_and_says_so(start_server):
    incident = start_server("--KernelDoctor.hold_seconds=0.001").kernel().die(SEGFAULT)
    assert (incident["exit"]["signal"], incident["cell"]["line"]) == ("SIGSEGV", 2)
    assert incident["native_stack"] == [] and "held" in incident["native_stack_note"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86-64 signal frames")
def test_the_faulting_function_and_line_need_no_pystack(home, start_server, load_victim):
    (home.path / "pystack.py").write_text("raise ImportError('broken')")
    server = start_server(env={"PYTHONPATH": str(home.path)})
    for call, function in {
        "victim.read_nowhere(None)": "read_nowhere",
        "victim.crash_on_worker()": "read_nowhere",
        "victim.recurse(0)": "recurse",
        "victim.crash_in_template()": "store",
        "ctypes.string_at(0)": None,
        "victim.allocate_too_much()": None,
    }.items():
        incident = server.kernel().die(f"{load_victim}\n{call}")
        assert (incident["culprit"] or {}).get("function") == function
        assert incident["cell"]["line"] == 2


def test_another_librarys_signal_handler_is_not_the_culprit():
    frames = [(1, "sleep", "libc"), (7, "???", "libc"), (2, "raise", "libc"), (7, "???", "libc")]
    frames += [(3, "their_handler", "libucs"), (7, "???", "libc"), (4, "faulty", "libmine")]
    assert [frame.function for frame in below_handlers(frames)] == ["faulty"]
