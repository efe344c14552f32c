"""The verdict as an error in the cell, for the clients of a server and for batch runs."""

import json
import subprocess
import sys
import tempfile

import nbformat
import pytest

from tests.harness import PATIENCE, SEGFAULT, Kernel, wait_for
from tests.monitor.living_helpers import WORK
from tests.standalone.launchers import KILL, Editor, incidents
from tests.watch.test_batch import run


def test_each_client_is_told_once_and_the_kernel_comes_back_on_its_ports(server, kernel):
    file = server.home.path / "runtime" / f"kernel-{kernel.id}.json"
    kernel.run("x = 1")
    other = Kernel(server, kernel.id)
    (error,) = kernel.errors_until_restart(f"{SEGFAULT}  # \x1b[31m<b>")
    assert other.errors_until_restart() == [error]
    death = server.wait_for_incident(kernel_id=kernel.id)
    summary, _, rest = "\n".join(error["traceback"]).partition("\nCell In[2], line 2\n")
    assert summary.replace("\n  ", " ") == f"KernelDied: {error['evalue']}"
    assert rest.startswith("    ctypes.string_at(0) # <b>\nTry: ")
    assert all(len(line) <= 76 for line in error["traceback"] if not line.startswith("    "))
    assert error["traceback"][-1] == f"More: jupyter kerneldoctor show {death['id']}"

    kernel.await_next_life(death)
    ports = json.loads(file.read_text())
    kernel.submit(KILL)
    kernel.receive(lambda message: message["header"]["msg_type"] == "error")
    server.api("POST", f"kernels/{kernel.id}/restart")  # while we still listen
    kernel.connect()
    assert kernel.run("print(1)").stdout == "1\n"
    assert json.loads(file.read_text()) == ports
    assert [each["count"] for each in server.incidents(kernel_id=kernel.id)] == [1, 1]


@pytest.mark.parametrize(
    "flag", ["--KernelManager.transport=ipc", "--KernelManager.transport_encryption=required"]
)
def test_other_transports(start_server, flag):
    with tempfile.TemporaryDirectory() as short:  # A socket's path has 107 bytes at most.
        server = start_server(flag, *[f"--KernelManager.ip={short}/kernel"] * ("ipc" in flag))
        (error,) = server.kernel().errors_until_restart(KILL)
        server.end_all_kernels()
    assert error["ename"] == "KernelDied"


def test_it_can_be_turned_off(start_server):
    server = start_server("--KernelDoctor.cell_message=False")
    assert server.kernel().errors_until_restart(SEGFAULT) == []
    assert server.wait_for_incident()["cell"]["line"] == 2


def test_a_death_between_cells_belongs_to_none(kernel):
    kernel.run("import os, threading; threading.Timer(0.5, os.abort).start()")
    assert kernel.errors_until_restart() == []


@pytest.mark.heavy
def test_papermill_saves_the_whole_verdict(home, load_victim):
    assert run(
        home, "papermill", "x = 1", f"{load_victim}\nvictim.write_nowhere()", "y = 2"
    ).returncode
    outputs = [cell.outputs for cell in nbformat.read(home.root / "out.ipynb", 4).cells]
    incident = json.loads(home.cli("show", "--json").stdout)
    assert [len(each) for each in outputs] == [0, 1, 0]
    assert incident["diagnosis"]["summary"] == outputs[1][0].evalue
    assert "victim" in outputs[1][0].evalue


def test_an_editors_own_code_is_no_part_of_the_history(launch):
    editor = launch(Editor, "enable")
    editor.client.execute("hidden = 1", store_history=False, reply=True, timeout=PATIENCE)
    editor.client.execute("own = 1", reply=True, timeout=PATIENCE)
    editor.client.execute(SEGFAULT, store_history=False)
    editor.await_end()
    cells = json.loads(editor.home.cli("show", "--json").stdout)["history"]["cells"]
    assert [each["source"] for each in cells[-3:]] == [cells[0]["source"], "own = 1", SEGFAULT]


@pytest.mark.parametrize("cell_id", ["vscode-notebook-cell:/a.ipynb#W1", "of-a-batch-run"])
def test_only_vs_code_is_shown_a_dead_worker_in_the_cell(launch, cell_id):
    editor, shown = launch(Editor, "enable"), []
    editor.run(WORK)
    request = editor.submit("import multiprocessing as m; m.Pool(1).map(work, [3])", cell_id)

    def hear_until(condition):
        while not condition(message := editor.client.get_iopub_msg(timeout=PATIENCE)):
            pass
        if "display_data" in message["msg_type"]:
            assert message["parent_header"]["msg_id"] == request
            shown.append((message["msg_type"], message["content"]["data"]["text/plain"]))

    def is_notice_or_end(message):
        is_end = message["msg_type"] == "error"
        return "display_data" in message["msg_type"] or is_end

    wait_for(lambda: incidents(editor.home))
    if cell_id.startswith("vscode"):
        hear_until(is_notice_or_end)
    editor.interrupt()
    hear_until(is_notice_or_end)
    if not cell_id.startswith("vscode"):
        assert shown == []
        return
    hear_until(is_notice_or_end)
    assert [kind for kind, _ in shown] == ["display_data", "update_display_data"]
    assert shown[0][1].startswith("Kernel Doctor: The cell will wait for ever.")
    assert shown[1][1].startswith("Kernel Doctor: The cell was left waiting.")


NBCLIENT = """\
import nbclient, nbformat, sys
notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(sys.argv[1])])
try:
    nbclient.execute(notebook)
except nbclient.exceptions.DeadKernelError:
    print(*(output.ename for output in notebook.cells[0].outputs))"""


def by_nbclient(home, source, **env):
    command = [sys.executable, "-c", NBCLIENT, source]
    return subprocess.run(command, env=home.env(**env), capture_output=True, text=True).stdout


def test_nbclient_has_the_verdict_and_still_raises(home):
    assert (
        by_nbclient(home, KILL, JUPYTER_DEFAULT_PROVISIONER_NAME="kerneldoctor") == "KernelDied\n"
    )
    home.cli("enable", check=True)
    assert by_nbclient(home, SEGFAULT) == "KernelDied\n"
