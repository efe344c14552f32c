"""From a real death to a report and a script."""

import signal
import subprocess
import sys

from tests.harness import PATIENCE, SEGFAULT


def test_a_real_death_gives_a_report_and_a_script_that_dies_again(home, start_server):
    kernel = start_server().kernel()
    kernel.run("%%time\nimport asyncio\napi_key = 'hunter22'  # é")
    kernel.run("ready = await asyncio.sleep(0, True)\n1 / 0", may_fail=True)
    strings = "password = 'open sesame'\ntable = 'sales'"
    death = kernel.die(f"assert ready and api_key\n{strings}\n{SEGFAULT}")

    report = home.cli("report")
    assert report.returncode == 0, report.stderr
    assert "SIGSEGV" in report.stdout and "password = '[string 1]'" in report.stdout
    assert "sesame" not in report.stdout and "sales" not in report.stdout

    kept = home.cli("report", "--keep-strings").stdout
    assert "table = 'sales'" in kept and "password = '[redacted]'" in kept
    route = f"api/kerneldoctor/incidents/{death['id']}/report"
    assert kernel.server.request("GET", route).text == report.stdout
    assert kernel.server.request("GET", f"{route}?keep_strings=false").text == report.stdout
    assert kernel.server.request("GET", f"{route}?keep_strings=true").text == kept
    assert kernel.server.request("GET", f"{route}?keep_strings=no").status_code == 400

    written = home.cli("script", death["id"], env=home.env(PYTHONIOENCODING="ascii"), text=False)
    assert "# é" in written.stdout.decode()
    assert home.cli("script", "-o", home.root / "crash.py").returncode == 0
    assert (home.root / "crash.py").read_bytes() == written.stdout
    replay = subprocess.run([sys.executable, "crash.py"], cwd=home.root, timeout=PATIENCE)
    assert replay.returncode == -signal.SIGSEGV

    refused = home.cli("report", "-o", home.root / "no/such/folder")
    assert refused.returncode == 1 and "cannot write" in refused.stderr


def test_a_kernel_that_never_ran_a_cell_has_no_script(home, start_server):
    server = start_server()
    server.start_session(home.add_kernelspec("broken", [sys.executable, "-c", "exit(1)"]))
    server.wait_for_incident()
    result = home.cli("script")
    assert (result.returncode, result.stdout) == (1, "")
    assert "There is no script" in result.stderr
