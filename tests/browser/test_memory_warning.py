"""Before the crash. MEM_LIMIT only declares a limit, so nothing here can be killed for memory."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.frontend import (
    SETTINGS,
    Frontend,
    before_the_cell,
    click,
    link_current_bundle,
    start_lab,
)
from tests.harness import Home, wait_for, write_notebook

# Large enough that shutting down a neighbour does not end the episode and bring a second warning.
LIMIT = 1400 << 20
GROW = f"""\
import time
blocks = []
while True:
    if len(blocks) < {int(0.85 * LIMIT) >> 23}:
        blocks.append(b"x" * 2**23)
    time.sleep(0.02)"""


@pytest.fixture(scope="module")
def limited_lab(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("limited"))
    link_current_bundle(home)
    server = start_lab(home, env={"MEM_LIMIT": str(LIMIT)})
    yield server
    server.stop()


@pytest.mark.heavy
def test_a_warning_offers_to_shut_down_an_idle_kernel_and_to_interrupt(context, limited_lab, app):
    server = limited_lab
    for kernel in server.api("GET", "kernels"):
        server.end_kernel(kernel["id"])
    for incident in server.incidents():
        server.api("DELETE", f"kerneldoctor/incidents/{incident['id']}")
    small = server.kernel(notebook="small.ipynb")
    large = server.kernel(notebook="large.ipynb")
    large.run("held = b'x' * 25 * 2**20")
    name = write_notebook(server, [GROW])
    tab = Frontend(context, server, app).open(name)

    tab.run_all()
    tab.expect_toast(server.wait_for_incident(notebook=name, kind="warning"))

    def running():
        return {kernel["id"] for kernel in server.api("GET", "kernels")}

    click(tab.toasts, "Free")
    expect(tab.dialog).to_contain_text("large.ipynb")
    click(tab.dialog, "Cancel")
    click(tab.toasts, "Free")
    assert large.id in running()
    click(tab.dialog, "Shut Down")
    wait_for(lambda: large.id not in running(), "the idle kernel to end")
    assert small.id in running()
    expect(tab.toasts.get_by_role("button", name="Free")).to_have_attribute(
        "title", re.compile("small")
    )

    # The panel offers the same, with figures that are current.
    tab.open_panel()
    expect(tab.panel.get_by_role("meter", name=name)).to_have_attribute(
        "aria-valuetext", re.compile("of 1.4\\sGB in all")
    )
    click(tab.panel, "Memory warning")
    now = tab.panel.get_by_role("group", name="Right now")
    expect(now).to_contain_text(re.compile(r"This cell added1\.2\sGB"))
    expect(tab.panel.get_by_role("img", name="Memory over time")).to_contain_text("Limit: 1.4")
    click(now, "Free")
    click(tab.dialog, "Shut Down")
    expect(tab.page.get_by_role("button", name="Free")).to_have_count(0)

    click(tab.toasts if app == "lab" else now, "Interrupt")
    expect(tab.page.locator(".jp-OutputArea")).to_contain_text("KeyboardInterrupt")
    expect(now).to_contain_text("no longer running")
    expect(tab.toasts.get_by_role("button", name="Interrupt")).to_have_count(0)
    expect(now.get_by_role("button")).to_have_count(0)

    # The next cell that grows is warned about too. Its button goes when it ends by itself.
    first = server.incidents(notebook=name)[0]["id"]
    go = server.home.root / f"go-{app}"
    tab.cell("blocks").locator(".cm-content").fill(
        f"import os\nfor _ in range(8): blocks.append(b'x' * 2**21); time.sleep(0.1)\n"
        f"while not os.path.exists('{go}'): time.sleep(0.01)"
    )
    tab.page.keyboard.press("Control+Enter")
    server.wait_for_incident(lambda each: each["id"] != first, notebook=name)
    expect(tab.toasts.get_by_role("button", name="Interrupt")).to_be_visible()
    go.touch()
    expect(tab.toasts.get_by_role("button", name="Interrupt")).to_have_count(0)
    expect(tab.toasts.get_by_role("button", name="Details")).to_have_count(1)
    assert not server.incidents(kind="death")


def test_a_leak_is_a_toast_with_nothing_to_interrupt(lab_tab, lab):
    name = write_notebook(lab, ["kept = []", *["kept.append(b'x' * 20 * 2**20)"] * 4])
    lab_tab.open(name).run_all()
    lab_tab.expect_toast(lab.wait_for_incident(notebook=name, kind="warning"))
    expect(lab_tab.toasts.get_by_role("button", name="Details")).to_be_visible()
    expect(lab_tab.toasts.get_by_role("button", name="Interrupt")).to_have_count(0)


@pytest.mark.heavy
def test_a_setting_keeps_warnings_to_the_panel(lab_tab, lab, set_settings):
    set_settings(SETTINGS, memoryToasts=False)
    name = write_notebook(lab, ["kept = []", *["kept.append(b'x' * 20 * 2**20)"] * 4])
    lab_tab.open(name).run_all()
    warning = lab.wait_for_incident(notebook=name, kind="warning")
    lab_tab.open_panel()
    expect(lab_tab.panel).to_contain_text(before_the_cell(warning))
    assert lab_tab.notifications() == 0
