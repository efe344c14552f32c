"""A dead worker, an ignored interrupt, and a look at a busy kernel."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.frontend import click
from tests.browser.test_restoring import USE, use_the_answer
from tests.harness import write_notebook
from tests.monitor.living_helpers import WORK


def test_a_dead_worker_and_the_way_out(lab_tab, lab):
    pool = "import multiprocessing\nmultiprocessing.Pool(2).map(work, [3, 3])"
    lab_tab.open(write_notebook(lab, [WORK, pool])).run_all()

    expect(lab_tab.toasts).to_have_text([re.compile("^The cell will wait for ever. A worker cra")])
    click(lab_tab.toasts, "Details")
    expect(lab_tab.panel).to_contain_text("2 workers died alike.")
    click(lab_tab.panel, "Interrupt")

    expect(lab_tab.cell("Pool(2)")).to_contain_text("KeyboardInterrupt")
    expect(lab_tab.panel).to_contain_text("That cell is no longer running.")
    expect(lab_tab.panel).to_contain_text("The cell was left waiting.")
    expect(lab_tab.panel).not_to_contain_text("Interrupt")
    assert lab_tab.stock_dialogs_shown() == 0


@pytest.mark.heavy
def test_one_click_ends_the_wait_of_a_pool_whose_dead_worker_holds_its_lock(lab_tab, lab, machine):
    pool = """\
import multiprocessing, os, time
def kill_all(_):
    time.sleep(1)
    os.system(f"kill -9 $(pgrep -P {os.getppid()} | grep -vx {os.getpid()}) {os.getpid()}")
with multiprocessing.Pool(2) as pool:
    pool.map(kill_all, [1])"""
    lab_tab.open(write_notebook(lab, [pool])).run_all()
    click(lab_tab.toasts, "Interrupt")
    expect(lab_tab.cell("Pool(2)")).to_contain_text("_terminate_pool")
    expect(lab_tab.toasts.filter(has_text=re.compile("will .*wait|Interrupt"))).to_have_count(0)


@pytest.mark.heavy
def test_what_it_is_doing_then_an_ignored_interrupt(tab, lab, load_victim):
    tab.open(write_notebook(lab, [f"answer = 41; {load_victim}", "victim.spin()", USE])).run_all()
    tab.wait_for(lambda: running_count(lab) == 2, "the loop")

    tab.page.get_by_role("menuitem", name="Kernel", exact=True).click()
    tab.page.get_by_role("menuitem", name="What Is the Kernel Doing?").click()
    expect(tab.panel.get_by_role("status")).to_contain_text("line 1 is computing in libvictim.so")
    tab.panel.get_by_text("MainThread: computing").click()
    expect(tab.panel).to_contain_text("Cell 2, line 1")

    tab.command("notebook:interrupt-kernel")
    expect(tab.toasts).to_have_text([re.compile("^The interrupt had no effect")])
    click(tab.toasts, "Restart and keep variables")
    expect(tab.toasts).to_have_text([re.compile("variables are back")])
    use_the_answer(tab, 2)


def running_count(server):
    (kernel,) = server.api("GET", "kerneldoctor/status")["kernels"]
    return kernel["cell"] and kernel["cell"]["execution_count"]
