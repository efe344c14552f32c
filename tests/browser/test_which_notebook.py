"""An incident keeps to its document, and so does what is done to it."""

import pytest
from playwright.sync_api import expect

from tests.browser.frontend import FATAL_CELL, FATAL_LINE, Frontend, click, die_unattended
from tests.harness import SEGFAULT, wait_for, write_notebook


@pytest.mark.heavy
def test_a_renamed_notebook_keeps_its_incidents(tab, lab):
    name = write_notebook(lab, [FATAL_CELL])
    tab.open(name).crash(name)
    moved = f"renamed-{name}"
    tab.page.evaluate("name => jupyterapp.shell.currentWidget.context.rename(name)", moved)
    expect(tab.toasts).to_contain_text(moved)
    tab.expect_marked(0)
    lab.wait_for_incident(notebook=moved)

    tab.open(moved).open_panel()
    tab.panel.get_by_role("combobox").select_option(label="This notebook")
    click(tab.panel, "Kernel died")
    if tab.app == "lab":
        tab.command("application:close-all")
        tab.dialog.get_by_role("button", name="Discard").or_(
            tab.panel.get_by_text("Open the notebook")
        ).first.click()
        click(tab.panel, "Go to cell")
        expect(tab.page.locator(".cm-activeLine, .jp-Cell.jp-mod-active").first).to_contain_text(
            FATAL_LINE
        )
    expect(tab.panel.get_by_role("button", name="Cell 1")).to_be_visible()
    expect(tab.dialog).to_have_count(0)


def test_a_notebook_that_was_moved_behind_jupyters_back(lab_tab, lab):
    name = write_notebook(lab, [FATAL_CELL])
    die_unattended(lab, name, cell_id="cell-0")
    (lab.home.root / name).unlink()
    click(lab_tab.open().toasts, "Go to cell")
    expect(lab_tab.toasts.filter(has_text="moved or deleted")).to_be_visible()
    expect(lab_tab.dialog).to_have_count(0)


@pytest.mark.heavy
def test_on_a_shared_kernel_the_document_that_ran_the_cell_is_named(lab_tab, lab):
    # Copies, so that not even the cell's id tells them apart.
    first, second = (write_notebook(lab, [FATAL_CELL]) for _ in range(2))
    kernel = {"id": lab.kernel(notebook=first).id}
    lab.api("POST", "sessions", json={"path": second, "type": "notebook", "kernel": kernel})
    lab_tab.open(first).command("docmanager:open", path=second)
    lab_tab.page.wait_for_function(
        "p => jupyterapp.shell.currentWidget.context?.path === p", arg=second
    )
    lab_tab.wait_for_kernel("idle")
    lab_tab.crash(second)
    expect(lab_tab.toasts).to_contain_text([second])
    lab_tab.expect_marked(0)
    expect(lab_tab.banner).to_have_count(1)

    lab_tab.command("console:create", path="side", kernelPreference=kernel)
    prompt = lab_tab.page.locator(".jp-CodeConsole-promptCell .cm-content")
    prompt.fill(SEGFAULT)
    lab_tab.wait_until_kernel_answers()
    prompt.press("Shift+Enter")
    lab.wait_for_incident(notebook="side")
    expect(lab_tab.toasts.filter(has_text="In side")).to_be_visible()
    expect(lab_tab.toasts.filter(has_text=second)).to_be_visible()


@pytest.mark.heavy
def test_a_notebooks_console_is_not_taken_for_the_notebook(lab_tab, lab):
    name = write_notebook(lab, [SEGFAULT])
    lab_tab.open(name).command("notebook:create-console")
    prompt = lab_tab.page.locator(".jp-CodeConsole-promptCell .cm-content")
    prompt.fill(SEGFAULT)
    lab_tab.wait_until_kernel_answers()
    prompt.press("Shift+Enter")
    expect(lab_tab.toasts).to_contain_text(f"In the console of {name}")
    lab.wait_for_incident(lambda incident: incident["in_console"])
    lab_tab.reload()
    lab_tab.open_panel()
    expect(lab_tab.panel).to_contain_text(f"the console of {name}")
    expect(lab_tab.banner).to_have_count(0)


@pytest.mark.heavy
def test_in_notebook_7_the_cell_is_shown_in_the_tab_of_its_notebook(context, lab):
    first = write_notebook(lab, ["pass"])
    second = write_notebook(lab, [*["pass"] * 60, FATAL_CELL])
    one, two = (Frontend(context, lab, "notebook").open(name) for name in (first, second))
    session = "jupyterapp.shell.currentWidget.sessionContext"
    shared = two.page.evaluate(f"{session}.session.kernel.id")
    one.page.evaluate(f"id => {session}.changeKernel({{id}}).then(Boolean)", shared)
    death = two.crash(second, 60)
    two.page.evaluate("jupyterapp.shell.currentWidget.content.scrollToItem(0)")
    expect(two.fatal_line).not_to_be_in_viewport()
    click(one.toasts, "Go to cell")
    expect(two.fatal_line).to_be_in_viewport()
    expect(one.toasts.filter(has_text="now shows that cell")).to_be_visible()
    assert len(context.pages) == 2

    two.page.close()
    with context.expect_page() as opened:
        one.command("kerneldoctor:go-to-cell", id=death["id"])
    expect(opened.value.locator(".jp-KernelDoctor-fatalLine")).to_be_in_viewport()


@pytest.mark.heavy
def test_namesakes_are_told_apart_and_handled_apart(lab_tab, lab):
    long_words = f"F0101 00:00:00.000000 1 a.cc:1] Check failed: {'very_long_name ' * 12}"
    source = f"import os\nos.write(2, b'{long_words}\\n')\nos.abort()"
    paths = [write_notebook(lab, [source], f"{folder}/Untitled.ipynb") for folder in ("one", "two")]
    older, newer = (die_unattended(lab, path, source, "cell-0") for path in paths)
    assert older["fingerprint"] == newer["fingerprint"]
    lab_tab.open().open_panel()
    for path in paths:
        expect(lab_tab.toasts.filter(has_text=path)).to_have_count(1)
    expect(lab_tab.panel.get_by_role("button", name="Kernel died")).to_contain_text(paths[::-1])

    click(lab_tab.panel, paths[1])
    expect(lab_tab.toasts).to_contain_text([paths[0]])
    expect(lab_tab.toasts).to_have_count(1)
    assert [each["seen"] for each in lab.incidents()] == [True, False]

    click(lab_tab.panel, "Back to all incidents")
    click(lab_tab.panel, paths[0])
    lab_tab.command("kerneldoctor:delete-incident")
    expect(lab_tab.dialog).to_contain_text(paths[0])
    click(lab_tab.dialog, "Delete")
    wait_for(lambda: [each["id"] for each in lab.incidents()] == [newer["id"]])
