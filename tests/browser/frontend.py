"""JupyterLab and Notebook 7 in Chromium, used the way a person uses them."""

import json
import re
import runpy
import shutil
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.harness import PATIENCE, Server, wait_for

bundle = runpy.run_path(str(Path(__file__).parents[2] / "labextension/scripts/bundle.py"))

# One server offers both interfaces.
FLAGS = (
    "--ServerApp.jpserver_extensions=jupyter_lsp=False",  # It runs npm at each start.
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--LabApp.expose_app_in_browser=True",
    "--JupyterNotebookApp.expose_app_in_browser=True",
)
in_both_apps = pytest.mark.parametrize("app", ["lab", "notebook"])
STOCK_DIALOG = "appears to have died"
OF_QUEUED_CELLS = re.compile("did not run, because|ran on the new kernel|may not have run")
SETTINGS = "jupyter-kerneldoctor:plugin"
FATAL_CELL = "import ctypes\naddress = 0\nctypes.string_at(address)\nprint('unreachable')"
FATAL_LINE = "ctypes.string_at(address)"

# Dialogs can come and go between two looks, so the page keeps a record.
RECORD_DIALOGS = """
window.dialogsShown = [];
new MutationObserver(changes => {
  for (const node of changes.flatMap(change => [...change.addedNodes])) {
    if (node.classList?.contains('jp-Dialog')) window.dialogsShown.push(node);
  }
}).observe(document, {childList: true, subtree: true});
"""


@contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        # With none on PATH, this takes the one from `playwright install chromium`.
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield browser
        browser.close()


def link_current_bundle(home):
    """Serves what the sources build today, rather than what was last installed."""
    bundle["build"]()
    link = home.data / "labextensions" / "jupyter-kerneldoctor"
    if not link.exists():
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(bundle["BUNDLE"])


def start_lab(home, *flags, env=None, **options):
    # The first asks about Jupyter's news in a toast. The second is not part of JupyterLab.
    unwanted = ("@jupyterlab/apputils-extension:announcements", "@jupyter-server/resource-usage")
    (home.config / "labconfig").mkdir(exist_ok=True)
    (home.config / "labconfig" / "page_config.json").write_text(
        json.dumps({"disabledExtensions": dict.fromkeys(unwanted, True)})
    )
    # Otherwise the bundle that was last installed comes before the linked one.
    env = {"JUPYTER_PREFER_ENV_PATH": "0", **(env or {})}
    return Server(home, *FLAGS, *flags, app="jupyterlab", env=env, **options)


def die_unattended(server, notebook, source=FATAL_CELL, cell_id=None):
    """As after a server restart, no kernel has the incident's kernel id afterwards."""
    kernel = server.kernel(notebook=notebook)
    death = kernel.die(source, cell_id)
    kernel.shut_down()
    return death


