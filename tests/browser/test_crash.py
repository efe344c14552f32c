"""The moment of the crash: the toast, the stock dialog and the marks on the cell."""

import json
import sys

import pytest
from playwright.sync_api import expect

from tests.browser.frontend import (
    FATAL_CELL,
    FATAL_LINE,
    SETTINGS,
    STOCK_DIALOG,
    Frontend,
    before_the_cell,
    click,
    in_both_apps,
)
from tests.harness import SEGFAULT, wait_for, write_notebook


@in_both_apps
def test_a_segfault_during_run_all(tab, lab):
    name = write_notebook(lab, ["ready = True", FATAL_CELL, "print('later')"])
    tab.open(name).run_all()
    death = lab.wait_for_incident(notebook=name)

    tab.expect_toast(death)
    tab.wait_for_stock_dialog_to_come_and_go()
    expect(tab.banner).to_have_count(1)
    expect(tab.cell(FATAL_LINE).locator(tab.banner)).to_contain_text(
        f"{before_the_cell(death)} this cell, line 3"
    )
    expect(tab.banner).to_contain_text(death["diagnosis"]["fixes"][0]["text"])
    expect(tab.fatal_line).to_have_text([FATAL_LINE])
    expect(tab.page.get_by_text("KernelDied")).to_have_count(1)
    expect(tab.page.get_by_text("KernelDied")).to_be_hidden()  # The banner says it already.

    tab.save()
    (error,) = json.loads((lab.home.root / name).read_text())["cells"][1]["outputs"]
    assert error["ename"] == "KernelDied" and before_the_cell(death) in error["evalue"]

    click(tab.toasts, "Details")
    expect(
        tab.panel.get_by_role("heading", name=f"{before_the_cell(death)} cell 2, line 3")
    ).to_be_visible()
    expect(tab.panel.locator("mark")).to_have_text([FATAL_LINE])
    lab.wait_for_incident(lambda incident: incident["seen"], notebook=name)

    # Reading the details leaves the marks. Running the cell again takes them away.
    expect(tab.banner).to_be_visible()
    tab.cell(FATAL_LINE).locator(".cm-content").fill("print('mended')")
    tab.page.keyboard.press("Control+Enter")
    expect(tab.banner).to_have_count(0)
    expect(tab.fatal_line).to_have_count(0)


@pytest.mark.heavy
def test_the_cells_above_are_run_even_if_asked_for_before_the_restart(lab_tab, lab):
    count_runs = "with open('runs.txt', 'a') as runs:\n    runs.write('x')"
    name = write_notebook(lab, [count_runs, FATAL_CELL])
    lab_tab.open(name).run_all()

    lab_tab.banner.get_by_role("button", name="Run the cells above").dispatch_event("click")

    wait_for(lambda: (lab.home.root / "runs.txt").read_text() == "xx", "the second run")
    expect(lab_tab.cell("runs.txt").locator(".jp-InputPrompt")).to_have_text("[1]:")
    assert len(lab.incidents()) == 1
    expect(lab_tab.banner).to_contain_text("The cells above have run again.")
    expect(lab_tab.banner).not_to_contain_text("are gone")


@pytest.mark.heavy
def test_go_to_cell_in_a_long_windowed_notebook(lab_tab, lab, set_settings):
    set_settings("@jupyterlab/notebook-extension:tracker", windowingMode="full")
    name = write_notebook(lab, [*["# filler"] * 150, FATAL_CELL, *["# filler"] * 50])
    lab_tab.open(name)
    lab_tab.page.evaluate("""() => {
        const {content, sessionContext} = jupyterapp.shell.currentWidget;
        const {id, sharedModel} = content.widgets[150].model;
        const code = sharedModel.getSource();
        void sessionContext.session.kernel.requestExecute({code}, true, {cellId: id});
    }""")
    lab_tab.wait_for_stock_dialog_to_come_and_go()
    expect(lab_tab.banner).not_to_be_in_viewport()

    click(lab_tab.toasts, "Go to cell")
    expect(lab_tab.fatal_line).to_be_in_viewport()
    expect(lab_tab.banner).to_be_in_viewport()

    lab_tab.command("notebook:move-cell-up")
    lab_tab.page.wait_for_function(
        "jupyterapp.shell.currentWidget.content.widgets[149].node"
        ".querySelector('.jp-KernelDoctor-banner')"
    )
    expect(lab_tab.fatal_line).to_have_text([FATAL_LINE])

    lab_tab.banner.get_by_role("button", name="Dismiss").press("Enter")
    expect(lab_tab.banner).to_have_count(0)
    expect(lab_tab.fatal_line).to_have_count(0)


@pytest.mark.heavy
def test_a_kernel_that_never_starts_is_one_toast(tab, lab):
    argv = [sys.executable, "-m", "no_such_kernel_module", "{connection_file}"]
    name = write_notebook(lab, ["1"], kernel=lab.home.add_kernelspec("broken", argv))
    tab.open(name, wait_for_kernel=False)

    tab.expect_toast(lab.wait_for_incident(lambda incident: incident["count"] > 1))
    expect(tab.toasts).to_contain_text(name)
    expect(tab.toasts.get_by_role("button", name="Go to cell")).to_have_count(0)
    expect(tab.dialog.filter(has_text=STOCK_DIALOG)).to_have_count(0)
    click(tab.toasts, "Details")
    expect(tab.panel).to_contain_text("no_such_kernel_module")

    # The open details follow the incident, and no new toast comes.
    loop = lab.wait_for_incident(lambda incident: incident["gave_up"])
    expect(tab.panel).to_contain_text(f"It died {loop['count']} times in a row")
    expect(tab.panel).to_contain_text(loop["diagnosis"]["explanation"])
    expect(tab.toasts).to_have_count(0)


