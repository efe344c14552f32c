"""Real kernels die under a real server, and the incident says how, where and why."""

import os
import platform
import signal

import pytest

from tests.harness import KERNEL_PYTHON, SEGFAULT, wait_for

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="traps differently")
OPENMP = "OMP: Error #15: Initializing libiomp5.so, but found libomp.so already initialized."


def test_the_kernel_is_the_one_under_test(kernel):
    prefix = kernel.run("import sys; print(sys.prefix, end='')").stdout
    assert os.path.samefile(prefix, os.path.dirname(os.path.dirname(KERNEL_PYTHON)))


def test_the_incident_has_the_contracts_fields(server):
    (server.home.root / "dir").mkdir(exist_ok=True)
    kernel = server.kernel(notebook="dir/a.ipynb")
    pid = int(kernel.run("import os; print(os.getpid())").stdout)
    kernel.run("import ctypes\ndef read(address):\n    return ctypes.string_at(address)")
    source = "\n\nx = 1\nread(0)"
    incident = kernel.die(source, cell_id="the-cell")

    assert (incident["schema"], incident["kind"], incident["count"]) == (1, "death", 1)
    assert incident["kernel"] == {"id": kernel.id, "name": "python3", "pid": pid}
    assert (incident["notebook"], incident["phase"]) == ("dir/a.ipynb", "executing")
    assert incident["exit"] == {"code": None, "signal": "SIGSEGV"}
    assert incident["cell"] == {"id": "the-cell", "execution_count": 3, "source": source, "line": 4}
    library, *cells = incident["python_stack"]
    assert library["function"] == "string_at"
    assert cells == [
        {"file": "<cell 2>", "line": 3, "function": "read"},
        {"file": "<cell 3>", "line": 4, "function": "<module>"},
    ]
    assert "In [3], line 4" in incident["diagnosis"]["summary"]
    assert incident["memory"]["limit"] > incident["memory"]["peak"] > 10 << 20
    wait_for(lambda: f"jupyter kerneldoctor show {incident['id']}" in server.log())
    assert server.log().count(incident["id"] + "\n") == 1


@pytest.mark.parametrize(
    ("code", "category", "ending"),
    [
        ("victim.read_nowhere(None)", "memory-fault", "SIGSEGV"),
        pytest.param("victim.divide(0)", "arithmetic-fault", "SIGFPE", marks=x86_only),
        pytest.param("victim.illegal_instruction()", "cpu-instruction", "SIGILL", marks=x86_only),
        ("victim.say_and_abort(b'F a.cc:7] Check failed: n > 0')", "failed-assertion", "SIGABRT"),
        (f"victim.say_and_abort(b'{OPENMP}')", "runtime-conflict", "SIGABRT"),
        ("ctypes.pythonapi.Py_FatalError(b'odd state')", "failed-assertion", "SIGABRT"),
    ],
)
def test_a_crash_gets_its_category_signal_and_line(kernel, load_victim, code, category, ending):
    incident = kernel.die(f"{load_victim}\n{code}")
    assert incident["diagnosis"]["category"] == category
    assert (incident["exit"]["signal"], incident["cell"]["line"]) == (ending, 2)
    assert incident["diagnosis"]["evidence"] and incident["diagnosis"]["fixes"]
    assert incident["native_stack"]


@pytest.mark.parametrize("loader", ["CDLL", "PyDLL"], ids=["GIL released", "GIL held"])
@pytest.mark.parametrize("times", [2, pytest.param(50, marks=pytest.mark.soak)])
@pytest.mark.timeout(900)
def test_bad_alloc_is_captured_every_time(server, load_victim, loader, times):
    for _ in range(times):
        kernel = server.kernel()
        incident = kernel.die(
            f"{load_victim.replace('CDLL', loader)}\n\nvictim.allocate_too_much()"
        )
        assert incident["output"]["stderr"].count("what():  std::bad_alloc") == 1
        assert (incident["exit"]["signal"], incident["cell"]["line"]) == ("SIGABRT", 3)
        assert incident["diagnosis"]["category"] == "out-of-memory"
        kernel.shut_down()


def test_last_words_on_stdout_are_kept(kernel, load_victim):
    words = " ** On entry to DGESV parameter number  1 had an illegal value"
    incident = kernel.die(f"{load_victim}\nvictim.say_and_exit({words.encode()}, 0)")
    assert incident["output"]["stdout"] == words + "\n"
    assert incident["exit"] == {"code": 0, "signal": None}
    assert "stdout" in [clue["source"] for clue in incident["diagnosis"]["evidence"]]


