"""The preview of the bug report."""

from playwright.sync_api import expect

from tests.browser.frontend import click
from tests.harness import SEGFAULT


def test_strings_are_kept_only_on_request(lab_tab, lab):
    death = lab.kernel().die(f"table = 'zugzwang'  # my cat\n{SEGFAULT}")
    panel = lab_tab.panel
    lab_tab.open().command("kerneldoctor:show-incident", id=death["id"])
    preview = panel.get_by_role("textbox", name="The bug report")
    choice = panel.get_by_role("checkbox", name="Keep strings")

    def shows_what_it_copies():
        click(panel, "Copy this text")
        expect(panel.get_by_text("Copied.")).to_be_visible()
        text = lab_tab.page.evaluate("navigator.clipboard.readText()")
        assert text == preview.input_value()
        return text

    click(panel, "Preview report")
    assert "table = '[string 1]'  # [comment]" in shows_what_it_copies()
    choice.check()
    assert "table = 'zugzwang'  # my cat" in shows_what_it_copies()

    # The choice is not remembered.
    click(panel, "Hide report")
    click(panel, "Preview report")
    expect(choice).not_to_be_checked()
    assert "zugzwang" not in shows_what_it_copies()
