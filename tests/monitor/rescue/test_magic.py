"""`%restore` works with no server: on a bare kernel manager, and in an editor."""

import contextlib
import json
import os
import signal

import pytest

from tests.harness import SEGFAULT, wait_for
from tests.standalone.launchers import Editor, Manager, incidents
from tests.stock.ways import CLIENTS_AND_WAYS, WAITS

WORK = "import numpy\nclass Run: pass\nrun, array = Run(), numpy.arange(1e6)"
CHECK = "print(isinstance(run, Run), (array == numpy.arange(1e6)).all())"


def crash(kernel, setup=WORK, cell_id=None):
    """Returns the line that the error says to run."""
    kernel.run(setup)
    (error,) = kernel.outputs(kernel.submit(SEGFAULT, cell_id))
    (line,) = [each.strip() for each in error["traceback"] if "%restore" in each]
    return line


def said(kernel, code, cell_id=None):
    return "".join(
        e.get("text") or e["ename"] for e in kernel.outputs(kernel.submit(code, cell_id))
    )


@pytest.mark.parametrize(("client", "way"), CLIENTS_AND_WAYS[1:])
def test_the_line_in_the_error_brings_the_variables_back(launch, home, client, way):
    line = crash(launch(client, way))
    kernel = launch(client, way)
    assert "Restored os, numpy, ctypes, Run, run, array\n" in kernel.run(line)
    assert kernel.run(CHECK) == "True True\n"
    rescue = incidents(home)[0]["rescue"]
    assert (rescue["state"], rescue["restored_count"]) == ("restored", 6)


def test_it_takes_this_notebooks_save_and_lists_them_when_that_is_not_known(launch, home):
    cells = {name: f"vscode-notebook-cell:{home.root}/{name}.ipynb#W0" for name in "ab"}
    lines = [crash(launch(Editor, "enable"), f"name = {name!r}", cells[name]) for name in cells]
    kernel = launch(Editor, "enable")
    listed = kernel.run("%restore")
    assert "not known which notebook" in listed and all(line in listed for line in lines)
    assert said(kernel, "%restore\nprint(name)", cells["a"]).endswith("\na\n")

    kernel.run("del name")
    assert home.cli("restore", incidents(home)[1]["id"]).stdout.startswith("Restored name\n")
    assert "%restore --from" in home.cli("restore").stderr  # Nothing runs b.ipynb.


def test_with_no_notebook_it_takes_the_save_of_this_folder(launch):
    crash(launch(Manager, "run"))
    for _ in range(2):
        kernel = launch(Manager, "run")
        assert kernel.run(f"%restore\n{CHECK}").endswith("True True\n")
        crash(kernel, "pass")


def test_mistakes_get_a_clear_error_and_python_keeps_the_name(launch):
    line = crash(launch(Editor, "run"), "answer = 42")
    kernel = launch(Editor, "run")
    for code, words in {
        "%restore --everything": "Write it as",
        "%restore --from": "Write it as",
        "%restore --from nowhere": line,
        "%restore anwser": "no variable named anwser",
        "restore": "NameError",
        "restore(answer)": "NameError",
        "answer": "NameError",
    }.items():
        assert words in kernel.run(code), code


@pytest.mark.heavy
def test_a_variable_that_kills_the_kernel_is_held_back_the_next_time(launch):
    bad = "import ctypes\nclass Bad:\n    def __reduce__(self): return ctypes.string_at, (0,)"
    line = crash(launch(Editor, "run"), f"{bad}\nbad = Bad(); answer = [42] * 99")
    victim = launch(Editor, "run")
    assert victim.run(line) == "KernelDied"
    victim.await_end()
    printed = launch(Editor, "run").run(f"{line}\nprint(answer[0])")
    assert "Held back bad: Rebuilding it killed" in printed and printed.endswith("42\n")


def test_a_users_own_magic_wins(launch, home):
    startup = home.path / "ipython" / "profile_default" / "startup"
    startup.mkdir(parents=True)
    own = "get_ipython().register_magic_function(lambda line: print('mine'), 'line', 'restore')"
    (startup / "own.py").write_text(own)
    kernel = launch(Editor, "run")
    assert kernel.run("%restore") == kernel.run("restore") == "mine\n"


@pytest.mark.parametrize("command", ["status", "list"])
def test_a_kernel_that_was_killed_with_its_watcher_is_found_with_no_server(launch, home, command):
    kernel = launch(Editor, "enable")
    kernel.submit(WAITS)
    records = (home.data / "kerneldoctor" / "live").glob
    wait_for(lambda: any("while True" in each.read_text() for each in records("*.json")))
    assert incidents(home) == []
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in kernel.family:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, number)
    kernel.await_end()
    assert "was lost in In [2]" in home.cli(command).stdout
    assert json.loads(home.cli("show", "--json").stdout)["diagnosis"]["cause"] == "job-killed"