@pytest.mark.parametrize(("code", "status"), [("import os; os._exit(3)", 3), ("exit()", 0)])
def test_an_exit_call_names_its_cell(kernel, code, status):
    incident = kernel.die(code)
    assert incident["diagnosis"]["category"] == "exit-call"
    assert (incident["exit"]["code"], incident["cell"]["source"]) == (status, code)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGABRT, signal.SIGSEGV])
def test_an_outside_signal_ends_an_idle_kernel_and_says_so(server, kernel, number):
    kernel.run("1")
    os.kill(kernel.status()["pid"], number)
    incident = server.wait_for_incident(kernel_id=kernel.id)
    assert (incident["phase"], incident["cell"], incident["culprit"]) == ("idle", None, None)
    assert incident["exit"]["signal"] == number.name
    assert incident["diagnosis"]["category"] == "killed"
    assert "no cell was running" in incident["diagnosis"]["summary"]
    assert incident["python_stack"] == []
    kernel.receive(lambda message: message["content"].get("execution_state") == "restarting")


def test_a_survived_message_does_not_explain_the_next_cells_death(kernel):
    kernel.submit(f"import os; os.write(2, b'{OPENMP}\\n')")
    incident = kernel.die("os.write(2, b'goodbye\\n'); os.abort()")
    assert incident["diagnosis"]["category"] != "runtime-conflict"
    output = incident["output"]
    cells = {part["execution_count"]: output["stderr"][part["start"] :] for part in output["parts"]}
    assert (cells[1], cells[2]) == (f"{OPENMP}\ngoodbye\n", "goodbye\n")


def test_a_new_life_starts_with_nothing_from_the_last(kernel):
    first = kernel.die("import os; os.write(2, b'first life\\n'); os.abort()")
    kernel.await_next_life(first)
    second = kernel.die(SEGFAULT)
    assert "first life" not in second["output"]["stderr"]
    assert [cell["source"] for cell in second["history"]["cells"]] == [SEGFAULT]


@pytest.mark.parametrize(
    ("source", "line"),
    [
        (f"%%time\n{SEGFAULT}", 3),
        (f"%%capture\n\n{SEGFAULT}", 4),
        (f"import asyncio\nawait asyncio.sleep(0)\n{SEGFAULT}", 4),
        ("import ctypes\n!true\n%time ctypes.string_at(0)", 3),
        ("import ctypes\ndef größe():\n    ctypes.string_at(0)\ngröße()", 3),
    ],
)
def test_the_line_is_the_one_that_the_user_sees(kernel, source, line):
    incident = kernel.die(source)
    assert (incident["cell"]["source"], incident["cell"]["line"]) == (source, line)
    assert not [frame for frame in incident["python_stack"] if "IPython" in frame["file"]]
    assert not [frame for frame in incident["python_stack"] if "\\x" in frame["function"]]


def test_the_same_crash_has_the_same_fingerprint(start_server, load_victim):
    server = start_server()
    crash = f"{load_victim}\nvictim.read_nowhere(None)"
    first, other, again = (
        server.kernel().die(code) for code in (crash, SEGFAULT, f"x = 1\n{crash}")
    )
    assert first["fingerprint"] == again["fingerprint"] != other["fingerprint"]
    assert again["diagnosis"]["explanation"].endswith("This is the second time this week.")


def test_a_renamed_notebook_is_named_as_it_is_now(server, kernel):
    (session,) = [
        each for each in server.api("GET", "sessions") if each["kernel"]["id"] == kernel.id
    ]
    server.api("PATCH", f"sessions/{session['id']}", json={"path": "renamed.ipynb"})
    assert kernel.die(SEGFAULT)["notebook"] == "renamed.ipynb"


def test_a_known_fault_that_the_kernel_survives_is_one_quiet_error(server, kernel):
    kernel.run("1 / 0", may_fail=True)
    kernel.run("import no_such_module", may_fail=True)
    message = "numpy.dtype size changed, may indicate binary incompatibility. Expected 96, got 88"
    for _ in range(2):
        kernel.run(f"raise ValueError({message!r})", may_fail=True)
    kernel.run("raise RuntimeError('CUDA out of memory. Tried to allocate 2 GiB')", may_fail=True)
    server.wait_for_incident(lambda each: each["cell"]["execution_count"] == 5, kernel_id=kernel.id)
    found = [
        (each["kind"], each["diagnosis"]["category"])
        for each in server.incidents(kernel_id=kernel.id)
    ]
    assert found == [("error", "gpu-memory"), ("error", "binary-mismatch")]
