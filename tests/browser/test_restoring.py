"""From a crash, or a stuck kernel, to using the variables again."""

import os
import re
import signal

import pytest
from playwright.sync_api import expect

from jupyter_kerneldoctor.cli.demo import NOTEBOOK
from tests.browser.frontend import FATAL_CELL, Frontend, click
from tests.harness import wait_for, write_notebook
from tests.monitor.rescue.helpers import waiting_for

USE = "print('the answer is', answer + 1)"


def use_the_answer(tab, index):
    tab.select(index)
    tab.command("notebook:run-cell")
    expect(tab.cell("the answer is").locator(".jp-OutputArea")).to_contain_text("the answer is 42")


def test_one_click_in_the_notification_even_before_the_restart(tab, lab):
    name = write_notebook(lab, ["answer = 41", FATAL_CELL, USE])
    tab.open(name).run_all()

    click(tab.toasts, re.compile(r"Restore 3 variables \(\d+\sbytes\)"))

    expect(tab.toasts).to_have_text([re.compile("^3 variables are back.*as of the crash")])
    expect(tab.banner).to_contain_text("3 variables are back.")
    expect(tab.banner.get_by_role("button", name="Run the cells above")).to_be_hidden()
    tab.wait_for_stock_dialog_to_come_and_go()
    tab.wait_until_kernel_answers()
    use_the_answer(tab, 2)


def listed_cells(scope):
    return scope.locator(".jp-KernelDoctor-cells li")


def expect_active(tab, text):
    expect(tab.page.locator(".jp-Notebook .jp-Cell.jp-mod-active .cm-content")).to_contain_text(
        text
    )


def test_the_cells_behind_what_is_missing_are_listed_and_never_run(lab_tab, lab):
    tab, results = lab_tab, lab.home.root / "results.txt"
    make = "answer = 0\nlog = open('results.txt', 'w', 1)"
    cells = [make, "log.write('second')", "answer = 41", "print('first', file=log)"]
    name = write_notebook(lab, [*cells, FATAL_CELL, USE])
    tab.open(name)
    for index in (0, 3, 2, 1):
        tab.select(index)
        tab.command("notebook:run-cell")
    death = tab.crash(name, 4)
    lab.api("PATCH", f"kerneldoctor/incidents/{death['id']}", json={"seen": True})
    tab.reload()

    click(tab.banner, "Restore 3 variables")
    expect(tab.banner).to_contain_text("3 of 4 variables are back.")
    expect(tab.banner).to_contain_text("log: It is an open file.")
    expect(tab.page.get_by_role("button", name=re.compile("^Run the"))).to_have_count(0)
    entries = [
        "Cell 1 (log) log = open('results.txt', 'w', 1)",
        "Cell 4 (log) print('first', file=log)",
        "Cell 2 (log) log.write('second')",
    ]
    expect(listed_cells(tab.banner)).to_have_text(entries)
    click(tab.banner, "Cell 1")
    expect_active(tab, "log = open")

    click(tab.toasts, "Details")
    expect(listed_cells(tab.dialog)).to_have_text(entries)
    tab.dialog.get_by_role("button", name="Cell 4").press("Enter")
    expect_active(tab, "first")

    tab.command("kerneldoctor:show-incident", id=death["id"])
    expect(listed_cells(tab.panel)).to_have_text(entries)
    click(tab.panel, "Cell 2")
    expect_active(tab, "second")

    tab.wait_until_kernel_answers()
    use_the_answer(tab, 5)
    expect(tab.cell("the answer is").locator(".jp-InputPrompt")).to_have_text("[1]:")
    assert results.read_text() == "first\n"

    tab.cell("second").locator(".cm-content").fill("pass")
    tab.select(3)
    tab.command("notebook:delete-cell")
    expect(listed_cells(tab.panel)).to_contain_text(["Cell 1", "not found", "edited since"])
    expect(listed_cells(tab.panel).get_by_role("button")).to_have_count(2)


@pytest.mark.heavy
def test_a_long_list_is_whole_in_the_panel_and_opens_its_notebook(lab_tab, lab):
    cells = ["rows = (n for n in range(99))", *(f"next(rows)  # {n}." for n in range(55))]
    name = write_notebook(lab, cells)
    kernel = lab.kernel(notebook=name)
    for index, source in enumerate(cells):
        kernel.run(source, f"cell-{index}")
    death = kernel.die(FATAL_CELL)
    lab.api("POST", f"kerneldoctor/incidents/{death['id']}/restore")
    lab_tab.open().open_panel()
    lab_tab.wait_for(lambda: "died" in lab_tab.panel.inner_text(), "the incident")
    lab_tab.command("kerneldoctor:show-incident", id=death["id"])

    expect(listed_cells(lab_tab.panel)).to_have_count(56)
    click(lab_tab.panel, "In [56]")
    expect_active(lab_tab, "# 54.")


