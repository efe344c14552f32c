"""The sidebar."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser.frontend import FATAL_CELL, FATAL_LINE, Frontend, bundle, click, die_unattended
from tests.harness import write_notebook

OPENMP_ERROR = "OMP: Error #15: Initializing libiomp5.so, but found libomp.so already initialized."
MARKUP = "<img src=x onerror=window.injected=1>"


def aborts_saying(*lines):
    text = "".join(f"{line}\n" for line in lines)
    return f"import os\nos.write(2, {text.encode()!r})\nos.abort()"


def unfold_all(tab):
    for fold in tab.panel.locator("summary").all():
        fold.click()


@pytest.fixture(scope="module")
def axe():
    bundle["install_modules"]()
    script = (bundle["SOURCE"] / "node_modules/axe-core/axe.min.js").read_text()

    def check(tab):
        tab.page.evaluate(f"() => {{ if (!window.axe) {{ {script} }} }}")
        results = tab.page.evaluate("axe.run('.jp-KernelDoctor, .jp-KernelDoctor-banner')")
        assert results["passes"]
        serious = {
            violation["id"]: [node["failureSummary"] + node["html"] for node in violation["nodes"]]
            for violation in results["violations"]
            if violation["impact"] in ("serious", "critical")
        }
        assert not serious, json.dumps(serious, indent=1)

    return check


def test_markup_in_output_source_and_file_names_stays_text(tab, lab):
    source = aborts_saying(f"F0101 00:00:00.000000 1 a.cc:1] Check failed: {MARKUP}")
    name = write_notebook(lab, [source], f"{MARKUP}{tab.app}.ipynb")
    tab.open(name).run_all()
    lab.wait_for_incident(notebook=name)
    tab.wait_for_stock_dialog_to_come_and_go()
    images = tab.page.locator("img[src=x]")

    expect(tab.toasts).to_contain_text("<img src=x")
    expect(tab.banner).to_be_visible()
    tab.open_panel()
    expect(tab.panel.get_by_role("meter", name=MARKUP)).to_be_visible()
    expect(images).to_have_count(0)

    click(tab.panel, MARKUP)
    tab.panel.get_by_text("Last error output").click()
    expect(tab.panel.locator("pre mark")).to_contain_text([MARKUP])
    expect(images).to_have_count(0)
    assert tab.page.evaluate("window.injected") is None


@pytest.mark.heavy
def test_axe_finds_nothing_serious_in_either_theme(tab, lab, axe, set_settings):
    source = aborts_saying("harmless", OPENMP_ERROR)
    name = write_notebook(lab, ["1", source])
    kernel = lab.kernel(notebook=name)
    kernel.die(source, "cell-1")
    set_settings("@jupyterlab/apputils-extension:themes")
    tab.open(name, wait_for_kernel=False)
    expect(tab.banner).to_be_visible()

    for theme in ("JupyterLab Light", "JupyterLab Dark"):
        tab.command("apputils:change-theme", theme=theme)
        expect(tab.page.locator("body")).to_have_attribute("data-jp-theme-name", theme)
        expect(tab.page.locator("#jupyterlab-splash")).to_have_count(0)
        tab.open_panel()
        expect(tab.panel.get_by_role("meter")).to_be_visible()
        axe(tab)
        click(tab.panel, name)
        expect(tab.panel.get_by_role("heading", name="The cell")).to_be_visible()
        unfold_all(tab)
        expect(tab.panel.locator("pre")).to_be_visible()
        axe(tab)
        tab.command("kerneldoctor:explain-log")
        expect(tab.panel.get_by_role("textbox")).to_be_visible()
        axe(tab)


def test_the_detail_view_and_its_actions(lab_tab, lab):
    kernel = lab.kernel(notebook="model.ipynb")
    kernel.run("import time; time.sleep(1.5)  # long enough to be sampled")
    death = kernel.die(aborts_saying("harmless", OPENMP_ERROR))
    diagnosis, panel, page = death["diagnosis"], lab_tab.panel, lab_tab.page
    lab_tab.open().command("kerneldoctor:open")
    click(panel, "Kernel died")

    sections = ["What to do", "Why we think so", "Variables", "Try it again", "The cell", "Memory"]
    expect(panel.get_by_role("heading", level=3)).to_have_text([diagnosis["summary"], *sections])
    expect(panel.get_by_role("img", name="Memory over time")).to_contain_text(
        re.compile(r"\d\s[MG]B.*\u2212[\d.]+ s")
    )
    risks = [f"Risk: {fix['risk']}" for fix in diagnosis["fixes"] if fix["risk"]]
    expect(panel.get_by_text(re.compile("^Risk: "))).to_have_text(risks)
    expect(panel.locator("pre")).to_have_count(0)
    unfold_all(lab_tab)
    expect(panel.locator("pre")).to_contain_text("harmless")
    expect(panel.locator("pre mark")).to_have_text([OPENMP_ERROR])

    def clipboard():
        return page.evaluate("navigator.clipboard.readText()")

    route = f"api/kerneldoctor/incidents/{death['id']}"
    click(panel, "Copy bug report")
    expect(lab_tab.toasts.filter(has_text="Bug report copied")).to_be_visible()
    assert clipboard() == lab.request("GET", f"{route}/report").text

    with page.expect_download() as download:
        click(panel, "Download script")
    assert download.value.path().read_text() == lab.request("GET", f"{route}/script").text

    click(panel, "Delete")
    click(lab_tab.dialog, "Delete")
    expect(panel).to_contain_text("No kernel has died")
    assert lab.incidents() == []

    click(panel, "Explain a log")
    panel.get_by_role("textbox").fill(OPENMP_ERROR)
    click(panel, "Explain")
    explained = lab.api("POST", "kerneldoctor/explain", json={"text": OPENMP_ERROR})["diagnosis"]
    expect(panel.get_by_role("heading", name=explained["summary"])).to_be_visible()
    panel.get_by_role("button", name="Copy the command").first.click()
    command = next(fix["command"] for fix in explained["fixes"] if fix["command"])
    lab_tab.wait_for(lambda: clipboard() == command, "the command to be copied")


@pytest.mark.heavy
def test_the_list_groups_repeats_filters_and_marks_the_unseen(lab_tab, lab):
    name = write_notebook(lab, [FATAL_CELL])
    lab_tab.open(name).open_panel()
    panel = lab_tab.panel
    rows = panel.get_by_role("button", name="Kernel died")
    unseen_mark = lab_tab.page.locator(".jp-KernelDoctor-unseenTab")
    expect(panel).to_contain_text("No kernel has died")
    expect(unseen_mark).to_have_count(0)

    for _ in range(2):
        die_unattended(lab, "other.ipynb", "import os; os._exit(3)")
    lab_tab.run_all()
    expect(rows).to_contain_text([name, "other.ipynb"])
    expect(rows).to_have_count(2)
    expect(panel.get_by_text("1 earlier time")).to_be_visible()
    expect(unseen_mark).to_be_visible()
    lab_tab.wait_for_stock_dialog_to_come_and_go()

    panel.get_by_role("combobox").select_option(label="This notebook")
    expect(rows).to_have_count(1)
    rows.press("Enter")
    expect(panel.locator("mark")).to_have_text([FATAL_LINE])
    lab_tab.page.keyboard.press("Tab")
    lab_tab.page.keyboard.press("Enter")
    panel.get_by_role("combobox").select_option(label="All notebooks")
    click(panel, "Mark all as seen")
    expect(unseen_mark).to_have_count(0)
    expect(lab_tab.toasts).to_have_count(0)
    assert all(incident["seen"] for incident in lab.incidents())


def test_an_error_is_listed_without_a_toast(lab_tab, lab):
    lab_tab.open().open_panel()

    lab.kernel().run(
        "raise RuntimeError('CUDA out of memory. Tried to allocate 2.00 GiB')", may_fail=True
    )

    expect(lab_tab.panel.get_by_role("button", name="Error in a cell")).to_be_visible()
    assert lab_tab.notifications() == 0


@pytest.mark.heavy
def test_the_panel_is_restored_and_polls_only_while_it_shows(lab_tab):
    page = lab_tab.page
    page.clock.install()
    lab_tab.open()
    saved = '"current":"kerneldoctor-panel"'
    with page.expect_response(lambda response: saved in (response.request.post_data or "")):
        lab_tab.open_panel()
    requests = []
    page.on("request", lambda request: "api/kerneldoctor" in request.url and requests.append(1))

    def requests_in_a_minute():
        before = len(requests)
        for _ in range(6):
            page.clock.run_for(10_000)
            page.evaluate("fetch('/api').then(() => true)")
        return len(requests) - before

    lab_tab.reload()
    expect(lab_tab.panel).to_contain_text("No kernel is running")
    assert requests_in_a_minute() > 0
    lab_tab.command("application:toggle-left-area")
    expect(lab_tab.panel).to_be_hidden()
    requests_in_a_minute()
    assert requests_in_a_minute() == 0


@pytest.mark.heavy
def test_the_panel_says_when_the_server_extension_is_off(context, start_own_lab, axe):
    server = start_own_lab("--ServerApp.jpserver_extensions=jupyter_kerneldoctor=False")
    tab = Frontend(context, server).open()

    tab.command("kerneldoctor:open")

    expect(tab.panel).to_contain_text("jupyter server extension enable jupyter_kerneldoctor")
    assert tab.notifications() == 0
    axe(tab)


@pytest.mark.heavy
def test_the_panel_says_why_it_has_no_answer_and_recovers(lab_tab, axe):
    route, waiting = "**/api/kerneldoctor/incidents?*", []
    page = lab_tab.page
    page.route(route, lambda request: waiting.append(request))
    lab_tab.open().command("kerneldoctor:open")
    expect(lab_tab.panel).to_contain_text("Asking the server")

    def refuse(request):
        request.fulfill(status=403, json={"message": "No."})

    page.route(route, refuse)
    for request in waiting:
        refuse(request)
    expect(lab_tab.panel).to_contain_text("The server refused access")
    axe(lab_tab)

    page.route(route, lambda request: request.abort())
    click(lab_tab.panel, "Try again")
    expect(lab_tab.panel).to_contain_text("The server does not answer")

    page.unroute(route)
    click(lab_tab.panel, "Try again")
    expect(lab_tab.panel.get_by_role("button", name="Try again")).to_have_count(0)
    expect(lab_tab.panel).not_to_contain_text("Asking the server")
