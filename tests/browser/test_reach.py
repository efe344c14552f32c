"""Everything in the sidebar can be reached, read, and come back to."""

import pytest
from playwright.sync_api import expect

from tests.browser.frontend import FATAL_CELL, click, die_unattended
from tests.harness import write_notebook

pytestmark = pytest.mark.heavy
BROKEN_WORDS = """\
[...document.querySelectorAll('.jp-KernelDoctor-button, .jp-KernelDoctor-path > span')].flatMap(
  ({firstChild: node}) => [...(node?.data ?? '').matchAll(/\\S+/g)].filter(word => {
    const range = new Range();
    range.setStart(node, word.index);
    range.setEnd(node, word.index + word[0].length);
    return new Set([...range.getClientRects()].map(box => box.top)).size > 1;
  }).map(String))"""


def test_the_list_is_in_view_and_is_as_it_was_left(lab_tab, lab):
    name = "a_folder_with_a_long_name/and_a_notebook_with_a_long_name.ipynb"
    for cell in ("one", "one", "two", "three", "four", "five", "six"):
        die_unattended(lab, name, "import os; os._exit(3)", cell)
    for _ in range(4):
        lab.start_session()
    for incident in lab.incidents():
        lab.api("PATCH", f"kerneldoctor/incidents/{incident['id']}", json={"seen": True})
    lab_tab.open().open_panel()
    panel = lab_tab.panel
    rows = panel.get_by_role("button", name="Kernel died")
    expect(panel.get_by_role("meter")).to_have_count(4)
    expect(rows).to_have_count(6)  # Only a crash of the same cell is a repeat.
    expect(rows.first).to_be_in_viewport(ratio=1)
    assert lab_tab.page.evaluate(BROKEN_WORDS) == []

    panel.get_by_text("1 earlier time").click()
    earlier = panel.locator("details .jp-KernelDoctor-row")
    earlier.press("Enter")
    expect(panel).to_be_focused()
    click(panel, "Back to all incidents")
    expect(panel.get_by_role("meter")).to_have_count(4)
    expect(earlier).to_be_focused()
    expect(earlier).to_be_in_viewport()
    expect(rows.first).not_to_be_in_viewport()


def test_all_that_is_missing_is_listed_and_the_focus_never_falls(lab_tab, lab):
    locks = "import threading\n" + "\n".join(f"lock_{at} = threading.Lock()" for at in range(60))
    name = write_notebook(lab, [locks, FATAL_CELL])
    lab_tab.open(name).crash(name)
    focus = lab_tab.page.locator(":focus")
    lab_tab.banner.get_by_role("button", name="Restore").press("Enter")
    expect(lab_tab.banner).to_contain_text("Details lists the rest.")
    expect(lab_tab.page.locator(".jp-NotebookPanel").locator(focus)).to_be_visible()

    lab_tab.reload()
    lab_tab.command("kerneldoctor:show-incident")
    expect(lab_tab.panel.locator(".jp-KernelDoctor-skipped li")).to_have_count(60)
    lab_tab.panel.get_by_role("button", name="Discard…").press("Enter")
    click(lab_tab.dialog, "Discard")
    expect(lab_tab.panel).to_be_focused()