@pytest.mark.heavy
def test_values_restored_from_an_earlier_crash_are_not_offered_to_be_overwritten(lab_tab, lab):
    name = write_notebook(lab, ["answer = 41", FATAL_CELL, "import os; os._exit(1)"])
    lab_tab.open(name).crash(name)
    lab_tab.crash(name, 2)
    lab_tab.expect_marked(2)

    click(lab_tab.banner, "Restore 3 variables")
    expect(lab_tab.toasts.filter(has_text="3 variables are back.")).to_be_visible()
    expect(lab_tab.banner).to_contain_text("3 variables are back.")
    expect(lab_tab.banner.get_by_role("button", name="Run the cells above")).to_be_hidden()


def test_a_name_that_was_set_since_is_held_back_until_the_user_agrees(lab_tab, lab):
    tab, name = lab_tab, write_notebook(lab, ["answer = 41", FATAL_CELL, "answer = 0", USE])
    death = tab.open(name).crash(name)
    tab.select(2)
    tab.command("notebook:run-cell")
    click(tab.banner, "Restore 3 variables")
    expect(tab.banner).to_contain_text("2 of 3 variables are back.")

    click(tab.banner, "Restore those held back…")
    expect(tab.dialog.get_by_role("listitem")).to_contain_text(["answer: The name has been set"])
    click(tab.dialog, "Restore")
    expect(tab.banner).to_contain_text("3 variables are back.")
    expect(tab.banner.get_by_role("button", name="Restore")).to_be_hidden()
    use_the_answer(tab, 3)

    tab.command("kerneldoctor:show-incident", id=death["id"])
    expect(tab.panel.get_by_role("button", name="Restore again")).to_be_visible()


def test_an_array_that_may_be_overwritten_takes_a_second_button(lab_tab, lab):
    setup = "import threading, time\nanswer = bytearray([41])\n"
    setup += "threading.Thread(target=time.sleep, args=[600], name='poller', daemon=True).start()"
    fatal = "import ctypes; ctypes.memset(1 << 40, 0, 8)"
    name = write_notebook(lab, [setup, fatal, USE.replace("answer + 1", "answer[0] + 1")])
    tab = lab_tab.open(name)
    tab.crash(name)
    click(tab.banner, "Restore 4 variables")
    expect(tab.banner).to_contain_text("answer: The crash was at a stray address")
    expect(tab.banner).to_contain_text("Threads do not come back: poller.")

    click(tab.toasts.filter(has_text="are back"), "Restore those held back…")
    expect(tab.dialog).to_contain_text("Check it before you rely on it.")
    click(tab.dialog, "Restore")
    expect(tab.banner).to_contain_text("4 variables are back.")
    expect(tab.banner).to_contain_text("Threads do not come back: poller.")
    use_the_answer(tab, 2)


def test_a_restart_says_first_what_it_would_lose(lab_tab, lab):
    setup = "import sqlite3\nanswer, db = 41, sqlite3.connect(':memory:')"
    tab = lab_tab.open(write_notebook(lab, [setup, USE]))
    tab.run_all()
    expect(tab.cell("the answer is")).to_contain_text("the answer is 42")
    (before,) = kernels(lab)
    for choice in ("Cancel", "Restart"):
        assert kernels(lab)[0]["pid"] == before["pid"]
        wait_for(lambda: kernels(lab)[0]["copy"] is None)
        expect(tab.toasts).to_have_count(0)
        tab.page.get_by_role("menuitem", name="Kernel", exact=True).click()
        tab.page.get_by_role("menuitem", name="Restart and Keep Variables").click()
        expect(tab.dialog).to_contain_text("db: It is a sqlite3.Connection")
        click(tab.dialog, choice)
    expect(tab.toasts).to_have_text([re.compile("^2 of 3 variables are back")])
    assert kernels(lab)[0]["pid"] != before["pid"]


@pytest.mark.heavy
def test_the_offer_stays_when_the_cell_fails_for_want_of_a_variable(lab_tab, lab):
    name = write_notebook(lab, ["address = 0", "import ctypes; ctypes.string_at(address)"])
    death = lab_tab.open(name).crash(name)
    lab_tab.select(1)
    lab_tab.command("notebook:run-cell")
    expect(lab_tab.cell("string_at")).to_contain_text("NameError")
    expect(lab_tab.banner.get_by_role("button", name="Restore 2 variables")).to_be_visible()

    lab_tab.open_panel()
    expect(lab_tab.panel).to_contain_text("Saved variables")
    click(lab_tab.panel, "Discard…")
    click(lab_tab.dialog, "Discard")
    lab.wait_for_incident(lambda each: each["rescue"]["state"] == "dropped")
    expect(lab_tab.panel).not_to_contain_text("Saved variables")
    lab_tab.command("kerneldoctor:show-incident", id=death["id"])
    expect(lab_tab.panel).to_contain_text("were discarded on request.")


