"""Real clients show the verdict every time, after a crash and after a kill."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

import nbformat
import pytest
import requests
from playwright.sync_api import expect

from tests.browser.frontend import chromium
from tests.environments import environment
from tests.harness import (
    OWN_FAILURE,
    PATIENCE,
    SEGFAULT,
    Server,
    free_port,
    wait_for,
    write_notebook,
)
from tests.heavy.test_versions import ROOT
from tests.standalone.launchers import KILL, RUN, Editor
from tests.standalone.test_in_the_cell import by_nbclient
from tests.watch.test_batch import run

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(3600)]
TIMES = int(os.environ.get("KERNELDOCTOR_TEST_TIMES", 20))
DEATHS = [(SEGFAULT, "compiled code used memory"), (KILL, "killed")] * TIMES


@pytest.fixture(scope="module")
def python():
    others = ("ipykernel", "voila", "nbclassic", "jupyter_kernel_gateway", "rfc3987")
    return environment(*others, "-e", str(ROOT))


@pytest.fixture
def page():
    with chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(PATIENCE * 1000)
        yield page


def each_is_told(server, name="python3"):
    for source, words in DEATHS:
        kernel = server.kernel(name)
        (error,) = kernel.errors_until_restart(source)
        assert words in error["evalue"]
        kernel.shut_down()


def test_a_websocket(server):
    each_is_told(server)


def test_nbclient(home):
    for source, _ in DEATHS:
        told = by_nbclient(home, source, JUPYTER_DEFAULT_PROVISIONER_NAME="kerneldoctor")
        assert told == "KernelDied\n"


def test_papermill(home):
    for source, words in DEATHS:
        run(home, "papermill", source)
        (output,) = nbformat.read(home.root / "out.ipynb", 4).cells[0].outputs
        assert words in output.evalue


def test_an_editor(home):
    editor = Editor(home, "enable")
    for source, words in DEATHS:
        (error,) = editor.start().outputs(editor.submit(source))
        assert words in error["evalue"]
        editor.close()


@contextmanager
def gateway(home, python):
    port = free_port()
    log, url = home.path / "gateway.log", f"http://127.0.0.1:{port}"
    command = [python, "-m", "kernel_gateway", "--ip=127.0.0.1", f"--port={port}"]
    command.append("--JupyterWebsocketPersonality.list_kernels=True")
    with log.open("w") as console:
        process = subprocess.Popen(command, env=home.env(), stdout=console, stderr=console)
    try:
        wait_for(lambda: "is available at" in log.read_text() and requests.get(f"{url}/api").ok)
        yield url
    finally:
        process.terminate()
        process.wait()
    assert OWN_FAILURE not in log.read_text()


def test_a_kernel_gateway(home, python, start_server):
    argv = [*RUN, sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    name = home.add_kernelspec("watched", argv)
    with gateway(home, python) as url:
        each_is_told(start_server(f"--gateway-url={url}"), name)


@contextmanager
def serving(home, python, *flags):
    server = Server(home, *flags, python=python, env={"PATH": f"{python.parent}:{os.defpath}"})
    try:
        yield server
    finally:
        server.stop()


def test_nbclassic(home, python, page):
    with serving(home, python) as server:
        for source, words in DEATHS:
            name = write_notebook(server, [f"{source}  # <img src=x>"])
            page.goto(f"{server.url}notebooks/{name}?token={server.token}")
            page.wait_for_function("window.Jupyter?.notebook?.kernel?.info_reply.status")
            page.evaluate("Jupyter.notebook.execute_cells([0])")
            expect(page.locator(".output_error")).to_contain_text(
                re.compile(f"KernelDied.*{words}")
            )
            assert page.locator(".output_error img").count() == 0
            server.end_all_kernels()


@pytest.mark.parametrize("show_tracebacks", [True, False])
def test_voila(home, python, page, show_tracebacks):
    with serving(home, python, f"--VoilaConfiguration.show_tracebacks={show_tracebacks}") as server:
        for source, words in DEATHS if show_tracebacks else DEATHS[:1]:
            name = write_notebook(server, ["print('before')", source])
            page.goto(f"{server.url}voila/render/{name}?token={server.token}")
            expect(page.locator("body")).to_contain_text(words, use_inner_text=True)
            if source == SEGFAULT:
                assert ("string_at(0)" in page.inner_text("body")) == show_tracebacks
            server.end_all_kernels()
