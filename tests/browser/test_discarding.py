"""Saved variables are discarded only by an action that says so."""

import pytest
from playwright.sync_api import expect

from tests.browser.frontend import FATAL_CELL, click
from tests.harness import wait_for, write_notebook
from tests.monitor.rescue.helpers import crash, folder_of, rescue_of

DISCARDS = "This discards the 3 saved variables"


def test_closing_the_banner_keeps_them_and_discard_asks_first(lab_tab, lab):
    tab, name = lab_tab, write_notebook(lab, ["answer = 41", FATAL_CELL])
    death = tab.open(name).crash(name)
    expect(tab.banner).to_contain_text("Restore 3 variables")
    click(tab.banner, "Dismiss")
    lab.wait_for_incident(lambda each: each["seen"])

    tab.open_panel()
    expect(tab.panel).to_contain_text("Saved variables")
    for view in ("the kernels", "the incident"):
        click(tab.panel, "Discard…")
        expect(tab.dialog, view).to_contain_text(DISCARDS)
        click(tab.dialog, "Cancel")
        tab.command("kerneldoctor:show-incident", id=death["id"])
        expect(tab.panel).to_contain_text("Your variables were saved")
    assert rescue_of(lab, death)["state"] == "available"

    click(tab.panel, "Discard…")
    click(tab.dialog, "Discard")
    expect(tab.panel).to_contain_text("were discarded on request.")


@pytest.mark.heavy
def test_deleting_their_incident_says_that_it_discards_them(lab_tab, lab):
    kernel = lab.kernel()
    death = crash(kernel, "a = b = 1")
    click(lab_tab.open().toasts, "Details")

    click(lab_tab.panel, "Delete…")
    expect(lab_tab.dialog).to_contain_text(DISCARDS)
    click(lab_tab.dialog, "Cancel")
    assert rescue_of(lab, death)["state"] == "available"

    click(lab_tab.panel, "Delete…")
    click(lab_tab.dialog, "Delete and Discard Variables")
    wait_for(lambda: not (folder_of(death).exists() or lab.incidents()), "both to go")
