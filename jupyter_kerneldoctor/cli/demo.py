"""`jupyter kerneldoctor demo` opens a notebook whose cells kill the kernel."""

import argparse
import importlib.util
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from ..serial import Json
from .terminal import CommandError

NOTEBOOK = Path(__file__).with_name("demo.ipynb")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-browser", action="store_true", help="print the address only")
    parser.add_argument("--port", type=int, help="listen on this port")


def notebook_for(platform: str) -> Json:
    """A cell's `instead` gives its source on another system, or null to leave it out there."""
    notebook: Json = json.loads(NOTEBOOK.read_bytes())
    for cell in notebook["cells"]:
        cell["source"] = cell["metadata"].pop("instead", {}).get(platform, cell["source"])
    return notebook | {"cells": [cell for cell in notebook["cells"] if cell["source"]]}


def run(arguments: argparse.Namespace) -> int:
    if importlib.util.find_spec("jupyterlab") is None:
        raise CommandError("the demo needs JupyterLab beside it: pip install jupyterlab")
    with tempfile.TemporaryDirectory(prefix="kerneldoctor-demo-") as scratch:
        notebook = Path(scratch, NOTEBOOK.name)
        notebook.write_text(json.dumps(notebook_for(sys.platform)))
        command = [sys.executable, "-m", "jupyterlab", str(notebook), "--ip=127.0.0.1", "-y"]
        command += [f"--ServerApp.root_dir={scratch}", "--ServerApp.use_redirect_file=False"]
        command += [f"--LabApp.default_url=/lab/tree/{NOTEBOOK.name}", "--LabApp.news_url=None"]
        command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
        if arguments.no_browser:
            command.append("--no-browser")
        if arguments.port is not None:
            command.append(f"--port={arguments.port}")
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            command.append("--allow-root")
        # Apart from the user's own layout, which names files that are not here.
        env = {**os.environ, "JUPYTERLAB_WORKSPACES_DIR": os.path.join(scratch, ".workspaces")}
        # JupyterLab's question about news would be the first notification on the screen.
        quiet = {"disabledExtensions": {"@jupyterlab/apputils-extension:announcements": True}}
        page = Path(scratch, ".config", "labconfig", "page_config.json")
        page.parent.mkdir(parents=True)
        page.write_text(json.dumps(quiet))
        paths = (str(page.parents[1]), env.get("JUPYTER_CONFIG_PATH"))
        env["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, paths))
        print(f"Opening a scratch copy of {NOTEBOOK.name}. Press Ctrl-C to stop.", flush=True)
        with subprocess.Popen(command, cwd=scratch, env=env) as server:
            # A server that is just starting can miss the first request.
            steps = iter([server.terminate, server.terminate])
            for ending in (signal.SIGINT, signal.SIGTERM):
                signal.signal(ending, lambda *_: next(steps, server.kill)())
            return server.wait()
