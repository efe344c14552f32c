"""Real VS Code, with its Python and Jupyter extensions, in a browser.

`$KERNELDOCTOR_TEST_VSCODE PORT FOLDER` must serve it on loopback, with no login."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.browser.frontend import FATAL_CELL, chromium
from tests.environments import environment
from tests.harness import PATIENCE, free_port, wait_for, write_notebook
from tests.monitor.living_helpers import WORK

COMMAND = os.environ.get("KERNELDOCTOR_TEST_VSCODE")
pytestmark = [
    pytest.mark.heavy,
    pytest.mark.timeout(900),
    pytest.mark.skipif(not COMMAND, reason="KERNELDOCTOR_TEST_VSCODE is not set"),
]
CELLS = [
    f"answer = 41\n{WORK}",
    FATAL_CELL,
    "%restore\nprint('The answer is', answer + 1)",
    "import multiprocessing\nmultiprocessing.Pool(1).map(work, [3])",
]


class Editor:
    def __init__(self, page):
        self.page = page
        self.outputs = page.frame_locator("iframe.webview").frame_locator("#active-frame")

    def open(self, name):
        """Until its extensions have loaded, VS Code opens a notebook as text."""
        self.page.get_by_role("treeitem", name=name).dblclick()
        as_notebook = self.page.locator(".notebook-toolbar-container")
        as_notebook.or_(self.page.get_by_text('"cells"')).first.wait_for()
        return as_notebook.count() or self.page.locator(".tab .codicon-close").click()

    def choose(self, words):
        self.page.locator(".quick-input-list .monaco-list-row", has_text=words).first.click()

    def run_cell(self, index):
        cell = self.page.locator(f".notebook-editor .code-cell-row[data-index='{index}']")
        cell.locator(".view-lines").click()
        cell.locator(".run-button-container .codicon-notebook-execute").click()

    def press(self, label):
        self.page.locator(".notebook-toolbar-container").get_by_text(label, exact=True).click()


@pytest.fixture
def editor(home):
    home.cli("enable", check=True)
    (home.root / ".venv").symlink_to(environment("ipykernel").parent.parent)
    write_notebook(SimpleNamespace(home=home), CELLS, "work.ipynb")
    port = free_port()
    env = home.env(PATH=os.environ["PATH"].replace(os.path.dirname(sys.executable), ""))
    with (home.path / "code.log").open("w") as log:
        server = subprocess.Popen(
            [COMMAND, str(port), home.root], env=env, stdout=log, stderr=log, start_new_session=True
        )
    try:
        wait_for(lambda: is_listening(port), "VS Code")
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1100, "height": 1300})
            page.set_default_timeout(3 * PATIENCE * 1000)
            page.goto(f"http://127.0.0.1:{port}/")
            editor = Editor(page)
            try:
                wait_for(lambda: editor.open("work.ipynb"), "the notebook", 3 * PATIENCE)
                page.get_by_text(re.compile(r"^Select Kernel$")).click()
                editor.choose("Python Environments")
                editor.choose(".venv")
                yield editor
            finally:
                page.screenshot(path=home.path / "last.png")
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def is_listening(port):
    with socket.socket() as link:
        return link.connect_ex(("127.0.0.1", port)) == 0


def test_crash_restart_restore_and_carry_on(editor, home):
    editor.run_cell(0)
    editor.page.locator(".codicon-notebook-state-success").wait_for()
    editor.run_cell(1)
    error = editor.outputs.locator(".traceback", has_text="KernelDied")
    expect(error.get_by_role("link", name="line 3")).to_be_visible(timeout=2 * PATIENCE * 1000)
    assert error.evaluate("node => node.scrollWidth <= node.clientWidth")
    death = json.loads(home.cli("show", "--json").stdout)
    assert [each["source"] for each in death["history"]["cells"]] == CELLS[:2]

    editor.press("Restart")
    editor.run_cell(2)
    expect(editor.outputs.get_by_text("The answer is 42")).to_be_visible()
    restored = editor.outputs.locator(".output-stream", has_text="The answer is")
    assert restored.evaluate("node => node.scrollWidth <= node.clientWidth")
    editor.page.mouse.move(0, 0)
    expect(editor.page.get_by_text("Execute Cell")).to_be_hidden()
    picture = {"x": 324, "y": 310, "width": 770, "height": 635}  # for docs/images/vs-code.png
    editor.page.screenshot(path=home.path / "vs-code.png", clip=picture)

    editor.run_cell(3)
    expect(editor.outputs.get_by_text("The cell will wait for ever")).to_be_visible()
    editor.press("Interrupt")
    expect(editor.outputs.get_by_text("The cell was left waiting")).to_be_visible()
    expect(editor.outputs.get_by_text("will wait for ever")).to_have_count(0)