@pytest.mark.heavy
def test_an_unrelated_dialog_stays_open(tab, lab):
    name = write_notebook(lab, [FATAL_CELL])
    tab.open(name).command("notebook:change-kernel")
    expect(tab.dialog).to_contain_text("Select Kernel")
    tab.page.evaluate("""jupyterapp.shell.currentWidget.sessionContext.statusChanged.connect(
        (_, status) => window.noticed ||= status === 'autorestarting')""")

    tab.run_all()
    tab.expect_toast(lab.wait_for_incident(notebook=name))
    tab.page.wait_for_function("window.noticed")

    # The stock dialog is now waiting its turn behind this one.
    expect(tab.dialog).to_contain_text("Select Kernel")
    click(tab.dialog, "Cancel")
    tab.wait_for_stock_dialog_to_come_and_go()


def test_the_stock_dialog_stays_until_there_is_a_diagnosis(lab_tab, lab):
    name = write_notebook(lab, [FATAL_CELL])
    lab_tab.open(name)
    held = []
    lab_tab.page.route("**/api/kerneldoctor/**", lambda route: held.append(route))

    lab_tab.run_all()
    death = lab.wait_for_incident(notebook=name)
    expect(lab_tab.dialog.get_by_role("button")).to_be_focused()
    expect(lab_tab.dialog).to_contain_text(STOCK_DIALOG)
    expect(lab_tab.toasts).to_have_count(0)

    assert held
    lab_tab.page.unroute_all()
    expect(lab_tab.dialog).to_have_count(0)
    lab_tab.expect_toast(death)


@pytest.mark.heavy
def test_settings_keep_the_stock_dialog_and_leave_the_cell_alone(lab_tab, lab, set_settings):
    set_settings(SETTINGS, keepRestartDialog=True, markCell=False)
    name = write_notebook(lab, [FATAL_CELL])
    lab_tab.open(name).run_all()

    lab_tab.expect_toast(lab.wait_for_incident(notebook=name))
    expect(lab_tab.dialog).to_contain_text(STOCK_DIALOG)
    lab_tab.dialog.get_by_role("button").click()
    expect(lab_tab.banner).to_have_count(0)
    expect(lab_tab.page.locator(".jp-OutputArea-output")).to_contain_text("KernelDied: ")


@pytest.mark.heavy
def test_do_not_disturb_keeps_the_stock_dialog(lab_tab, lab, set_settings):
    set_settings("@jupyterlab/apputils-extension:notification", doNotDisturbMode=True)
    lab_tab.open(write_notebook(lab, [FATAL_CELL])).run_all()

    expect(lab_tab.banner).to_be_visible()
    expect(lab_tab.dialog).to_contain_text(STOCK_DIALOG)
    lab_tab.dialog.get_by_role("button").click()


def test_a_console_is_named_and_gone_to(lab_tab, lab):
    lab_tab.open().command("console:create", kernelPreference={"name": "python3"})
    lab_tab.wait_for_kernel("idle")
    prompt = lab_tab.page.locator(".jp-CodeConsole-promptCell .cm-content")
    prompt.fill(SEGFAULT)
    lab_tab.page.keyboard.press("Shift+Enter")

    lab_tab.expect_toast(lab.wait_for_incident(lambda incident: incident["in_console"]))
    expect(lab_tab.toasts).to_contain_text("In Console 1")
    expect(lab_tab.toasts.get_by_role("button", name="Go to cell")).to_have_count(0)
    lab_tab.command("launcher:create")
    expect(prompt).to_be_hidden()
    click(lab_tab.toasts, "Go to console")
    expect(prompt).to_be_visible()


def test_the_banner_and_the_error_are_never_shown_together(lab_tab, lab, machine):
    lab_tab.open(write_notebook(lab, [FATAL_CELL]))
    held, error = [], lab_tab.page.get_by_text("KernelDied")
    lab_tab.page.route("**/api/kerneldoctor/**", lambda route: held.append(route))
    lab_tab.run_all()
    expect(error).to_be_visible()
    lab_tab.page.unroute_all()
    expect(lab_tab.banner).to_be_visible()
    expect(error).to_be_hidden()
    expect(lab_tab.dialog).to_have_count(0)
    lab_tab.banner.get_by_role("button", name="Dismiss").dispatch_event("click")
    expect(error).to_be_visible()


@pytest.mark.heavy
def test_a_page_of_notebook_7_shows_only_its_own_kernel(context, lab):
    name = write_notebook(lab, [FATAL_CELL])
    tab = Frontend(context, lab, "notebook").open(name)
    tab.open_panel()

    lab.kernel(notebook="other.ipynb").die("import os; os._exit(3)")
    expect(tab.panel.get_by_role("button", name="other.ipynb")).to_be_visible()
    tab.run_all()

    tab.expect_toast(lab.wait_for_incident(notebook=name))
