"""What the page says and offers is still true when it is read."""

import json
import re
import sys

import pytest
from playwright.sync_api import expect

from jupyter_kerneldoctor.cli.demo import NOTEBOOK
from tests.browser.frontend import FATAL_CELL, Frontend, click, die_unattended
from tests.harness import write_notebook


@pytest.mark.heavy
def test_a_missing_python_is_one_answer_and_a_way_out(tab, lab):
    kernel = lab.home.add_kernelspec("gone", python="/nowhere/bin/python")
    tab.open(write_notebook(lab, ["1"], kernel=kernel), wait_for_kernel=False)
    tab.expect_toast(lab.wait_for_incident())
    tab.wait_for(lambda: tab.page.evaluate("dialogsShown.length") >= 2, "Jupyter's dialogs")
    expect(tab.dialog).to_have_count(0)

    click(tab.toasts, "Choose another kernel")
    tab.dialog.get_by_role("combobox").select_option(label="Python 3 (ipykernel)")
    click(tab.dialog, "Select Kernel")
    tab.wait_for_kernel("idle")
    expect(tab.toasts).to_have_count(0)


@pytest.mark.heavy
def test_the_cells_above_are_run_without_one_that_kills(lab_tab, lab):
    exits = "import os; os._exit(3)"
    name = write_notebook(lab, [exits, "print(6 * 7)", FATAL_CELL])
    die_unattended(lab, name, exits, "cell-0")
    die_unattended(lab, name, cell_id="cell-2")
    click(lab_tab.open(name).banner, "Run the cells above")
    expect(lab_tab.banner).to_contain_text("but for 1 that has killed a kernel")
    expect(lab_tab.cell("6 * 7").locator(".jp-OutputArea")).to_have_text("42")
    assert len(lab.incidents()) == 2


@pytest.mark.heavy
def test_the_demo_recovers_from_its_last_death(lab_tab, lab):
    (lab.home.root / NOTEBOOK.name).write_text(NOTEBOOK.read_text())
    last = [cell["id"] for cell in json.loads(NOTEBOOK.read_text())["cells"]].index("kill")
    lab_tab.open(NOTEBOOK.name).crash(NOTEBOOK.name, last)
    click(lab_tab.toasts, "Go to cell")
    click(lab_tab.banner, "Run the cells above")
    expect(lab_tab.banner).to_contain_text("The cells above have run again.")
    assert len(lab.incidents()) == 1


@pytest.mark.heavy
def test_the_panel_takes_the_focus_ticks_keeps_a_pasted_log_and_names_a_refusal(tab, lab):
    name = write_notebook(lab, [FATAL_CELL])
    die_unattended(lab, name)
    page, panel = tab.page, tab.panel
    page.clock.install()
    tab.open(name).command("apputils:activate-command-palette")
    page.locator(".lm-CommandPalette-input").fill("Explain a Pasted Log")
    expect(page.locator(".lm-CommandPalette-item.lm-mod-active")).to_contain_text("Pasted Log")
    page.keyboard.press("Enter")
    expect(panel).to_be_focused()

    panel.get_by_role("textbox").fill("Segmentation fault")
    click(panel, "Back to all incidents")
    expect(panel.locator("time")).to_have_text("just now")
    page.clock.fast_forward(5 * 60_000)
    expect(panel.locator("time")).to_contain_text("minutes ago")

    page.route("**/kerneldoctor/status*", lambda route: route.fulfill(status=403, json={}))
    expect(panel).to_contain_text("The server refused access")
    click(panel, "Explain a log")
    expect(panel.get_by_role("textbox")).to_have_value("Segmentation fault")


@pytest.mark.heavy
def test_could_not_start_goes_once_the_kernel_has_started(context, start_own_lab):
    server = start_own_lab("--KernelRestarter.restart_limit=100")
    broken = server.home.root / "broken"
    broken.touch()
    start = f"test -e {broken} && exit 3; exec {sys.executable} -m ipykernel_launcher -f $0"
    kernel = server.home.add_kernelspec("moody", ["sh", "-c", start, "{connection_file}"])
    tab = Frontend(context, server)
    tab.open(write_notebook(server, ["1"], kernel=kernel), wait_for_kernel=False)
    tab.expect_toast(server.wait_for_incident())
    broken.unlink()
    tab.wait_for_kernel("idle")
    expect(tab.toasts).to_have_count(0)
    tab.command("kerneldoctor:show-incident")
    expect(tab.panel).to_contain_text("A kernel has started there since.")


def test_variables_are_not_said_to_be_back_after_a_restart(lab_tab, lab):
    name = write_notebook(lab, ["import threading; kept, lock = 1, threading.Lock()", FATAL_CELL])
    death = lab_tab.open(name).crash(name)
    click(lab_tab.banner, "Restore")
    expect(lab_tab.banner).to_contain_text("variables are back")
    expect(lab_tab.toasts.filter(has_text="variables are back")).to_be_visible()

    lab.api("POST", f"kernels/{death['kernel']['id']}/restart")
    expect(lab_tab.banner).to_contain_text("a kernel that has ended since")
    expect(lab_tab.page.get_by_text("variables are back")).to_have_count(0)
    click(lab_tab.banner, "Restore")
    expect(lab_tab.banner).to_contain_text("variables are back")


@pytest.mark.heavy
def test_nothing_is_offered_while_the_server_is_down(context, start_own_lab):
    server = start_own_lab()
    name = write_notebook(server, ["kept = 1", FATAL_CELL])
    tab = Frontend(context, server).open(name)
    death = tab.crash(name)
    offers = tab.page.get_by_role("button", name=re.compile(r"Restore \d"))
    expect(offers).to_have_count(2)
    server.stop()
    expect(tab.banner).to_contain_text("the server does not answer")
    expect(offers).to_have_count(0)
    # JupyterLab's own dialog may come first, and ours then waits for it to be closed.
    tab.page.add_locator_handler(
        tab.dialog.filter(has_text="Server Connection Error"), lambda its: click(its, "Close")
    )
    tab.command("kerneldoctor:copy-report", id=death["id"])
    expect(tab.dialog).to_contain_text("The server does not answer.")


@pytest.mark.heavy
def test_an_answer_stays_with_its_log(lab_tab, lab):
    lab_tab.open().command("kerneldoctor:explain-log")
    held, panel = [], lab_tab.panel
    lab_tab.page.route("**/kerneldoctor/explain*", lambda route: held.append(route))
    panel.get_by_role("textbox").fill("OMP: Error #15: Initializing libiomp5.dylib")
    click(panel, "Explain")
    lab_tab.wait_for(lambda: held, "the request")
    click(panel, "Back to all incidents")
    click(panel, "Explain a log")
    expect(panel).to_contain_text("Reading…")
    held[0].continue_()
    expect(panel).to_contain_text("OpenMP")
    panel.get_by_role("textbox").fill("Segmentation fault")
    expect(panel).not_to_contain_text("OpenMP")


@pytest.mark.heavy
def test_the_values_of_an_earlier_crash_are_said_to_be_of_its_own_cell(lab_tab, lab):
    name = write_notebook(lab, [FATAL_CELL, "import os; os._exit(3)"])
    lab_tab.open(name).crash(name, 0)
    lab_tab.crash(name, 1)  # Both ran as In [1].
    click(lab_tab.banner, "Restore")
    expect(lab_tab.banner).to_contain_text("as of the crash, in the middle of cell 1.")
    expect(lab_tab.banner.get_by_role("button", name="Run the cells above")).to_have_count(0)
