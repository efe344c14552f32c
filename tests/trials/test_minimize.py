import os
import re
import signal
import socket
import subprocess
import sys

import pytest

from tests.harness import SEGFAULT
from tests.trials.helpers import Listener, analysis, die_after, start

FLAKY = "import ctypes, random\nif random.SystemRandom().random() < 1 / 3: ctypes.string_at(0)"


def die_by_luck(server):
    kernel = server.kernel()
    kernel.run("unused = 1")
    for _ in range(60):
        kernel.submit(FLAKY)
    death = server.wait_for_incident(kernel_id=kernel.id)
    kernel.shut_down()
    return death


def test_forty_cells_become_four_lines(server):
    home, cells = server.home, analysis()
    death = die_after(server, cells)
    log, script = (home.root / "audit.log").read_text(), home.path / "short.py"
    known = server.incidents()

    refused = home.cli("minimize", death["id"], stdin=subprocess.DEVNULL)
    assert refused.returncode == 1 and "Add --yes" in refused.stderr
    assert "In [40]  | ctypes.string_at" in refused.stderr

    result = home.cli("minimize", death["id"], "--yes", "-o", script)
    assert (len(cells), script.read_text().splitlines()) == (
        40,
        ["import ctypes", cells[2], cells[20], "ctypes.string_at(cursor.value, 4)"],
    )
    assert (
        int(re.search(r"5 of 5 runs on a kernel. That took (\d+) trials", result.stderr)[1]) <= 30
    )
    assert subprocess.run([sys.executable, script]).returncode == -signal.SIGSEGV
    assert (home.root / "audit.log").read_text() == log
    assert [each["id"] for each in server.incidents()] == [each["id"] for each in known]
    assert script.read_text() in home.cli("report", death["id"]).stdout


@pytest.mark.heavy
def test_a_magic_a_function_and_a_secret(server):
    function = "def read(key):\n    print(1)\n    return ctypes.string_at(int(os.environ['AT']))"
    cells = ["import ctypes, os", "%env AT=8", f"{function}\nread(key='ghp_{'a1B2' * 9}')"]
    death = die_after(server, cells)
    script = server.home.cli("minimize", death["id"], "--yes").stdout
    assert "'env', 'AT=8'" in script and "print" not in script
    env = server.home.env()
    assert subprocess.run([sys.executable, "-c", script], env=env).returncode == -signal.SIGSEGV
    report = server.home.cli("report", death["id"]).stdout
    assert "Shortest script" in report and "a1B2" not in report


@pytest.mark.heavy
def test_it_asks_once_and_shows_all_that_it_may_run(server):
    death = die_after(server, ["import ctypes\nat = [id(0)]", "at[0] = 8", "ctypes.string_at(*at)"])
    ours, theirs = os.openpty()
    pipes = {"stdin": theirs, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process, _ = start(server.home, "minimize", death["id"], **pipes)
    os.write(ours, b"y\nn\n")
    script, said = process.communicate()
    question, _ = said.split("[y/N]")
    assert "at[0] = 8" in question and "at[0] = 8" in script


@pytest.mark.parametrize(
    ("body", "limit", "words"),
    [
        ("kept.append(b'x' * 10**7)", ("--memory", "300M"), "its limit of 300 MB"),
        ("pass", ("--timeout", "1"), "its limit of 1 s"),
    ],
)
def test_limits(server, body, limit, words, tmp_path):
    flag = tmp_path / "again"
    loop = f"kept = []\nwhile __import__('os').path.exists('{flag}') and len(kept) < 200: {body}"
    death = die_after(server, [f"exec({loop + chr(10) + SEGFAULT!r})"])
    flag.touch()
    result = server.home.cli("minimize", death["id"], "--yes", *limit)
    assert result.returncode == 1 and words in result.stderr.splitlines()[-1]


@pytest.mark.heavy
@pytest.mark.timeout(900)
def test_a_crash_that_comes_one_time_in_three(server):
    result = server.home.cli("minimize", die_by_luck(server)["id"], "--yes")
    assert result.stdout == f"{FLAKY}\n"
    assert re.search(r"in \d+ of \d+ runs", result.stderr)


@pytest.mark.heavy
def test_a_cell_that_was_run_until_it_crashed_is_kept_once(server):
    """Luck that can be counted on: it dies every second time, in whichever kernel."""
    with Listener(socket.AF_INET, ("127.0.0.1", 0)) as counter:
        cell = (
            "import ctypes, socket\n"
            f"if socket.create_connection({counter.address}).recv(1)[0] % 2: ctypes.string_at(0)"
        )
        death = die_after(server, [cell] * 2)
        result = server.home.cli("minimize", death["id"], "--yes", "--network")
    assert result.stdout == f"{cell}\n"


UNREACHED = {
    "raised": ["raise SystemExit('stop')\nn = {never} or 0", "ctypes.string_at(n)"],
    "on the fatal line": ["at = [id(0)]", "at[0] = n", "ctypes.string_at(*at); {never}"],
    "captured": ["%%capture\n1 / n\nn = {never} or 0", "ctypes.string_at(n)"],
    "timed": ["%%time\nm = n\n1 / n\nn = {never} or 0", "ctypes.string_at(m + n)"],
    "with no known line": ["go = []", "go.append(1)", "if go: os._exit(3)\n{never}"],
}


@pytest.mark.parametrize(
    "cells",
    [
        pytest.param(cells, id=name, marks=[pytest.mark.heavy] * (position > 1))
        for position, (name, cells) in enumerate(UNREACHED.items())
    ],
)
def test_what_the_kernel_never_reached_is_never_run(server, cells):
    with Listener(socket.AF_INET, ("127.0.0.1", 0)) as listener:
        never = f"socket.socket().connect({listener.address})"
        cells = ["import ctypes, os, socket; n = 0", *(cell.format(never=never) for cell in cells)]
        result = server.home.cli("minimize", die_after(server, cells)["id"], "--yes", "--network")
    assert result.returncode == 0, result.stderr
    assert listener.connections == 0 and "connect(" not in result.stdout


@pytest.mark.heavy
def test_the_script_deletes_nothing_that_the_cells_did_not(server):
    (server.home.root / "results").mkdir()
    (server.home.root / "results" / "table.csv").touch()
    cells = ["import ctypes, shutil\nout = {'to': 'results'}", "globals()['out']['to'] = 'spare'"]
    cells.append("ctypes.string_at(shutil.rmtree(out['to'], ignore_errors=True) or 0)")
    script = server.home.cli("minimize", die_after(server, cells)["id"], "--yes").stdout
    assert script == "\n".join(cells) + "\n"


@pytest.mark.heavy
def test_a_trial_has_the_kernels_variables_and_not_the_terminals(home, start_server):
    server = start_server(env={"ADDRESS": "0", "PASSWORD": "correct horse"})
    cell = "os.getenv('SAFE') or ctypes.string_at(int(os.environ['ADDRESS']))"
    death = die_after(server, ["import ctypes, os", cell])
    terminal = home.env(SAFE="1")
    assert cell in home.cli("minimize", death["id"], "--yes", env=terminal).stdout
    stored = [file.read_bytes() for file in home.data.rglob("*.json")]
    assert stored and not [each for each in stored if b"correct horse" in each]

    server.stop()
    result = home.cli("minimize", death["id"], "--yes", env=terminal)
    last_line = result.stderr.splitlines()[-1]
    assert "KeyError: 'ADDRESS'" in last_line
    assert "The kernel had ADDRESS and PASSWORD, not set here." in last_line
