"""What the page says and offers is still true when it is read."""

import json

import pytest
from playwright.sync_api import expect

from jupyter_kerneldoctor.cli.demo import NOTEBOOK
from tests.browser.frontend import FATAL_CELL, Frontend, click, die_unattended
from tests.harness import write_notebook

SLOW_CRASH = f"import time; print('going', flush=True); time.sleep(1.5)\n{FATAL_CELL}"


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
def test_a_cell_run_before_the_restart_shows_its_output_and_runs_once(context, start_own_lab, app):
    server = start_own_lab("--KernelRestarter.time_to_dead=6")
    name = write_notebook(server, [FATAL_CELL, "open('runs', 'a').write('x'); print(6 * 7)"])
    tab = Frontend(context, server, app).open(name)
    tab.command("notebook:run-cell-and-select-next")
    expect(tab.banner).to_be_visible()
    tab.command("notebook:run-cell")
    late = tab.cell("6 * 7")
    # The new kernel can print before Jupyter listens to it.
    lost = tab.toasts.filter(has_text="its output was lost")
    expect(late.locator(".jp-OutputArea", has_text="42").or_(lost)).to_be_visible()
    expect(late.locator(".jp-InputPrompt")).to_have_text("[1]:")
    assert (server.home.root / "runs").read_text() == "x"
    expect(tab.toasts.filter(has_text="did not run")).to_have_count(0)


def test_a_cell_that_died_in_the_queue_is_said_not_to_have_run(lab_tab, lab):
    lab_tab.open(write_notebook(lab, [SLOW_CRASH, "print(6 * 7)"]))
    lab_tab.command("notebook:run-cell-and-select-next")
    expect(lab_tab.page.locator(".jp-OutputArea").first).to_contain_text("going")
    lab_tab.page.wait_for_timeout(300)  # Any sooner, and the two would be one Run All.
    lab_tab.command("notebook:run-cell")
    notice = lab_tab.toasts.filter(has_text="A cell did not run")
    expect(notice).to_contain_text("print(6 * 7)")
    click(notice, "Run now")
    expect(lab_tab.cell("6 * 7").locator(".jp-OutputArea")).to_have_text("42")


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
