"""Names and marks keep to the code that ran, while the notebook is edited."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.frontend import FATAL_CELL, FATAL_LINE, click, die_unattended
from tests.harness import write_notebook


def split_before_line(tab, index, line):
    tab.select(index)
    tab.page.evaluate(
        "line => jupyterapp.shell.currentWidget.content.activeCell.editor"
        ".setCursorPosition({line: line - 1, column: 0})",
        line,
    )
    tab.command("notebook:split-cell-at-cursor")


@pytest.mark.heavy
def test_the_cell_is_named_by_its_place_now_its_heading_and_its_line(tab, lab):
    name = write_notebook(lab, ["## Loading", *["pass"] * 55, "## Training", "pass", FATAL_CELL])
    die_unattended(lab, name, cell_id="cell-58")
    tab.open(name)
    expect(tab.toasts).to_contain_text("cell 59, line 3")
    click(tab.toasts, "Details")
    link = tab.panel.get_by_role("button", name="under “Training”")
    expect(link).to_have_text(f"Cell 59, under “Training”{FATAL_LINE}")

    tab.select(0)
    tab.command("notebook:insert-cell-below")
    expect(link).to_contain_text("Cell 60")
    expect(tab.panel).not_to_contain_text("In [1]")
    link.click()
    expect(tab.fatal_line).to_be_in_viewport()


def test_marks_follow_the_code_and_never_move_to_its_twin(tab, lab):
    name = write_notebook(lab, [FATAL_CELL, "pass", FATAL_CELL])
    tab.open(name).crash(name, 0)
    tab.expect_marked(0)

    for line, marked in ((4, 0), (3, 1)):
        split_before_line(tab, 0, line)
        expect(tab.page.locator(".jp-Notebook .jp-Cell")).to_have_count(4)
        tab.expect_marked(marked)
        expect(tab.fatal_line).to_have_text([FATAL_LINE])
        tab.command("notebook:undo-cell-action")
        expect(tab.page.locator(".jp-Notebook .jp-Cell")).to_have_count(3)
        tab.expect_marked(0)

    tab.select(0)
    tab.command("notebook:delete-cell")
    tab.expect_marked()
    expect(tab.toasts.get_by_role("button", name="Go to cell")).to_have_count(0)
    tab.command("notebook:undo-cell-action")
    tab.expect_marked(0)

    tab.select(0)
    tab.command("notebook:cut-cell")
    tab.expect_marked()
    tab.select(1)
    tab.command("notebook:paste-cell-below")
    tab.expect_marked(2)

    tab.edit(2, f"# why?\n{FATAL_CELL}")
    expect(tab.banner).to_contain_text("this cell, line 4")
    tab.edit(2, FATAL_CELL.replace(FATAL_LINE, "print(address)"))
    expect(tab.fatal_line).to_have_count(0)
    tab.expect_marked(2)
    tab.edit(2, FATAL_CELL.replace(FATAL_LINE, ""))
    tab.expect_marked()
    tab.edit(2, FATAL_CELL.replace(FATAL_LINE, "print('new')"))
    expect_no_cell(tab)


def expect_no_cell(tab):
    tab.command("kerneldoctor:show-incident")
    expect(tab.panel).to_contain_text("That code is no longer in the notebook.")
    expect(tab.panel).not_to_contain_text("In [")
    tab.expect_marked()


@pytest.mark.heavy
def test_the_innocent_half_of_a_split_is_never_marked(lab_tab, lab):
    name = write_notebook(lab, [FATAL_CELL])
    lab_tab.open(name).crash(name)
    split_before_line(lab_tab, 0, 4)
    lab_tab.edit(1, "print('edited')")
    lab_tab.expect_marked(0)
    expect(lab_tab.page.get_by_text("KernelDied")).to_be_hidden()
    lab_tab.save()
    lab_tab.open(name).expect_marked(0)


@pytest.mark.heavy
def test_a_death_with_no_line_stays_through_edits_and_goes_with_a_split(lab_tab, lab):
    lines = ["import os", "innocent = 1", "os._exit(3)", "print('later')"]
    name = write_notebook(lab, ["\n".join(lines)])
    assert lab_tab.open(name).crash(name)["cell"]["line"] is None
    lab_tab.edit(0, "\n".join(line for line in lines if "innocent" not in line))
    lab_tab.command("kerneldoctor:show-incident")
    expect(lab_tab.panel).to_contain_text("(edited since)")
    lab_tab.expect_marked(0)
    split_before_line(lab_tab, 0, 3)
    lab_tab.edit(1, "print('edited')")
    expect_no_cell(lab_tab)


@pytest.mark.heavy
def test_every_cell_is_named_by_its_place(lab_tab, lab):
    define = "import ctypes\ndef crash():\n    ctypes.string_at(0)"
    name = write_notebook(lab, ["## Title", "## Part", define, "crash()"])
    lab_tab.open(name).crash(name)
    click(lab_tab.banner, "Details")
    lab_tab.panel.get_by_text("Python stack").click()
    expect(lab_tab.panel).to_contain_text("Cell 3, line 3")
    expect(lab_tab.panel).to_contain_text("Cell 4, line 1")
    expect(lab_tab.panel).not_to_contain_text(re.compile(r"In \[|<cell"))


@pytest.mark.heavy
def test_a_split_is_followed_after_a_reload_and_a_repeated_line_is_told_apart(lab_tab, lab):
    lines = ["import ctypes", "text = b'ok'", "ctypes.string_at(text)", "text = 0"]
    source = "\n".join([*lines, "ctypes.string_at(text)"])
    name = write_notebook(lab, ["\n".join(lines[:3]), "text = 0\nctypes.string_at(text)"])
    die_unattended(lab, name, source, "cell-0")
    lab_tab.open(name).expect_marked(1)
    expect(lab_tab.banner).to_contain_text("this cell, line 2")


@pytest.mark.heavy
def test_a_collapsed_cell_and_a_folded_heading_show_the_banner(tab, lab):
    name = write_notebook(lab, ["## Outer", "pass", FATAL_CELL])
    tab.open(name).select(2)
    tab.command("notebook:hide-cell-code")
    tab.crash(name)
    tab.expect_marked(2)
    expect(tab.banner).to_be_visible()

    tab.command("notebook:collapse-all-headings")
    tab.expect_marked(0)
    expect(tab.banner).to_contain_text("a cell under this heading")
    click(tab.banner, "Show the cell")
    tab.expect_marked(2)
    expect(tab.fatal_line).to_have_text([FATAL_LINE])