class Frontend:
    """One tab. `app` is "lab" or "notebook"."""

    def __init__(self, context, server, app="lab"):
        self.server, self.app = server, app
        self.workspace = uuid.uuid4().hex
        self.page = page = context.new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.add_init_script(RECORD_DIALOGS)
        # Which cells a death swallows is up to the moment, so those notices are kept apart.
        self.toasts = page.locator(".Toastify__toast", has_not_text=OF_QUEUED_CELLS)
        self.queue_notices = page.locator(".Toastify__toast", has_text=OF_QUEUED_CELLS)
        self.dialog = page.locator(".jp-Dialog")
        self.banner = page.locator(".jp-KernelDoctor-banner")
        self.fatal_line = page.locator(".jp-KernelDoctor-fatalLine")
        self.panel = page.get_by_role("region", name="Kernel Doctor", exact=True)

    def open(self, notebook=None, wait_for_kernel=True):
        if self.app == "lab":
            route = f"lab/workspaces/{self.workspace}" + ("/tree/" if notebook else "")
        else:
            route = "notebooks/" if notebook else "tree"
        self.page.goto(f"{self.server.url}{route}{quote(notebook or '')}?token={self.server.token}")
        self._wait_until_restored()
        if notebook and wait_for_kernel:
            self.wait_for_kernel("idle")
        return self

    def reload(self):
        self.page.reload()
        self._wait_until_restored()

    def _wait_until_restored(self):
        self.page.wait_for_function("window.jupyterapp?.restored.then(() => true)")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def wait_for_kernel(self, status):
        self.page.wait_for_function(
            "s => jupyterapp.shell.currentWidget?.sessionContext?.kernelDisplayStatus === s",
            arg=status,
        )

    def wait_for(self, condition, what):
        """Playwright's routes and listeners only run while it is being called."""
        return wait_for(lambda: self.page.evaluate("true") and condition(), what)

    def command(self, command, **args):
        """Does not wait for it to finish: Run All never does once the kernel has died."""
        self.page.evaluate("([id, a]) => void jupyterapp.commands.execute(id, a)", [command, args])

    def run_all(self):
        self.command("notebook:run-all-cells")

    def select(self, index):
        self.page.evaluate(
            "i => { const {content} = jupyterapp.shell.currentWidget;"
            "content.deselectAll(); content.activeCellIndex = i; }",
            index,
        )

    def edit(self, index, source):
        self.page.locator(".jp-Notebook .jp-Cell").nth(index).locator(".cm-content").fill(source)

    def save(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")

    def expect_marked(self, *indexes):
        """The cells that have a banner."""
        marked = (
            "jupyterapp.shell.currentWidget.content.widgets"
            ".flatMap((cell, i) => cell.node.querySelector('.jp-KernelDoctor-banner') ? [i] : [])"
        )
        self.wait_for(lambda: self.page.evaluate(marked) == list(indexes), f"marks on {indexes}")

    def crash(self, name, index=None):
        """Runs one cell, or all. Returns the death, once Jupyter has restarted the kernel."""
        known = {each["id"] for each in self.server.incidents()}
        dialogs = self.stock_dialogs_shown()
        if index is None:
            self.run_all()
        else:
            self.select(index)
            self.command("notebook:run-cell")
        death = self.server.wait_for_incident(lambda each: each["id"] not in known, notebook=name)
        self.wait_for(lambda: self.stock_dialogs_shown() > dialogs, "the stock dialog")
        expect(self.dialog).to_have_count(0)
        self.wait_until_kernel_answers()
        return death

    def wait_until_kernel_answers(self):
        kernel = "jupyterapp.shell.currentWidget.sessionContext?.session?.kernel"
        self.page.wait_for_function(f"{kernel}?.connectionStatus === 'connected'")
        # Jupyter can lose a request while its sockets reconnect.
        ask = f"{kernel}.requestKernelInfo().catch(() => null)"
        race = f"Promise.race([{ask}, new Promise(done => setTimeout(done, 2000))]).then(Boolean)"
        wait_for(lambda: self.page.evaluate(race), "the kernel to answer")

    def open_panel(self):
        self.command("kerneldoctor:open")
        expect(self.panel.get_by_role("heading", name="Incidents")).to_be_visible()

    def cell(self, text):
        return self.page.locator(".jp-Notebook .jp-Cell").filter(
            has=self.page.locator(".cm-content", has_text=text)
        )

    def stock_dialogs_shown(self):
        texts = self.page.evaluate("dialogsShown.map(node => node.textContent)")
        return sum(STOCK_DIALOG in text for text in texts)

    def wait_for_stock_dialog_to_come_and_go(self):
        self.wait_for(self.stock_dialogs_shown, "the stock dialog")
        expect(self.dialog).to_have_count(0)

    def expect_toast(self, incident):
        """The only toast begins with the summary, as far as the page's own name for the cell."""
        summary = before_the_cell(incident)[:80]
        expect(self.toasts).to_have_text([re.compile(f"^{re.escape(summary)}")])

    def notifications(self):
        """How many the status bar's bell holds. A toast is counted before it is drawn."""
        return int(self.page.locator(".jp-Notification-Status-Text").inner_text())


def click(scope, name):
    button = scope.get_by_role("button", name=name)
    button.hover()  # While a toast slides in, an update can give its button another label.
    button.click()


def before_the_cell(incident):
    return incident["diagnosis"]["summary"].partition("In [")[0].strip()
