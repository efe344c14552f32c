"""From an incident to a proven fix."""

import sys

import pytest
from playwright.sync_api import expect

from tests.browser.frontend import click, die_unattended
from tests.harness import wait_for, write_notebook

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


@pytest.mark.heavy
def test_trials_show_in_the_overview_and_end_with_their_incident(lab_tab, lab):
    death = die_unattended(lab, write_notebook(lab, ["pass"]))
    lab_tab.open().command("kerneldoctor:show-incident")
    panel = lab_tab.panel
    panel.get_by_role("button", name="Find a fix…").dblclick(delay=150)
    expect(panel).to_contain_text("This code will be run again")
    click(panel, "Back to all incidents")
    expect(panel).to_contain_text("It waits for your answer.")
    click(panel, "Cancel")
    expect(panel).not_to_contain_text("Finding a fix")

    route = f"kerneldoctor/incidents/{death['id']}"
    lab.api("POST", f"{route}/trials", json={"goal": "minimize"})
    expect(panel).to_contain_text("Shortening the cells")
    lab.api("DELETE", f"{route}?discard_variables=true")
    wait_for(lambda: lab.api("GET", f"{route}/trials")["state"] == "cancelled")
    expect(panel).not_to_contain_text("Shortening the cells")


@pytest.mark.heavy
def test_a_fix_is_found_for_a_kernel_that_does_not_start(lab_tab, lab):
    folder = lab.home.root / "hidden"
    folder.mkdir()
    (folder / "random.py").write_text("")
    argv = [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]
    name = write_notebook(lab, ["1"], "hidden/a.ipynb", lab.home.add_kernelspec("plain", argv))
    lab_tab.open(name, wait_for_kernel=False)
    click(lab_tab.toasts, "Details")
    click(lab_tab.panel, "Find a fix…")
    click(lab_tab.panel, "Run this code")
    expect(lab_tab.panel).to_contain_text("A fix was found.")
    expect(lab_tab.panel.locator(".jp-KernelDoctor-fixes li").first).to_contain_text("random.py")
