"""From an incident to a proven fix."""

import pytest
from playwright.sync_api import expect

from tests.browser.frontend import click
from tests.harness import write_notebook

CELLS = [
    "import first_loaded",
    "import then_loaded, ctypes",
    "first_loaded.ok or ctypes.string_at(0)",
]


@pytest.mark.heavy
def test_from_an_incident_to_a_proven_fix(lab_tab, lab):
    (lab.home.root / "first_loaded.py").write_text("import sys\nok = 'then_loaded' in sys.modules")
    (lab.home.root / "then_loaded.py").write_text("")
    lab_tab.open(write_notebook(lab, CELLS)).run_all()
    expect(lab_tab.toasts).to_contain_text("Restore")  # The buttons move when this one comes.
    click(lab_tab.toasts, "Details")
    panel = lab_tab.panel

    click(panel, "Shorten to a script…")
    expect(panel).to_contain_text("This code will be run again")
    click(panel, "Cancel")
    expect(panel).to_contain_text("Cancelled.")

    click(panel, "Find a fix…")
    expect(panel).to_contain_text("its imports in another order")
    click(panel, "Run this code")
    expect(panel).to_contain_text("A fix was found.")
    first_fix = panel.locator(".jp-KernelDoctor-fixes li").first
    expect(first_fix).to_contain_text("it died in none of 5 runs with this, and in 5 of 5 without")
    expect(first_fix.locator("code")).to_have_text("import then_loaded, first_loaded")
