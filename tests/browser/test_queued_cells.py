"""The cells that were waiting when a kernel died are counted by what the kernel began."""

import re

import psutil
import pytest
from playwright.sync_api import expect

from tests.browser.frontend import FATAL_CELL, Frontend, click
from tests.harness import wait_for, write_notebook
from tests.monitor.rescue.helpers import has_ended

WAITING_RESTARTER = """\
import os
from jupyter_client.ioloop.restarter import AsyncIOLoopKernelRestarter
class Restarter(AsyncIOLoopKernelRestarter):
    async def poll(self):
        if os.path.exists(os.path.join(os.path.dirname(__file__), "restart")):
            await super().poll()
"""


@pytest.fixture
def unhurried_lab(home, start_own_lab):
    """This server restarts no kernel until `run_before_the_restart` lets it."""
    (home.path / "waiting.py").write_text(WAITING_RESTARTER)
    flag = "--AsyncIOLoopKernelManager.restarter_class=waiting.Restarter"
    return start_own_lab(flag, env={"PYTHONPATH": str(home.path)})


def run_before_the_restart(tab, server, command):
    tab.command("notebook:run-cell-and-select-next")
    expect(tab.banner).to_be_visible()
    process = psutil.Process(server.process.pid)
    wait_for(lambda: all(map(has_ended, process.children())), "the kernel's end")
    tab.command(command)
    expect(tab.page.locator(".jp-InputPrompt").nth(1)).to_have_text("[*]:")
    (server.home.path / "restart").touch()


def count_in(notices, words):
    found = re.search(rf"(A|\d+) cells? {words}", " ".join(notices.all_inner_texts()))
    return int(found[1].replace("A", "1")) if found else 0


def test_after_a_crash_early_in_run_all_each_cell_runs_once(lab_tab, lab, machine):
    rows = lab.home.root / "rows"
    rows.write_text("")
    cells = [f"open('rows', 'a').write('{at} ')" for at in range(40)]
    name = write_notebook(lab, [*cells[:2], FATAL_CELL, *cells[2:]])
    lab_tab.open(name).crash(name)
    notices = lab_tab.queue_notices
    lab_tab.wait_for(
        lambda: count_in(notices, "did not run") + count_in(notices, "ran on") == 38, "the counts"
    )
    assert len(rows.read_text().split()) == 2 + count_in(notices, "ran on")
    if count_in(notices, "did not run"):
        click(notices, "Run now")
    wait_for(lambda: sorted(map(int, rows.read_text().split())) == list(range(40)), "each row")


@pytest.mark.heavy
def test_a_cell_run_before_the_restart_runs_once_and_says_where(context, unhurried_lab, app):
    server = unhurried_lab
    name = write_notebook(server, [FATAL_CELL, "open('runs', 'a').write('x'); print(6 * 7)"])
    tab = Frontend(context, server, app).open(name)
    run_before_the_restart(tab, server, "notebook:run-cell")
    expect(tab.queue_notices).to_have_text([re.compile("^A cell ran on the new kernel")])
    late = tab.cell("6 * 7")
    # The new kernel can print before Jupyter listens to it.
    lost = tab.queue_notices.filter(has_text="Output was lost")
    expect(late.locator(".jp-OutputArea", has_text="42").or_(lost)).to_be_visible()
    expect(late.locator(".jp-InputPrompt")).to_have_text("[1]:")
    assert (server.home.root / "runs").read_text() == "x"


@pytest.mark.heavy
def test_a_cell_that_began_and_killed_the_new_kernel_is_not_offered(context, unhurried_lab):
    server = unhurried_lab
    second = "import os; open('runs', 'a', 1).write('x\\n'); os._exit(3)"
    tab = Frontend(context, server).open(write_notebook(server, [FATAL_CELL, second, "6 * 7"]))
    run_before_the_restart(tab, server, "notebook:run-all-below")
    notice = tab.queue_notices.filter(has_text="did not run")
    expect(notice).to_contain_text("A cell did not run, because the kernel had died: 6 * 7")
    expect(tab.dialog).to_have_count(0)
    tab.select(2)
    tab.command("notebook:run-cell")
    expect(notice).to_have_count(0)
    assert (server.home.root / "runs").read_text() == "x\n"
