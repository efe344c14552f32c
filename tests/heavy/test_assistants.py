"""An assistant learns why a kernel died, and cells that the server runs go on afterwards."""

import json
import os
import subprocess

import pytest
from playwright.sync_api import expect

from tests.browser.frontend import FATAL_CELL, Frontend, chromium, click, start_lab
from tests.browser.frontend import link_current_bundle as link_bundle
from tests.environments import environment
from tests.harness import SEGFAULT, TOKEN, free_port, wait_for, write_notebook
from tests.heavy.test_versions import ROOT

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1200)]
CALL = """
import asyncio, json, os, sys
from fastmcp import Client
url, tool, arguments, token, user = json.loads(sys.argv[1])
async def call(user):
    async with Client(url, auth=token) as client:
        os.setuid(user)  # Only now, since another user may not be able to read our modules.
        return (await client.call_tool(tool, arguments)).data
asyncio.run(call(os.getuid()))  if user else None
print(json.dumps(asyncio.run(call(user or os.getuid()))))
"""
AUTHORIZER = """
from jupyter_server.auth import Authorizer
class RunsNothing(Authorizer):
    def is_authorized(self, handler, user, action, resource):
        return not (action == "execute" and "kerneldoctor" in handler.request.path)
c.ServerApp.authorizer_class = RunsNothing
"""


def python_with(*packages):
    return environment("ipykernel", "rfc3987", *packages, "-e", str(ROOT))


@pytest.fixture
def with_tools(start_server):
    python, port = python_with("jupyter-server-mcp"), free_port()

    def call(tool, token=None, user=None, **arguments):
        plan = json.dumps([f"http://127.0.0.1:{port}/mcp", tool, arguments, token, user])
        done = subprocess.run([python, "-c", CALL, plan], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        answer = json.loads(done.stdout)
        assert answer.keys() == {"caution", "untrusted"}
        return answer["untrusted"]

    def start():
        flags = f"--MCPExtensionApp.mcp_port={port}", "--MCPServer.host=127.0.0.1"
        env = {"FASTMCP_CHECK_FOR_UPDATES": "off"}
        server = start_server(*flags, python=python, env=env)
        wait_for(lambda: "MCP server started" in server.log(), "the MCP server")
        return server, call

    return start


def test_an_assistant_learns_why_restores_and_looks(with_tools):
    server, call = with_tools()
    assert "No kernel death" in call("why_did_the_kernel_die")["error"]
    kernel = server.kernel(notebook="a b.ipynb")
    kernel.run("answer = 42")
    kernel.await_next_life(kernel.die(SEGFAULT))

    why = call("why_did_the_kernel_die", notebook="a b.ipynb")
    assert (why["exit"]["signal"], why["cell"]["line"]) == ("SIGSEGV", 2)
    assert why["can_restore_variables"] and why["diagnosis"]["fixes"]
    assert "answer" in call("restore_kernel_variables", notebook="a b.ipynb")["restored"]
    kernel.run("assert answer == 42")
    kernel.submit("import time\ntime.sleep(600)")
    wait_for(lambda: kernel.status()["cell"])
    assert call("what_is_the_kernel_doing")["cell"]["line"] == 2


def test_the_tools_pass_the_servers_own_checks(with_tools, home):
    (home.config / "jupyter_server_config.py").write_text(AUTHORIZER)
    server, call = with_tools()
    kernel = server.kernel(notebook="a.ipynb")
    kernel.await_next_life(kernel.die(f"answer = 42\n{SEGFAULT}"))
    assert call("why_did_the_kernel_die", token="wrong") == {"error": "Forbidden"}
    assert "diagnosis" in call("why_did_the_kernel_die", token=TOKEN)
    assert call("restore_kernel_variables", notebook="a.ipynb").keys() == {"error"}
    assert kernel.run("answer", may_fail=True).status == "error"
    if os.getuid() == 0:
        assert call("why_did_the_kernel_die", user=65534) == {"error": "Forbidden"}


@pytest.mark.parametrize(
    "packages",
    [("jupyter-server-documents",), ("jupyter-server-nbmodel", "jupyter-collaboration")],
    ids=lambda packages: packages[0],
)
def test_cells_that_the_server_runs_go_on_after_a_death(home, packages):
    link_bundle(home)
    server = start_lab(home, python=python_with("jupyterlab", *packages))
    try:
        with chromium() as browser:
            name = write_notebook(server, ["answer = 41", FATAL_CELL, "print(answer + 1)"])
            tab = Frontend(browser.new_context(), server).open(name)
            tab.command("notebook:run-cell-and-select-next")
            expect(tab.cell("answer = 41").locator(".jp-InputPrompt")).to_have_text("[1]:")
            for turn in (1, 2):
                tab.select(1)
                tab.command("notebook:run-cell")
                wait_for(lambda turn=turn: len(server.incidents()) == turn)
                expect(tab.page.get_by_text("KernelDied")).to_have_count(1)
                expect(tab.cell("string_at").locator(".jp-InputPrompt")).not_to_have_text("[*]:")
                click(tab.banner, "Restore")
                expect(tab.banner).to_contain_text("variables are back")
                tab.edit(2, f"print(answer + {turn})")
                tab.command("notebook:run-cell")
                expect(tab.cell("print(answer").locator(".jp-OutputArea")).to_have_text(
                    f"4{turn + 1}"
                )
    finally:
        server.stop()