@pytest.mark.heavy
def test_a_stuck_kernel_is_restarted_from_the_menu(tab, lab):
    stuck = "import ctypes\nlibc = ctypes.PyDLL(None)\nlibc.mkdir(b'stuck', 0o700)\nlibc.pause()"
    stuck = stuck.replace("stuck", f"stuck-{tab.app}")
    tab.open(write_notebook(lab, ["answer = 41", stuck, USE])).run_all()
    wait_for((lab.home.root / f"stuck-{tab.app}").exists)

    tab.page.get_by_role("menuitem", name="Kernel", exact=True).click()
    tab.page.get_by_role("menuitem", name="Restart and Keep Variables").click()

    expect(tab.toasts).to_have_text([re.compile("^3 variables are back")])
    use_the_answer(tab, 2)
    assert lab.incidents() == []


@pytest.mark.heavy
def test_the_demo_as_it_is_told(lab_tab, lab):
    (lab.home.root / "told.ipynb").write_text(NOTEBOOK.read_text())
    lab_tab.open("told.ipynb")
    for _ in range(3):
        lab_tab.command("notebook:run-cell-and-select-next")
    click(lab_tab.toasts, re.compile(r"Restore \d variables \(143\sMB\)"))
    expect(lab_tab.banner).to_contain_text("variables are back.")
    lab_tab.wait_for_stock_dialog_to_come_and_go()
    lab_tab.wait_until_kernel_answers()
    lab_tab.select(4)
    lab_tab.command("notebook:run-cell")
    expect(lab_tab.cell("Still have")).to_contain_text("Still have 150,000,000 readings")


@pytest.mark.heavy
def test_a_pause_is_shown_and_the_variables_outlive_the_kill(context, start_own_lab, tmp_path):
    server = start_own_lab(env={"MEM_LIMIT": "700M"})
    grow = "rows = []\nfor _ in range(130): rows.append(b'x' * 2**22); time.sleep(0.01)\n"
    grow += "time.sleep(600)"
    name = write_notebook(server, [f"answer = 41\n{waiting_for(tmp_path / 'go')}", grow, USE])
    tab = Frontend(context, server).open(name)
    tab.run_all()
    expect(tab.toasts).to_contain_text(re.compile(r"paused while your variables are saved \(\d"))
    (tmp_path / "go").touch()
    (kernel,) = wait_for(lambda: [each for each in kernels(server) if not each["saving"]])
    os.kill(kernel["pid"], signal.SIGKILL)

    expect(tab.banner).to_contain_text("before the kernel died, in the middle of this cell.")
    expect(tab.toasts.filter(has_text="running out")).to_have_count(0)
    click(tab.banner, re.compile(r"Restore \d variables"))
    expect(tab.banner).to_contain_text("rows: It was filling the memory")
    tab.wait_until_kernel_answers()
    use_the_answer(tab, 2)


@pytest.mark.heavy
def test_an_oom_kill_with_no_save_offers_the_guard(context, start_own_lab):
    server = start_own_lab("--KernelDoctor.rescue=False", env={"MEM_LIMIT": "500M"})
    grow = "block = b'x' * (400 << 20)\nimport time; time.sleep(600)"
    name = write_notebook(server, [grow])
    tab = Frontend(context, server).open(name)
    tab.run_all()
    (kernel,) = wait_for(lambda: [k for k in kernels(server) if k["memory"]["used"] > 400 << 20])
    os.kill(kernel["pid"], signal.SIGKILL)

    click(tab.banner, "Turn on the memory guard")
    expect(tab.banner).to_contain_text("The memory guard is on.")
    assert server.api("GET", "kerneldoctor/status")["memory_guard"]
    click(tab.banner, "Turn off the memory guard")
    expect(tab.banner.get_by_role("button", name="Turn on the memory guard")).to_be_visible()
    assert not server.api("GET", "kerneldoctor/status")["memory_guard"]


@pytest.mark.heavy
def test_opening_the_notebook_after_a_shutdown_offers_its_variables(context, start_own_lab):
    server = start_own_lab()
    name = write_notebook(server, ["import time; time.sleep(10.1); answer = 41", USE])
    server.kernel(notebook=name).run("import time; time.sleep(10.1); answer = 41")
    server.stop()
    tab = Frontend(context, start_own_lab()).open(name)
    expect(tab.toasts).to_contain_text("was told to stop")
    click(tab.toasts, "Restore 2 variables")
    expect(tab.toasts).to_have_text([re.compile("^2 variables are back")])
    use_the_answer(tab, 1)


def kernels(server):
    return server.api("GET", "kerneldoctor/status")["kernels"]
