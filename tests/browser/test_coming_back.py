"""Deaths that the page missed."""

import pytest
from playwright.sync_api import expect

from tests.browser.frontend import FATAL_CELL, FATAL_LINE, Frontend, click, die_unattended
from tests.harness import SEGFAULT, wait_for, write_notebook


@pytest.mark.heavy
def test_a_death_while_the_page_was_closed_is_announced_once(tab, lab):
    name = write_notebook(lab, ["1", FATAL_CELL, FATAL_CELL])
    death = die_unattended(lab, name, cell_id="cell-2")

    tab.open(name)
    tab.expect_toast(death)
    expect(tab.page.locator(".jp-Cell").nth(2).locator(tab.banner)).to_be_visible()
    expect(tab.fatal_line).to_have_text([FATAL_LINE])

    tab.reload()
    expect(tab.banner).to_be_visible()
    tab.open_panel()
    expect(tab.panel.get_by_text("New", exact=True)).to_be_visible()
    expect(tab.toasts).to_have_count(0)


def test_a_death_during_a_lost_connection_is_announced_on_reconnecting(lab_tab, lab):
    sockets, is_down = [], False

    def connect(socket):
        if is_down:
            socket.close()
        else:
            sockets.append((socket, socket.connect_to_server()))

    lab_tab.page.route_web_socket("**/api/events/subscribe*", connect)
    lab_tab.open().open_panel()
    lab_tab.wait_for(lambda: len(sockets) == 2, "JupyterLab's subscription and ours")
    is_down = True
    for page_end, server_end in sockets:
        page_end.close()
        server_end.close()

    name = write_notebook(lab, ["1", FATAL_CELL])
    death = die_unattended(lab, name)
    assert lab_tab.notifications() == 0
    is_down = False
    lab_tab.expect_toast(death)

    # The notebook is not open, and the kernel was told no cell id.
    click(lab_tab.toasts, "Go to cell")
    expect(lab_tab.cell(FATAL_LINE).locator(lab_tab.banner)).to_be_in_viewport()


@pytest.mark.heavy
def test_many_deaths_do_not_bury_the_page_and_no_cell_is_guessed(lab_tab, lab):
    twins = write_notebook(lab, [SEGFAULT, SEGFAULT], "twins.ipynb")
    edited = write_notebook(lab, [f"# a new first line\n{FATAL_CELL}"], "edited.ipynb")
    for name in ("first.ipynb", "second.ipynb"):
        die_unattended(lab, name, "import os; os._exit(1)")
    die_unattended(lab, twins, SEGFAULT)
    die_unattended(lab, edited, cell_id="cell-0")

    lab_tab.open(edited)
    expect(lab_tab.banner).to_be_visible()
    expect(lab_tab.fatal_line).to_have_text([FATAL_LINE])
    expect(lab_tab.toasts).to_have_count(4)
    expect(lab_tab.toasts.filter(has_text="1 more time")).to_have_count(1)

    click(lab_tab.toasts.filter(has_text=twins), "Go to cell")
    expect(lab_tab.toasts.filter(has_text="cannot be found")).to_be_visible()
    expect(lab_tab.cell("string_at(0)").locator(lab_tab.banner)).to_have_count(0)


@pytest.mark.heavy
def test_a_death_that_took_the_server_is_announced_by_the_next_one(context, start_own_lab):
    killed, overnight = start_own_lab(), "import time; time.sleep(600)"
    name = write_notebook(killed, ["1", overnight])
    killed.kernel(notebook=name).submit(overnight, "cell-1")
    records = killed.home.data / "kerneldoctor" / "live"
    wait_for(lambda: any("cell-1" in file.read_text() for file in records.glob("*.json")))
    killed.process.kill()
    killed.process.wait()

    server = start_own_lab()
    death = server.wait_for_incident(notebook=name)
    tab = Frontend(context, server).open(name)
    tab.expect_toast(death)
    expect(tab.cell("sleep").locator(tab.banner)).to_be_visible()
