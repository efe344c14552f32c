"""Kept variables are discarded only by an action that says so."""

import pytest
from playwright.sync_api import expect

from tests.browser.frontend import FATAL_CELL, Frontend, click
from tests.harness import wait_for, write_notebook
from tests.monitor.rescue.helpers import copy_of, crash, has_ended, rescue_of

DISCARDS = "This discards the 3 kept variables"


def test_closing_the_banner_keeps_them_and_discard_asks_first(lab_tab, lab):
    tab, name = lab_tab, write_notebook(lab, ["answer = 41", FATAL_CELL])
    death = tab.open(name).crash(name)
    expect(tab.banner).to_contain_text("Restore 3 variables")
    click(tab.banner, "Dismiss")
    lab.wait_for_incident(lambda each: each["seen"])

    tab.open_panel()
    expect(tab.panel).to_contain_text("Kept variables")
    for view in ("the kernels", "the incident"):
        click(tab.panel, "Discard…")
        expect(tab.dialog, view).to_contain_text(DISCARDS)
        click(tab.dialog, "Cancel")
        tab.command("kerneldoctor:show-incident", id=death["id"])
        expect(tab.panel).to_contain_text("Your variables were kept")
    assert rescue_of(lab, death)["state"] == "available"

    click(tab.panel, "Discard…")
    click(tab.dialog, "Discard")
    expect(tab.panel).to_contain_text("The copy was discarded on request.")


def test_deleting_their_incident_says_that_it_discards_them(lab_tab, lab):
    kernel = lab.kernel()
    death = crash(kernel, "a = b = 1")
    copy = copy_of(kernel)
    click(lab_tab.open().toasts, "Details")

    click(lab_tab.panel, "Delete…")
    expect(lab_tab.dialog).to_contain_text(DISCARDS)
    click(lab_tab.dialog, "Cancel")
    assert rescue_of(lab, death)["state"] == "available"

    click(lab_tab.panel, "Delete…")
    click(lab_tab.dialog, "Delete and Discard Variables")
    wait_for(lambda: has_ended(copy) and not lab.incidents(), "both to go")


@pytest.mark.heavy
def test_freeing_their_kernel_says_that_it_discards_them(context, start_own_lab):
    # The warning has to come before memory is so short that the copy is dropped.
    server = start_own_lab("--KernelDoctor.memory_warning_fraction=0.3", env={"MEM_LIMIT": "2G"})
    idle = server.kernel(notebook="idle.ipynb")
    grow = "import time\nheld = []\nwhile True:\n    held += [b'x' * 2**23][: 70 - len(held)]"
    tab = Frontend(context, server).open(write_notebook(server, [f"{grow}; time.sleep(0.05)"]))
    tab.run_all()

    click(tab.toasts, "Free")
    expect(tab.dialog).not_to_contain_text("discards")
    death = crash(idle, "a = b = 1")
    idle.await_next_life(death)
    wait_for(lambda: idle.status()["state"] == "idle")
    click(tab.dialog, "Shut Down")
    expect(tab.dialog).to_contain_text("have changed since you were asked")
    tab.page.keyboard.press("Escape")
    assert rescue_of(server, death)["state"] == "available"

    click(tab.toasts, "Free")
    expect(tab.dialog).to_contain_text(DISCARDS)
    click(tab.dialog, "Shut Down and Discard Variables")
    wait_for(lambda: rescue_of(server, death)["state"] == "dropped", "the variables to go")
